"""hwconfig audit, on real binaries and on damaged ones."""

import contextlib
import csv
import io
import os
import pty
import random
import re
import shutil
import struct
import subprocess
import sys
import tracemalloc
import zipfile
from collections import Counter

import pytest
from binaries import cuda
from support import DATA, H200_PROFILE, ROOT, extra, run, write
from wine import calling, dll, offering

from hwconfig import HwconfigError
from hwconfig.audit.report import Request, audit
from hwconfig.audit.sources import Member, members
from hwconfig.binaries.pe import Pe
from hwconfig.target.model import Cpu, Gpu, Target

TARGET = Target(Cpu("x86_64"), Gpu(False))
FMA = "float scaled_sum(float a, float b, float c) { return a * b + c; }"

pytestmark = pytest.mark.usefixtures("x86_gcc")


def library(folder, source, *flags):
    run("gcc", "-O2", "-shared", "-fPIC", *flags, "-xc", "-", "-o", folder / "lib.so", stdin=source)
    return folder / "lib.so"


def used(cli, path):
    return cli("audit", path, "--json", "--cpu", "graniterapids").json["files"][0]["cpu"]


def test_fma_fails_for_a_cpu_without_it_and_names_the_function(tmp_path, cli):
    path = library(tmp_path, FMA, "-mfma", "-s")
    output = cli("audit", path, "--cpu", "haswell,-fma", status=1).out
    assert "it uses fma, which the target lacks, in scaled_sum" in output
    assert "own run-time dispatch may be safe" in output
    cli("audit", path, "--cpu", "haswell,-fma", "--allow", "FMA")
    cli("audit", path, "--cpu", "haswell")
    assert "Did you mean fma" in cli("audit", path, "--allow", "fmaa", status=2).err


def test_avx_vnni_is_not_taken_for_avx512(tmp_path, cli):
    source = "#include <immintrin.h>\n__m256i dot(__m256i s, __m256i a) { return _mm256_dpbusd_avx_epi32(s, a, a); }"
    assert used(cli, library(tmp_path, source, "-mavxvnni")) == {"avx_vnni": ["dot"]}


def test_names_and_data_are_not_taken_for_instructions(tmp_path, cli):
    source = """
        int vfmadd132ps(int x) { return __builtin_ctz(x); }
        int vpdpbusd_zmm0_tileloadd(int x) { return vfmadd132ps(x) + 1; }
        __asm__(".text\\ntable: .byte 0x62, 0xf1, 0x7d, 0x48, 0xef, 0xc0\\n");
    """
    assert used(cli, library(tmp_path, source)) == {}


def test_a_large_library_gives_the_same_report_on_any_number_of_cores(cli, monkeypatch):
    numpy, reports = next(extra("torch").glob("numpy/_core/_multiarray_umath*.so")), []
    for cores in (1, 3):
        monkeypatch.setattr("hwconfig.cli.audit.cores", lambda cores=cores: cores)
        reports.append(cli("audit", numpy, "--json", "--cpu", "haswell").json)
    assert reports[0] == reports[1]
    (file,) = reports[0]["files"]
    assert (file["verdict"], file["notes"]) == ("runs", ["it picks its CPU code at run time"])


def test_each_variant_of_our_wheels_is_held_to_its_own_promise(tmp_path, cli, portable_fastops):
    files = cli("audit", portable_fastops.wheel, "--json", "--cpu", "nehalem").json["files"]
    by_variant = {each["variant"]: each["cpu"] for each in files}
    assert "amx_int8" in by_variant["amx"]
    assert by_variant["baseline"] == by_variant[None] == {}
    package = shutil.copytree(portable_fastops.site, tmp_path / "site") / "fastops"
    shutil.copy(next(package.glob("_cpu.avx512_vnni.*")), next(package.glob("_cpu.avx2.*")))
    assert (
        "avx512_vnni, which its loader does not check for, in matmul"
        in cli("audit", package, "--cpu", "amx", status=1).out
    )


