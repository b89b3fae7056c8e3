"""The CPU: probing, stating, variants and flags."""

import csv
import re

import pytest
from support import DATA, need, need_x86, project, run, script, shared, write

import hwconfig
from hwconfig.data.cpu import CPU_ARCHS, cpu_arch
from hwconfig.probe.hardware import cpu as probe
from hwconfig.settings.saved_cpuinfo import parse_saved_cpuinfo
from hwconfig.target.cflags import gnu_flags
from hwconfig.target.variants import ladder

X86 = cpu_arch("x86_64")
HASWELL = "fpu lm mmx sse sse2 pni ssse3 sse4_1 sse4_2 popcnt xsave avx avx2 fma f16c"
XEON = DATA / "h200-cpuinfo.txt"
# The compiler's macros that are not the flag's name in capitals.
MACROS = {"__CRC32__": "sse4_2", "__GCC_HAVE_SYNC_COMPARE_AND_SWAP_16": "cx16", "__ABM__": "abm"}


def macros(*flags, compiler="gcc"):
    need(compiler)
    return set(re.findall(r"#define (\w+)", run(compiler, *flags, "-dM", "-E", "-xc", "-").stdout))


def features_on(flags, compiler="gcc"):
    """The features that flags turn on, by the compiler's own account."""
    names = {re.sub("[.-]|_", "", row.flag).upper(): name for name, row in X86.features.items()}
    added = macros(*flags, compiler=compiler) - macros("-march=x86-64", compiler=compiler)
    added = {name for name in added if not re.search("tune|FAST_FMA|FLT16|ALIGN|EVEX", name)}
    return {MACROS.get(name) or names.get(name.replace("_", ""), name) for name in added}


def cpuinfo(tmp_path, *cores):
    text = "\n".join(f"processor : {n}\nflags : {flags}\n" for n, flags in enumerate(cores))
    return write(tmp_path, {"cpuinfo": text}) / "cpuinfo"


def test_every_recorded_machine_gives_its_arch_and_variant_and_no_flag_beyond_it(facts):
    need_x86()
    folder = shared("machines")
    with (folder / "cpuinfo.tsv").open() as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    assert len(rows) == 60
    for row in rows:
        found = facts(cpu=folder / "cpuinfo" / row["file"], gpu="none")
        assert (found["CPU_ARCH"], found["CPU_VARIANT"]) == (row["arch"], row["variant"]), row[
            "file"
        ]
        if row["arch"] == "x86_64":
            assert features_on(found["CFLAGS"]) <= found["CPU_FEATURES"], row["file"]


def test_this_machines_flags_have_every_vector_extension_of_march_native(facts):
    need_x86()
    flags = facts()["CFLAGS"]
    vector = re.compile(r"__(SSE|SSSE|AVX|FMA|F16C|AMX|VAES|VPCLMUL|GFNI|XOP)")
    # VP2INTERSECT has no flag of ours. Only its intrinsics use it, and few CPUs have it.
    native = macros("-march=native") - {"__AVX512VP2INTERSECT__"}
    assert set(filter(vector.match, native)) <= macros(*flags)
    assert not any("native" in flag for flag in flags)


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_the_table_knows_all_that_each_flag_turns_on(compiler):
    need_x86()
    need(compiler)
    tried = 0
    for name in X86.features:
        flags = gnu_flags(X86, [name])
        if run(compiler, *flags, "-E", "-xc", "-", status=None).returncode == 0:
            tried += 1
            assert features_on(flags, compiler) <= X86.closure([name]), name
    assert tried > 35


def test_arm_variants_turn_on_only_what_their_loader_checks():
    need("aarch64-linux-gnu-gcc")
    arm = cpu_arch("aarch64")
    names = {"CRC32": "crc32", "ATOMICS": "atomics", "QRDMX": "asimdrdm", "DOTPROD": "asimddp"}
    names |= {"FP16_SCALAR_ARITHMETIC": "fphp", "FP16_VECTOR_ARITHMETIC": "asimdhp", "SVE2": "sve2"}
    names |= {"MATMUL_INT8": "i8mm", "SVE_MATMUL_INT8": "i8mm"}
    base = macros("-march=armv8-a", compiler="aarch64-linux-gnu-gcc")
    for variant in ladder("aarch64", {}).values():
        added = macros(*gnu_flags(arm, variant.features), compiler="aarch64-linux-gnu-gcc") - base
        added = {name[14:] for name in added if name.startswith("__ARM_FEATURE_")}
        assert {names.get(name, name[:3].lower()) for name in added} == variant.features


