"""CPU extensions: variants, their loader, and real weaker machines under qemu."""

import os
import shutil
import signal
import sys
from pathlib import Path

import pytest
from support import (
    MODULE,
    PRODUCT,
    Built,
    build,
    evaluate,
    failed_build,
    need,
    project,
    run,
    script,
    write,
)

from hwconfig import HwconfigError
from hwconfig.builder.context import Jobs
from hwconfig.probe.hardware import resources

VARIANTS = 'extensions."demo._v".variants = true\n'
BOTH = {"_v": ["_v.c"], "_plain": ["_plain.c"]}
WEAK = ["Nehalem", "Haswell,-fma,-f16c"]

pytestmark = pytest.mark.usefixtures("x86_gcc")


def qemu(cpu):
    need("qemu-x86_64")
    return "qemu-x86_64", "-cpu", cpu


def attempt(site, module, prefix=(), **env):
    """The variant that loads, or the ImportError's words."""
    setup = f"try:\n import {module} as m; r = m.__hwconfig_variant__\nexcept ImportError as e: r = str(e)"
    return evaluate(site, "r", setup, env, prefix)


@pytest.fixture(scope="module")
def avx2_only(tmp_path_factory):
    return build(
        project(tmp_path_factory.mktemp("avx2") / "p", VARIANTS, extensions=BOTH), cpu="avx2"
    )


@pytest.mark.parametrize(
    ("cpu", "variant"),
    [
        (WEAK[0], "baseline"),
        (WEAK[1], "baseline"),
        ("Haswell,-xsave", "baseline"),
        ("Haswell", "avx2"),
    ],
)
def test_a_wheel_with_every_variant_runs_anywhere(portable_fastops, cpu, variant):
    found = evaluate(
        portable_fastops.site,
        "[fastops._cpu.__hwconfig_variant__, right]",
        PRODUCT,
        prefix=qemu(cpu),
    )
    assert found == [variant, True]


@pytest.mark.field_case(1)
@pytest.mark.parametrize("cpu", WEAK)
@pytest.mark.parametrize("module", ["_v", "_plain"])
def test_a_build_on_a_weaker_cpu_fails_in_words_where_it_would_have_died(avx2_only, cpu, module):
    message = attempt(avx2_only.site, f"demo.{module}", qemu(cpu))
    assert "avx2 needs what this machine lacks: " in message
    assert "f16c, fma" in message
    assert "Rebuild it on this machine: pip install --force-reinstall" in message
    assert attempt(avx2_only.site, f"demo.{module}", qemu("Haswell")) == "avx2"

    binary = next(avx2_only.site.glob(f"demo/{module}.avx2.*"))
    unguarded = f"import importlib.util as u; u.module_from_spec(u.spec_from_file_location('{module}', '{binary}')).sum()"
    run("prlimit", "--core=0", *qemu(cpu), sys.executable, "-c", unguarded, status=-signal.SIGILL)


def test_the_start_up_check_runs_by_path_without_the_package(avx2_only):
    write(avx2_only.site, {"demo/platform.py": "raise SystemExit(9)"})
    check = avx2_only.site / "demo/_hwruntime.py"
    assert run(*qemu("Haswell"), sys.executable, check).stdout == ""
    assert (
        "demo._v needs CPU features"
        in run(*qemu("Nehalem"), sys.executable, check, status=1).stderr
    )


def test_forcing_a_variant(portable_fastops):
    def forced(name):
        return attempt(
            portable_fastops.site, "fastops._cpu", qemu("Haswell"), HWCONFIG_FORCE_VARIANT=name
        )

    assert forced("Baseline") == "baseline"
    assert "has no variant 'avx3' (from HWCONFIG_FORCE_VARIANT); it has amx, " in forced("avx3")
    assert "cannot load amx (from HWCONFIG_FORCE_VARIANT)" in forced("amx")


def test_the_loader_steps_down_past_a_broken_file_and_logs_it(tmp_path, portable_fastops):
    site = shutil.copytree(portable_fastops.site, tmp_path / "site")
    next(site.glob("fastops/_cpu.avx2.*")).write_text("junk")
    env = {"PYTHONPATH": site, "HWCONFIG_DEBUG": 1}
    log = run(*qemu("Haswell"), sys.executable, "-c", "import fastops", env=env).stderr
    lines = [
        line.removeprefix("hwconfig: fastops._cpu: ")
        for line in log.splitlines()
        if "hwconfig" in line
    ]
    assert lines[0].startswith("amx needs what this machine lacks: avx512f")
    assert lines[-2].startswith("avx2 failed to load: ")
    assert lines[-1] == "loaded baseline"


