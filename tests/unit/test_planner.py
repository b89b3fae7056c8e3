"""What the planner decides: GPUs one by one, extensions, open builds, exports and its cost."""

import sys
from dataclasses import replace

import pytest
from support import A100, H200, fake_package, need, project, run, write

import hwconfig
from hwconfig import render
from hwconfig.plan import plan_build, plan_constants
from hwconfig.plan.model import Build
from hwconfig.plan.runtime_data import plan_devices
from hwconfig.project.options import parse_options
from hwconfig.project.spec import Extension
from hwconfig.rules.validation import validate
from hwconfig.settings.gpu_setting import parse_gpu
from hwconfig.settings.variables import Setting
from hwconfig.target.frameworks import Torch
from hwconfig.target.model import (
    Cpu,
    Device,
    Driver,
    Gpu,
    Overrides,
    Package,
    Packages,
    Target,
)
from hwconfig.target.module_needs import FileNeeds, ModuleNeeds, Part
from hwconfig.target.toolchain import Hipcc, Nvcc, Toolchain

CUDA = frozenset(["nvidia"])
NVCC_13 = Nvcc(13000, frozenset([75, 80, 86, 89, 90, 100, 110, 120]))
UNKNOWN = Gpu(None, why="it was not asked")


def spec_of(sources=None, **options):
    """`sources` gives the GPU vendors of each extension of the package demo."""
    backend = {"build-backend": "hwconfig.build_hooks.backend"}
    spec = parse_options({"build-system": backend, "tool": {"hwconfig": options}})
    extensions = {
        name: replace(spec.extensions.get(name, Extension()), vendors=vendors)
        for name, vendors in (sources or {}).items()
    }
    spec = replace(spec, package="demo", extensions=extensions)
    validate(spec, "a test")
    return spec


def target_of(spec, gpu="none", portable=False, packages=None, **fields):
    if isinstance(gpu, str):
        gpu = parse_gpu(Setting("gpu", gpu, "HWCONFIG_GPU"))
    by_name = {name: Package(True, "1.0") for name in spec.detect} | (packages or {})
    cpu = Cpu("x86_64", None if portable else frozenset(), source="unknown")
    stated = Overrides(portable=portable)
    return replace(Target(cpu, gpu, packages=Packages(by_name), stated=stated), **fields)


def plan_of(spec, gpu="none", toolchain=None, **fields):
    return plan_build(target_of(spec, gpu, **fields), spec, toolchain or Toolchain())


def value(rule, gpu="none", **fields):
    return plan_of(spec_of(constants={"X": rule}), gpu, **fields).constants["X"]


@pytest.mark.parametrize(
    ("rule", "gpu", "expected"),
    [
        ("any(gpu.sm==8.*)", "8.0 9.0", True),
        ("any (gpu.sm==7.*)", "8.0 9.0", False),
        ("not any(gpu.tma)", "8.0 9.0", False),
        ("any(gpu.tma) and any(not gpu.tma)", "8.0 9.0", True),
        ("any(gpu.tma and not gpu.tma)", "8.0 9.0", False),
        ("any(" * 49 + "gpu.tma" + ")" * 49, "8.0 8.6 9.0", True),
        ("any(gpu.tma)", "none", False),
        ("any(gpu.tma)", "nvidia", None),
        ("gpu.dtype.bf16 and gpu.dtype.tf32 and not gpu.dtype.fp8", "8.0", True),
        ("gpu.dtype.fp8 and gpu.cdna and gpu.mfma and not gpu.fp8", "gfx942", True),
        ("gpu.rdna and gpu.wmma and gpu.warp_size==32", "gfx1100", True),
        ("gpu.dtype.fp4", "12.0", True),
        ("gpu.dtype.bf16", "ascend", None),
        ("gpu.dtype.bf16", "none", False),
        ("gpu.cdna", "9.0", False),
        ("gpu.cdna", "ascend", False),
        ("gpu.cdna", "amd", None),
        ("gpu.sm_count>=100", "9.0", None),
        ("gpu.memory>=1", "none", False),
    ],
    ids=lambda each: str(each)[:40],
)
def test_a_term_about_the_gpu(rule, gpu, expected):
    assert value(rule, gpu) is expected