def test_what_could_not_be_examined_is_said(tmp_path, cli, monkeypatch):
    library(write(tmp_path / "d", {"other.pyd": "MZ"}), FMA)
    monkeypatch.setattr("hwconfig.binaries.x86.available", lambda: False)
    output = cli("audit", tmp_path / "d").out
    assert "install hwconfig's `audit` extra" in output
    assert "it is not an ELF file" in output
    assert output.endswith("Some things were not examined.\n")


@pytest.fixture
def cuda_object(tmp_path, nvcc):
    def compile_for(*codes):
        flags = [f"-gencode=arch=compute_{code.partition('_')[2]},code={code}" for code in codes]
        run(
            nvcc,
            *flags,
            "-c",
            write(tmp_path, {"k.cu": "__global__ void k() {}"}) / "k.cu",
            "-o",
            tmp_path / "k.o",
        )
        return tmp_path / "k.o"

    return compile_for


def test_verdicts_equal_what_launches_on_an_h200(cli, cuda_object):
    rows = list(csv.reader((DATA / "h200-launch.tsv").read_text().splitlines(), delimiter="\t"))[1:]
    for code, launch in rows:
        result = cli(
            "audit",
            cuda_object(code),
            "--json",
            "--target",
            H200_PROFILE,
            status=int(launch != "cudaSuccess"),
        )
        assert result.json["files"][0]["gpu"] == {code: 1}
    output = cli(
        "audit", cuda_object("compute_80"), "--gpu", "9.0", "--cuda-driver", "12.8", status=1
    ).out
    assert "only by PTX from CUDA 13.0" in output


def test_the_fatbin_reader_agrees_with_cuobjdump_on_a_published_wheel(tmp_path, cli):
    wheel, cuobjdump = (
        next(extra("curand").glob("*.whl")),
        extra("triton-3.9.0") / "triton/backends/nvidia/bin/cuobjdump",
    )
    (found,) = cli("audit", wheel, "--json", "--only", "gpu", "--gpu", "h100").json["files"]
    with zipfile.ZipFile(wheel) as archive:
        listing = run(
            cuobjdump, "--list-elf", "--list-ptx", archive.extract(found["file"], tmp_path)
        ).stdout
    kinds = {"cubin": "sm", "ptx": "compute"}
    expected = Counter(
        f"{kinds[kind]}_{n}" for n, kind in re.findall(r"\.sm_(\w+)\.(cubin|ptx)", listing)
    )
    assert (found["gpu"], expected.total() > 50) == (expected, True)


def test_a_long_audit_shows_progress_only_on_a_terminal(tmp_path):
    code = "import sys, itertools, time; time.monotonic = itertools.count().__next__; from hwconfig.cli import main; main()"
    command = [sys.executable, "-c", code, "audit", library(tmp_path, FMA), "--cpu", "haswell"]
    reader, writer = pty.openpty()
    subprocess.run(
        command,
        stderr=writer,
        stdout=subprocess.DEVNULL,
        env={**os.environ, "PYTHONPATH": str(ROOT)},
        check=True,
    )
    assert b"lib.so: 0 MB decoded" in os.read(reader, 4096)
    assert run(*command, env={"PYTHONPATH": ROOT}).stderr == ""


def examine(data):
    return audit([Member("x", io.BytesIO(data), is_alone=True)], Request(TARGET))[0]


def damaged(data, generator, regions):
    """A copy that is cut short, or has a few bytes or words changed where the headers are."""
    if generator.random() < 0.15:
        return data[: generator.randrange(len(data))]
    data = bytearray(data)
    for _ in range(generator.randint(1, 4)):
        start, size = generator.choice(regions)
        at = start + generator.randrange(size)
        value = generator.choice(
            [b"\0" * 8, b"\xff" * 8, b"\xff\xff\xff\x7f", generator.randbytes(1)]
        )
        data[at : at + len(value)] = value
    return bytes(data)