@pytest.mark.field_case(3)
def test_a_process_that_is_refused_amx_gets_the_next_variant(tmp_path):
    # The CPU check is compiled against a CPU that has everything, and a kernel that says no.
    headers = write(
        tmp_path / "fake",
        {"cpuid.h": "#define __cpuid_count(leaf, subleaf, a, b, c, d) (a = b = c = d = ~0u)\n"},
    )
    launcher = script(
        tmp_path / "cc",
        f"""
        for word; do case $word in *_hwcpu.c)
          sed -i 's/    return low;/    return ~0u;/; s/syscall(SYS_arch_prctl, 0x1023, 18)/!!getenv("REFUSE")/' "$word"
          exec gcc -I{headers} "$@";; esac; done
        exec gcc "$@" -mno-avx
        """,
    )
    built = build(
        project(tmp_path / "p", VARIANTS, extensions={"_v": ["_v.c"]}), cpu="amx", CC=launcher
    )
    assert attempt(built.site, "demo._v", qemu("Haswell")) == "amx"
    assert attempt(built.site, "demo._v", qemu("Haswell"), REFUSE="1") == "avx512_bf16"


def test_each_variant_has_only_its_own_flags_and_macros(tmp_path):
    options = """
        extensions."demo._v".variants = ["own", "baseline", "sve"]
        variants.own = { extends = "avx2", features = ["bmi2"], defines = ["OWN"] }
        constants.BIG = "cpu.avx2"
    """
    checks = "#if defined(__AVX2__) != defined(HWCONFIG_CPU_AVX2) || defined(HWCONFIG_BIG)\n#error\n#endif\n"
    extension = {"sources": ["_v.c"], "extra-compile-args": ["-march=native", "-mavx512f"]}
    folder = project(
        tmp_path / "p",
        options,
        {"_v.c": MODULE.replace("NAME", "_v") + checks},
        extensions={"_v": extension},
    )
    built = build(folder, cpu="icelake", variants="all", CFLAGS="-O2 -mavx2")
    setup, expression = "from demo import _v", "[_v.variant, _v.macros.split()]"
    assert evaluate(built.site, expression, setup, prefix=qemu("Haswell")) == [
        "own",
        ["avx2", "own"],
    ]
    assert evaluate(built.site, expression, setup, prefix=qemu("Haswell,-bmi2")) == ["baseline", []]
    assert any(
        "left out -march=native, -mavx2, -mavx512f, since" in note
        for note in built.constants["NOTES"]
    )


def test_a_second_build_in_one_folder_leaves_nothing_of_the_first(tmp_path):
    folder = project(tmp_path / "p", VARIANTS, {"MANIFEST.in": "graft demo"}, extensions=BOTH)
    run(
        sys.executable,
        "-c",
        "import setuptools; setuptools.setup()",
        "build_ext",
        "-i",
        cwd=folder,
        env={"CFLAGS": f"-I{write(tmp_path, {'hwconfig.h': ''})} -DHWCONFIG_VARIANT=NULL"},
    )
    build(folder, cpu="skylake_avx512")
    second = build(folder, cpu="x86-64")
    binaries = sorted(
        name.partition(".cpython")[0] for name in second.names if name.endswith(".so")
    )
    assert binaries == ["demo/_plain.baseline", "demo/_v.baseline"]
    assert evaluate(second.site, "_v.macros + _plain.macros", "from demo import _v, _plain") == ""
    assert not any(b"avx512" in path.read_bytes() for path in second.site.glob("demo/*.py"))


def test_an_extension_is_skipped_where_its_rule_is_false_or_it_is_optional_and_broken(tmp_path):
    options = 'extensions."demo._v".when = "cpu.aarch64"\nconstants.X = "built._v or built._bad"'
    extensions = {"_v": ["_v.c"], "_bad": {"sources": ["bad.c"], "optional": True}}
    found = build(
        project(tmp_path / "p", options, {"bad.c": "#error"}, extensions=extensions)
    ).constants
    assert found["X"] is False
    assert found["WHY"]["demo._v"] == "cpu.aarch64 is false: the CPU is x86_64"
    assert found["WHY"]["demo._bad"] == "it is optional, and failed to compile"


def test_options_must_fit_the_declared_extensions(tmp_path):
    folder = project(
        tmp_path / "p", 'extensions."demo._w".variants = true', extensions={"_v": ["_v.c"]}
    )
    assert "Did you mean demo._v?" in failed_build(folder)
    project(folder, 'extensions."demo._v".when = "cpu.avx2"', extensions={"_v": ["_v.c"]})
    assert "To resolve this, use HWCONFIG_CPU" in failed_build(folder, target="portable")
    project(folder, 'extensions."demo._v".variants = ["avx2"]', extensions={"_v": ["_v.c"]})
    assert "the target runs none of its variants" in failed_build(folder, cpu="nehalem")