def test_any_is_still_a_name_without_a_parenthesis():
    spec = spec_of(detect=["any"], constants={"ANY": "any>=1", "X": "ANY and any"})
    assert plan_of(spec).constants["X"] is True


def test_a_workaround_is_the_same_on_each_of_the_targets_archs(tmp_path, facts, gpus):
    gpus(H200, A100)
    found = facts(project(tmp_path, 'constants.X = "any(gpu.sm==8.*)"'))
    assert [found["X"], *(each["X"] for each in found["BY_ARCH"].values())] == [True] * 3


def test_two_models_of_one_arch_are_told_apart_by_their_sizes():
    small = Device("sm_89", "L4", sm_count=58, memory=24 * 10**9)
    large = Device("sm_89", "L40S", sm_count=142, memory=48 * 10**9)
    rules = {"ALL": "gpu.memory>=40_000_000_000", "SOME": "any(gpu.sm_count>=100)"}
    plan = plan_of(spec_of(constants=rules), Gpu(True, "nvidia", (small, large)))
    assert (plan.constants["ALL"], plan.constants["SOME"]) == (False, True)
    by_model = [each for key, each in plan_devices(plan).items() if " " in key]
    assert [each.constants["ALL"] for each in by_model] == [False, True]
    with_ecc = Gpu(True, "nvidia", (replace(small, memory=23 * 10**9), large))
    assert plan_of(plan.spec, with_ecc).constants["FINGERPRINT"] == plan.constants["FINGERPRINT"]


@pytest.mark.parametrize(
    ("specifier", "expected"),
    [
        *((each, False) for each in (">=7.0", ">6.2", "<6.2", ">=60300000", ">=6.10")),
        *((each, True) for each in (">=6", "==6.2", "<=6.2", "==6.*", ">60200000", "<7")),
    ],
)
def test_hips_driver_compares_as_a_version(specifier, expected):
    driver = Driver(hip=60241134)
    assert value(f"HIP_DRIVER_VERSION{specifier}", "gfx942", driver=driver) is expected


def test_the_toolkit_is_the_one_that_compiled_the_package():
    spec = spec_of(constants={"NEW": "nvcc>=12.8", "HIP": "hipcc>=6.2"})
    nvidia = plan_of(spec, "9.0", Toolchain(nvcc=NVCC_13)).constants
    assert [nvidia[name] for name in ("NVCC_VERSION", "NEW", "HIP")] == [13000, True, False]
    amd = plan_of(spec, "gfx942", Toolchain(hipcc=Hipcc(60100000))).constants
    assert (amd["HIPCC_VERSION"], amd["WHY"]["HIP"]) == (
        60100000,
        "hipcc>=6.2 is false: hipcc is 6.1",
    )


def test_a_matrix_takes_the_toolkit_to_be_new_enough():
    spec = spec_of({"demo._g": CUDA}, extensions={"demo._g": {"when": "nvcc>=12.8"}})
    plan = plan_build(target_of(spec, "9.0"), spec, Toolchain(), toolkits_unknown=True)
    assert (plan.stops, plan.compiled.extensions["demo._g"].code) == ((), ("sm_90",))


def test_an_nvidia_term_on_amd_names_the_neutral_one():
    spec = spec_of(constants={"X": "gpu.bf16"})
    assert "gpu.dtype.bf16 asks about any vendor's" in plan_of(spec, "gfx942").notes[-1]
    assert not plan_of(spec, "9.0").notes


def test_thors_old_number_is_built_as_nvcc_13_spells_it():
    plan = plan_of(spec_of({"demo._g": CUDA}), "9.0 10.1a", Toolchain(nvcc=NVCC_13))
    assert plan.compiled.extensions["demo._g"].code == ("sm_90", "sm_110a")
    assert plan.constants["GPU_ARCHS"] == ("sm_90", "sm_110")
    assert plan.notes == (
        "nvcc 13.0 calls 10.1 11.0, so sm_101a (from HWCONFIG_GPU) is built as sm_110a",
    )


def test_a_generic_amd_target_counts_for_all_of_its_archs():
    plan = plan_of(spec_of({"demo._g": frozenset(["amd"])}), "gfx11-generic")
    assert plan.compiled.extensions["demo._g"].code == ("gfx11-generic",)
    assert {"gfx1100", "gfx1151"} <= plan.constants["BY_ARCH"].keys()