def test_a_row_implies_only_earlier_rows():
    for arch in CPU_ARCHS.values():
        seen = set()
        for name, row in arch.features.items():
            assert seen >= set(row.implies), name
            seen.add(name)


@pytest.mark.field_case(2)
def test_nothing_of_the_builder_reaches_a_stated_target(tmp_path, monkeypatch):
    rich = parse_saved_cpuinfo(XEON.read_text(), "probed")
    monkeypatch.setattr("hwconfig.probe.hardware.host.probe_cpu", lambda *_: rich)
    assert hwconfig.configure().constants["CPU_VARIANT"] == "amx"
    for path in hwconfig.configure(cpu="avx2").write(tmp_path):
        assert not re.search("avx512|amx", path.read_text(), re.IGNORECASE), path


@pytest.mark.field_case(4)
@pytest.mark.parametrize("lacking", ["fma", "ssse3"])
def test_a_vm_that_hides_part_of_a_rung_gets_baseline(tmp_path, facts, lacking):
    found = facts(cpu=cpuinfo(tmp_path, HASWELL.replace(f" {lacking} ", " ")))
    assert found["CPU_VARIANT"] == "baseline"
    assert f"-m{lacking}" not in found["CFLAGS"]


@pytest.mark.field_case(5)
def test_a_hidden_flag_that_no_kernel_needs_demotes_nothing(facts):
    found = facts(cpu=XEON)
    assert "waitpkg" not in found["CPU_FEATURES"]
    assert found["CPU_VARIANTS"] == ("amx", "avx512_bf16")
    assert found["CPU_NAME"] == "sapphirerapids"


def test_a_hidden_flag_that_kernels_need_names_an_older_model(tmp_path, facts):
    text = XEON.read_text().replace(" amx_int8", "")
    assert facts(cpu=write(tmp_path, {"cpuinfo": text}) / "cpuinfo")["CPU_NAME"] == "icelake"


@pytest.mark.field_case(7)
def test_cores_that_differ_give_what_all_have(tmp_path, facts):
    found = facts(cpu=cpuinfo(tmp_path, f"{HASWELL} avx512f", f"{HASWELL} gfni"))
    assert found["CPU_FEATURES"] == set(HASWELL.split())


@pytest.mark.field_case(8)
def test_an_emulated_process_discards_the_hosts_cpuinfo(tmp_path):
    write(tmp_path, {"proc/cpuinfo": XEON.read_text()})
    cpu = probe.from_cpuinfo(tmp_path, "aarch64")
    assert (cpu.arch, cpu.features) == ("aarch64", None)
    assert cpu.source == "unknown, since /proc/cpuinfo describes x86_64, not aarch64"


@pytest.mark.field_case(6)
def test_an_assembler_older_than_its_compiler(tmp_path, monkeypatch, facts, error):
    need_x86()
    need("gcc")
    old = 'for last; do :; done\nif grep -q "{vex}" "$last"; then exit 1; fi\nexec /usr/bin/as "$@"'
    monkeypatch.setenv("CC", f"gcc -B{script(tmp_path / 'old/as', old).parent}")
    folder = project(
        tmp_path / "p", 'variants.vnni = { extends = "avx2", features = ["avx_vnni"] }'
    )
    alder = parse_saved_cpuinfo(f"flags : {HASWELL} avx_vnni", "probed")
    monkeypatch.setattr("hwconfig.probe.hardware.host.probe_cpu", lambda *_: alder)
    found = facts(folder)
    assert (found["CPU_VARIANT"], found["CPU_VARIANTS"]) == ("vnni", ("avx2", "baseline"))
    assert "-mavxvnni" not in found["CFLAGS"]
    assert "or its assembler cannot build avx_vnni" in found["NOTES"][0]
    assert "cannot build the variant vnni (from HWCONFIG_VARIANTS)" in error(
        folder, variants="vnni"
    )
    assert "cannot build the variant vnni (from HWCONFIG_CPU)" in error(folder, cpu="vnni")


ALL = ("amx", "avx512_bf16", "avx512_vbmi", "avx512_vnni", "avx512_base", "avx2", "baseline")