def test_top_level_stable_abi_and_shadowing_extensions(tmp_path):
    setup = """
        from setuptools import Extension, setup
        class Later:  # as pybind11's examples once advised
            def __str__(self): return "include"
        setup(packages=["demo"], options={"bdist_wheel": {"py_limited_api": "cp310"}}, ext_modules=[
            Extension("top", ["top.c"], include_dirs=[Later()], py_limited_api=True), Extension("demo.twin", ["twin.c"], py_limited_api=True)])
    """
    twin = MODULE.replace("NAME", "twin").replace(
        '#include "hwconfig.h"', '#define HWCONFIG_VARIANT ""'
    )
    files = {"setup.py": setup, "top.c": MODULE.replace("NAME", "top"), "twin.c": twin}
    files |= {"demo/__init__.py": "from top import sum", "demo/twin.py": "macros = 'python'"}
    built = build(project(tmp_path / "p", files=files), cpu="avx2")
    assert built.tag.startswith("cp310-abi3-")
    assert {"top.avx2.abi3.so", "demo/_hwcpu.abi3.so", "demo/twin.abi3.so"} <= set(built.names)
    expression = "[top.sum(), demo.sum(), demo.twin.macros]"
    assert evaluate(built.site, expression, "import top, demo.twin", prefix=qemu("Haswell")) == [
        4160,
        4160,
        "",
    ]


def test_a_portable_wheel_still_loads_after_auditwheel(tmp_path, portable_fastops):
    path = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    run(
        sys.executable,
        "-m",
        "auditwheel",
        "repair",
        "-w",
        tmp_path,
        portable_fastops.wheel,
        env=path,
    )
    repaired = Built(next(tmp_path.glob("*manylinux*.whl")))
    assert evaluate(repaired.site, "right", PRODUCT) is True


def test_ccache_hits_despite_fresh_folders_and_fresh_build_environments(tmp_path, uv, environment):
    need("ccache")
    env = {
        "CC": "ccache gcc",
        "CCACHE_DIR": tmp_path / "cache",
        "HWCONFIG_VARIANTS": "avx2,baseline",
    }
    for name in ("first", "second"):
        run("ccache", "--zero-stats", env=env)
        folder = project(tmp_path / name, VARIANTS, extensions={"_v": ["_v.c"]})
        uv("pip", "install", "--python", environment / "bin/python", "--reinstall", folder, env=env)
    stats = dict(
        line.split() for line in run("ccache", "--print-stats", env=env).stdout.splitlines()
    )
    assert int(stats["direct_cache_hit"]) + int(stats["preprocessed_cache_hit"]) == 3
    assert stats["cache_miss"] == "0"


def test_distcc_works_as_a_launcher(tmp_path):
    need("distcc")
    folder = project(tmp_path / "p", VARIANTS, extensions={"_v": ["_v.c"]})
    built = build(folder, CC="distcc gcc", DISTCC_HOSTS="localhost", DISTCC_DIR=tmp_path)
    assert "distcc gcc" in built.log
    assert evaluate(built.site, "_v.sum()", "from demo import _v") == 4160


@pytest.mark.parametrize("jobs", [1, 3])
def test_max_jobs_is_how_many_compilers_run_at_once(tmp_path, jobs):
    # Each compiler waits until as many have started as may run, so nothing here depends on timing.
    launcher = script(
        tmp_path / "cc",
        f"""
        case "$*" in *"-c _v.c"*)
          cd {tmp_path}; touch running.$$ started.$$; ls running.* | wc -l >> counts
          for i in $(seq 600); do [ $(ls started.* | wc -l) -ge {jobs} ] && break; sleep 0.1; done
          cd - >/dev/null; gcc "$@"; rm {tmp_path}/running.$$;;
        *) exec gcc "$@";; esac
        """,
    )
    build(
        project(tmp_path / "p", VARIANTS, extensions={"_v": ["_v.c"]}),
        variants="all",
        CC=launcher,
        MAX_JOBS=jobs,
    )
    assert max(map(int, (tmp_path / "counts").read_text().split())) == jobs


@pytest.mark.field_case(33)
def test_jobs_are_bounded_by_a_cgroups_memory(tmp_path):
    files = {"proc/meminfo": "MemAvailable: 900000000 kB", "proc/self/cgroup": "0::/job/step"}
    files |= {
        "sys/fs/cgroup/job/memory.max": str(16 * 2**30),
        "sys/fs/cgroup/job/step/memory.max": "max",
    }
    memory = resources.memory(
        write(tmp_path, {**files, "sys/fs/cgroup/job/cpu.max": "100000 100000\n"})
    )
    assert (memory, resources.cores(tmp_path)) == (16 * 2**30, 1)
    assert (Jobs(96, memory, {}).total, Jobs(96, memory, {}).heavy) == (32, 4)
    assert Jobs(96, memory, {"NVCC_THREADS": "2"}).heavy == 2
    assert Jobs(96, memory, {"MAX_JOBS": "12"}).heavy == 12
    with pytest.raises(HwconfigError, match=r"'all' \(from MAX_JOBS\)"):
        Jobs(96, memory, {"MAX_JOBS": "all"})