def test_every_known_arch_and_the_cpu_get_their_own_ops():
    candidates = [
        {"use": "demo._g:f", "when": "gpu.tma"},
        {"use": "demo._g:g"},
        {"use": "demo.plain"},
    ]
    spec = spec_of({"demo._g": CUDA}, dispatch={"f": candidates}, constants={"FP8": "gpu.fp8"})
    plan = plan_of(spec, "8.0 9.0a")
    plans = plan_devices(plan)
    best = {arch: each.constants["DISPATCH"]["f"][0] for arch, each in plans.items()}
    assert [best[arch] for arch in ("sm_89", "sm_90", "sm_120", "cpu")] == [
        *("demo._g:g", "demo._g:f", "demo.plain", "demo.plain")
    ]
    assert [plans[arch].constants["FP8"] for arch in ("sm_89", "cpu")] == [True, False]
    assert {arch: plans[arch].constants for arch in ("sm_80", "sm_90")} == plan.constants["BY_ARCH"]
    assert "gfx1100" in plan_devices(plan_of(spec, "gfx942"))


def test_runs_asks_whether_an_installed_module_has_code_for_the_gpu():
    spec = spec_of(dispatch={"f": [{"use": "fa.ops:f", "when": "runs.fa.ops"}]})
    assert (spec.examined_modules, spec.detect[-1]) == (("fa.ops",), "fa.ops")
    file = FileNeeds("fa/ops.so", ("nvidia",), {"sm_90a": 3})
    needs = ModuleNeeds((Part((("fa/ops.so",),), essential=True),), (file,))

    def choice(gpu, package=None):
        target = target_of(spec, gpu, packages={"fa.ops": package or Package(True, "1")})
        packages = replace(target.packages, modules={"fa.ops": needs})
        found = plan_build(replace(target, packages=packages), spec, Toolchain()).dispatch[None]
        return found["f"][0].outcome.value, found["f"][0].kept

    assert choice("9.0") == (True, True)
    assert choice("12.0") == choice("9.0", Package(False)) == (False, False)
    assert choice("12.0", Package(None)) == (None, True)


def test_a_dotted_name_is_detected(tmp_path, facts, environment, site):
    write(fake_package(site, "fi"), {"fi/sampling.py": ""})
    options = (
        'detect = ["fi.sampling", "fi.other"]\nconstants.X = "fi.sampling and not HAS_FI_OTHER"'
    )
    found = facts(project(tmp_path / "p", options), python=environment)
    assert [found[name] for name in ("HAS_FI_SAMPLING", "HAS_FI_OTHER", "X")] == [True, False, True]


OPTIONAL = {"extensions": {"demo._g": {"gpu": "optional"}}, "constants": {"X": "built._g"}}


@pytest.mark.parametrize(
    ("gpu", "portable", "code"),
    [("none", False, ()), ("gfx942", False, ()), (UNKNOWN, True, ()), ("9.0", False, ("sm_90",))],
)
def test_optional_gpu_code_is_left_out_where_it_cannot_be_built(gpu, portable, code):
    plan = plan_of(spec_of({"demo._g": CUDA}, **OPTIONAL), gpu, portable=portable)
    assert (plan.stops, plan.compiled.extensions["demo._g"].code) == ((), code)
    assert plan.constants["X"] is True


def test_optional_gpu_code_needs_no_gpu_but_must_run_on_one():
    spec = spec_of({"demo._g": CUDA}, **OPTIONAL)
    plans = plan_devices(plan_of(spec, "9.0"))
    assert [plans[arch].constants["X"] for arch in ("cpu", "sm_90", "sm_80")] == [
        True,
        True,
        False,
    ]
    assert "cannot tell whether to build demo._g" in str(plan_of(spec, UNKNOWN).stops[-1])