def test_fuzzed_binaries_give_a_report_or_a_message_in_bounded_memory(tmp_path, cuda_object):
    from hwconfig.binaries.elf import open_elf

    bundle = (
        b"__CLANG_OFFLOAD_BUNDLE__"
        + struct.pack("<4Q", 1, 96, 8, 31)
        + b"hipv4-amdgcn-amd-amdhsa--gfx90a".ljust(48, b"\0")
    )
    hip = f'__attribute__((section(".hip_fatbin"), used)) char b[] = {{{",".join(map(str, bundle))}}};'
    outcomes, generator = Counter(), random.Random(0)
    for path in (library(tmp_path, FMA + hip, "-mfma"), cuda_object("sm_90a", "compute_80")):
        data = path.read_bytes()
        with open_elf(path, "") as elf:
            sections = elf.named(".nv_fatbin", ".hip_fatbin", ".eh_frame", ".symtab", ".text")
            table = len(data) - 64 * len(elf.sections)
        regions = [
            (0, 64),
            (table, len(data) - table),
            *((s.offset, min(s.size, 160)) for s in sections),
        ]
        assert examine(data).gpu
        tracemalloc.start()
        for _ in range(1500):
            try:
                examine(damaged(data, generator, regions))
                outcomes["read"] += 1
            except HwconfigError as error:
                assert "truncated or corrupt" in str(error)
                outcomes["refused"] += 1
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 20 * 2**20
    assert min(outcomes["read"], outcomes["refused"]) > 500


def test_fuzzed_dlls_give_a_report_or_a_message(tmp_path):
    source = cuda("sm_80") + calling("launch") + offering("f")
    data = dll(tmp_path / "k.dll", source, dll(tmp_path / "a.dll", offering("launch"))).read_bytes()
    sections = Pe(io.BytesIO(data), "it").sections
    regions = [(0x3C, 4), (128, 600), *((each.offset, each.size) for each in sections)]
    outcomes, generator = Counter(), random.Random(0)
    for _ in range(2000):
        copy = damaged(data, generator, regions)
        try:
            examine(copy)
            pe = Pe(io.BytesIO(copy), "x")
            outcomes["read"] += bool([*pe.exported(), *pe.imported_from("a.dll")])
        except HwconfigError as error:
            assert "x is truncated or corrupt" in str(error)
            outcomes["refused"] += 1
    assert min(outcomes["read"], outcomes["refused"]) > 400


def archive_of(path, files):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return path


def test_fuzzed_wheels_give_a_report_or_a_message(tmp_path):
    files = {
        "a/lib.so": library(tmp_path, FMA).read_bytes(),
        "a/_hwconfig.json": (DATA / "format-1-record.json").read_text(),
    }
    data, generator, refused = (
        archive_of(tmp_path / "a.whl", files).read_bytes(),
        random.Random(0),
        0,
    )
    for _ in range(1000):
        (tmp_path / "b.whl").write_bytes(
            damaged(data, generator, [(0, 60), (len(data) - 150, 150), (0, len(data))])
        )
        refused += 1
        with contextlib.suppress(HwconfigError):
            audit(members(tmp_path / "b.whl"), Request(TARGET))
            refused -= 1
    assert 500 < refused < 1000


def test_damaged_files_and_bombs_get_exit_2_and_nothing_is_extracted(tmp_path, cli):
    binary = library(tmp_path, FMA).read_bytes()
    inside = write(tmp_path / "a/b", {"text.so": "not a library"})
    escaping = archive_of(
        inside / "x.whl", {"../escaped.so": binary, f"{tmp_path}/absolute.so": binary}
    )
    assert len(cli("audit", escaping, "--json").json["files"]) == 2
    assert not [*tmp_path.rglob("escaped.so"), *tmp_path.rglob("absolute.so")]

    (inside / "cut.so").write_bytes(binary[:3000])
    (inside / "cut.whl").write_bytes(escaping.read_bytes()[:-30])
    archive_of(inside / "bomb.whl", {"x.so": b"\x7fELF" + bytes(2**27)})
    for name, words in [
        ("cut.so", "truncated or corrupt"),
        ("cut.whl", "truncated or corrupt"),
        ("text.so", "not an ELF file"),
        ("bomb.whl", "past the limits"),
        ("gone.so", "No such file"),
    ]:
        assert words in cli("audit", inside / name, status=2).err