@pytest.mark.parametrize(
    ("overrides", "variants"),
    [
        ({}, ("amx", "avx512_bf16", "avx2", "baseline")),
        ({"gpu": "none"}, ("amx", "avx512_bf16", "avx2", "baseline")),
        ({"cpu": "native"}, ("amx", "avx512_bf16")),
        ({"cpu": "native,-amx_tile"}, ("avx512_bf16",)),
        ({"cpu": "x86-64-v3"}, ("avx2",)),
        ({"cpu": "Haswell, -FMA"}, ("baseline",)),
        ({"cpu": "cascadelake"}, ("avx512_vnni",)),
        ({"cpu": "znver4"}, ("avx512_bf16",)),
        ({"cpu": "neoverse-n1"}, ("dotprod",)),
        ({"cpu": "arm64"}, ("baseline",)),
        ({"cpu": "aarch64", "target": "portable"}, ("sve2", "sve", "i8mm", "dotprod", "baseline")),
        ({"gpu": "9.0"}, ALL),
        ({"target": "portable"}, ALL),
        ({"cpu": "haswell", "variants": "all"}, ALL),
        ({"variants": "avx2,amx,sve"}, ("amx", "avx512_bf16", "avx2")),
    ],
)
def test_the_variants_to_build(monkeypatch, facts, overrides, variants):
    need_x86()
    rich = parse_saved_cpuinfo(XEON.read_text(), "probed")
    monkeypatch.setattr("hwconfig.probe.hardware.host.probe_cpu", lambda *_: rich)
    assert facts(**overrides)["CPU_VARIANTS"] == variants


def test_an_added_feature_brings_what_it_needs(facts):
    assert {"avx512f", "avx512bw"} <= facts(cpu="haswell,+avx512vbmi")["CPU_FEATURES"]


def test_every_listed_name_is_a_cpu_with_all_that_its_features_imply(cli):
    from hwconfig.settings.cpu_names import named_cpu

    listed = cli("targets", "--json").json["cpus"]
    for arch, names in listed.items():
        for name in names:
            cpu = named_cpu(name, "")
            assert cpu.arch == arch
            assert cpu.features == cpu_arch(arch).closure(cpu.features)
    assert {"sapphirerapids", "x86_64_v3"} <= set(listed["x86_64"])


def test_cpuid_is_asked_for_every_feature_that_a_rule_can_name():
    assert probe.from_cpuid(lambda *_: (0xFFFFFFFF,) * 4, xcr0=0x600E7).features == X86.known


@pytest.mark.parametrize(
    ("xcr0", "usable"),
    [(0, set()), (0x7, {"avx2"}), (0xE7, {"avx2", "avx512bw"}), (0x60007, {"avx2", "amx_int8"})],
)
def test_a_feature_whose_registers_the_os_does_not_save_is_absent(xcr0, usable):
    features = probe.from_cpuid(lambda *_: (0xFFFFFFFF,) * 4, xcr0).features
    assert features & {"sse4_2", "avx2", "avx512bw", "amx_int8"} == {"sse4_2", *usable}


def test_macos_is_read_from_sysctl():
    arm = "\n".join(
        f"{row.sysctl}: 1" for row in cpu_arch("aarch64").features.values() if row.sysctl
    )
    assert ladder("aarch64", {})["i8mm"].features <= probe.from_sysctl(arm, "aarch64").features
    intel = (
        "machdep.cpu.features: SSE3 SSSE3 FMA SSE4.1 SSE4.2 POPCNT XSAVE AVX1.0 F16C\n"
        "machdep.cpu.leaf7_features: BMI1 AVX2 AVX512F AVX512VNNI\n"
    )
    found = probe.from_sysctl(intel, "x86_64").features
    assert ladder("x86_64", {})["avx2"].features | {"avx512_vnni"} <= found


@pytest.mark.parametrize(
    ("system", "arch"), [("Darwin", "aarch64"), ("Windows", "x86_64"), ("Windows", "aarch64")]
)
def test_a_probe_that_cannot_run_gives_unknown(system, arch):
    assert probe.probe_cpu(system, arch, {}).features is None


@pytest.mark.parametrize(
    ("cpu", "flags"),
    [
        ("nehalem", ()),
        ("haswell", ("/arch:AVX2",)),
        ("icelake", ("/arch:AVX512",)),
        ("haswell,-bmi2", ("/arch:AVX",)),
    ],
)
def test_msvc_gets_its_arch_switch(monkeypatch, facts, cpu, flags):
    monkeypatch.setattr("platform.system", lambda: "Windows")
    assert facts(cpu=cpu)["CFLAGS"] == flags


def test_the_fingerprint_follows_only_what_matters(tmp_path, facts):
    def fingerprint(flags, **overrides):
        return facts(cpu=cpuinfo(tmp_path, flags), **{"gpu": "9.0", **overrides})["FINGERPRINT"]

    assert fingerprint(HASWELL) == fingerprint(f"{HASWELL} md_clear hypervisor", gpu="sm_90")
    others = [
        fingerprint(f"{HASWELL} gfni"),
        fingerprint(HASWELL, gpu="9.0a"),
        fingerprint(HASWELL, packages="torch==2"),
    ]
    assert len({fingerprint(HASWELL), *others}) == 4