@pytest.mark.parametrize(
    ("torch", "vendors", "found", "expected"),
    [
        (True, CUDA, "2.11.0+cu128", False),
        (True, frozenset(), "2.11.0+cpu", True),
        (True, frozenset(), "2.12.0+cu130", False),
        (">=2.10", CUDA, "2.13.0+cu128", True),
        (">= 2.10, <2.13", CUDA, "2.13.0", False),
    ],
)
def test_an_extension_counts_as_built_under_a_torch_that_loads_it(torch, vendors, found, expected):
    options = {"extensions": {"demo._t": {"torch": torch}}, "constants": {"X": "built._t"}}
    plan = plan_of(spec_of({"demo._t": vendors}, **options), "9.0")
    build = replace(plan.compiled.extensions["demo._t"], torch="2.11.0+cu130")
    compiled = replace(plan.compiled, extensions={"demo._t": build})
    target = replace(plan.target, packages=replace(plan.target.packages, torch=Torch(found)))
    assert plan_constants(target, plan.spec, plan.toolchain, compiled).constants["X"] is expected


def test_a_required_extension_that_failed_to_compile_is_a_stop():
    plan = plan_of(spec_of({"demo._x": frozenset()}, requires="built._x"))
    failed = replace(plan.compiled, extensions={"demo._x": Build(why="it failed to compile")})
    assert not plan.stops
    [stop] = plan_constants(plan.target, plan.spec, plan.toolchain, failed).stops
    assert stop.args[1] == "built._x is false: it failed to compile."


def test_an_extension_that_setup_py_leaves_out_is_skipped():
    spec = spec_of({"demo._x": frozenset()}, constants={"X": "built._x"})
    spec = replace(spec, extensions={"demo._x": Extension("gpu.cuda", undeclared=True)})
    plan = plan_of(spec, UNKNOWN, portable=True)
    assert (plan.stops, plan.constants["X"]) == ((), False)
    assert plan.constants["WHY"]["demo._x"] == "setup.py does not declare it in this build"


def test_a_wheel_for_any_cpu_claims_no_arch():
    rules = {"X86": "cpu.x86_64", "ARM": "cpu.aarch64", "SSE2": "cpu.sse2", "SVE": "cpu.sve"}
    plan = plan_of(spec_of(constants=rules), portable=True)
    assert plan.any_cpu
    assert {plan.constants[name] for name in (*rules, "CPU_ARCH")} == {None}
    assert not plan.constants["CPU_FEATURES"]
    assert (plan.constants["CFLAGS"], plan.constants["CPU_VARIANTS"]) == ((), ("baseline",))
    assert "x86" not in render.package_files(plan)["_hwconfig.py"].replace("cpu.x86_64", "")
    assert "HWCONFIG_CFLAGS=-march=x86-64\n" in render.build_files(plan)["hwconfig.env"]


@pytest.mark.parametrize(
    ("spec", "any_cpu"),
    [
        (spec_of({"demo._g": CUDA}), True),  # it is skipped
        (spec_of({"demo._x": frozenset()}), False),
        (spec_of(requires="cpu.x86_64"), False),
        (spec_of(requires="cpu.x86_64 or cpu.aarch64"), True),
        (replace(spec_of(), other_backend=True), False),
    ],
)
def test_a_binary_or_a_requirement_ties_a_portable_build_to_its_arch(spec, any_cpu):
    plan = plan_of(spec, portable=True)
    assert (plan.any_cpu, plan.stops) == (any_cpu, ())
    assert plan.constants["CPU_ARCH"] == (None if any_cpu else "x86_64")


def test_an_adaptive_build_goes_on_where_only_the_users_machine_can_tell():
    options = {
        "detect": ["fi"],
        "requires": "gpu.sm>=8.0 and cpu.avx2 and fi>=1",
        "constants": {"BLOCK": [{"value": 128, "when": "gpu.tma"}, {"value": 64}]},
        "extensions": {"demo._a": {"when": "gpu.tma or fi"}, "demo._b": {"when": "BLOCK>=128"}},
    }
    sources = {"demo._a": frozenset(), "demo._b": frozenset()}
    fields = {"portable": True, "packages": {"fi": Package(None)}}
    plan = plan_of(spec_of(sources, adaptive=True, **options), UNKNOWN, **fields)
    assert not plan.stops
    assert all(build.binaries for build in plan.compiled.extensions.values())
    assert len(plan_of(spec_of(sources, **options), UNKNOWN, **fields).stops) == 2


def test_an_adaptive_build_still_stops_for_what_is_false_or_has_no_arch():
    [stop] = plan_of(spec_of(adaptive=True, requires="gpu.rocm"), "9.0", portable=True).stops
    assert "which is false" in str(stop)
    [stop] = plan_of(spec_of({"demo._g": CUDA}, adaptive=True), UNKNOWN, portable=True).stops
    assert "`archs` in [tool.hwconfig]" in str(stop)


def test_the_archs_of_an_adaptive_build_do_not_rule_out_a_fallback_for_no_gpu():
    options = {"adaptive": True, "extensions": {"demo._x": {"when": "not gpu.cuda"}}}
    plan = plan_of(spec_of({"demo._x": frozenset()}, **options), "8.0 9.0a", portable=True)
    assert plan.compiled.extensions["demo._x"].binaries


def test_a_broken_link_to_torch_is_a_warning():
    spec = spec_of()
    target = target_of(spec, "9.0")
    target = replace(target, packages=replace(target.packages, torch=Torch("2.13.0+cpu")))
    plan = plan_build(target, spec, Toolchain())
    assert plan.constants["TORCH_GPU_USABLE"] is False
    assert plan.warnings and set(plan.warnings) <= set(plan.notes)
    assert not plan_of(spec, "9.0").warnings


def test_an_authors_constant_takes_the_meaning_of_no_name_of_ours(tmp_path):
    need("gcc")
    names = """DIR DEBUG VARIANT VARIANT_AVX2 DISABLE FORCE_VARIANT INCLUDE_DIR CFLAGS CFLAGS_AVX2
        CPU_AVX512F GPU_TMA GPU_SOURCES H BUILD_DIR CACHE_DIR CPU GPU TARGETS SYSROOTS CPU_FAST"""
    options = "\n".join(f'constants.{name} = "cpu.sse2"' for name in names.split())
    folder, out = project(tmp_path / "p", options), tmp_path / "out"
    configuration = hwconfig.configure(folder, cpu="avx2", gpu="8.0")
    assert all(configuration.constants[name] is True for name in names.split())
    configuration.write(out)

    lines = run("sh", "-c", ". ./hwconfig.env; env", cwd=out).stdout.splitlines()
    exported = dict(line.split("=", 1) for line in lines if line.startswith("HWCONFIG_"))
    own = {name for name in names.split() if exported.get(f"HWCONFIG_{name}") == "1"}
    assert own == {"VARIANT_AVX2", "CPU_AVX512F", "GPU_TMA", "GPU_SOURCES", "H", "CPU_FAST"}
    assert "-mavx2" in exported["HWCONFIG_CFLAGS"]
    assert (out / "hwconfig.cmake").read_text().count("set(HWCONFIG_INCLUDE_DIR ") == 1

    macros = run("gcc", "-Werror", "-E", "-dM", "hwconfig.h", cwd=out).stdout
    assert '#define HWCONFIG_VARIANT "avx2"' in macros
    assert "#define HWCONFIG_CPU_FAST 1" in macros
    for name in ("VARIANT_AVX2", "CPU_AVX512F", "GPU_TMA", "GPU_SOURCES"):
        assert f"HWCONFIG_{name} " not in macros


def _calls_to_plan_and_render(count):
    """Everything in this project uses one constant, which uses `count` others."""
    numbers = range(count)
    constants = {f"A{n}": f"p{n} and gpu.tma" for n in numbers}
    constants["HUB"] = " or ".join(f"A{n}" for n in numbers)
    constants |= {f"B{n}": f"HUB and HAS_P{n}" for n in numbers}
    constants |= {f"V{n}": [{"value": n, "when": "HUB"}] for n in numbers}
    options = {
        "detect": [f"p{n}" for n in numbers],
        "constants": constants,
        "extensions": {f"demo._x{n}": {"when": "HUB"} for n in numbers},
        "dispatch": {f"op{n}": [{"use": f"demo._x{n}:f", "when": "HUB"}] for n in numbers},
    }
    calls = 0

    def count_call(*_):
        nonlocal calls
        calls += 1

    sys.setprofile(count_call)
    try:
        plan = plan_of(spec_of(dict.fromkeys(options["extensions"], CUDA), **options), "9.0")
        render.build_files(plan)
        render.package_files(plan)
    finally:
        sys.setprofile(None)
    return calls


def test_the_work_grows_in_step_with_the_project():
    _calls_to_plan_and_render(1)  # compiles the templates
    small, medium, large = map(_calls_to_plan_and_render, (10, 40, 70))
    assert large - medium < 1.1 * (medium - small)
