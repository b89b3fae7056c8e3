"""What real CUDA and HIP projects ask of the build, compiled on a machine with no GPU."""

import ast
import platform
import shutil
import sys

import device_link
import pytest
from support import (
    BACKEND,
    MODULE,
    ROOT,
    build,
    evaluate,
    hook,
    need,
    need_x86,
    project,
    run,
    script,
    variables,
    write,
)

from hwconfig import HwconfigError
from hwconfig.plan import plan_build
from hwconfig.plan.checks import before_compiling
from hwconfig.probe.build_environment import BuildEnvironment
from hwconfig.probe.compilers.toolchain import probe_toolchain
from hwconfig.project.pyproject import read_spec
from hwconfig.target.model import Cpu, Device, Gpu, Target

TEXT = 'a, "b" $HOME `c` \\ d'


def as_cuda(module):
    return module.replace("NAME", "_k").replace('#include "hwconfig.h"', "")


def test_device_code_in_two_files_is_linked_and_kept(tmp_path, nvcc):
    need_x86()
    need("qemu-x86_64")
    folder = device_link.by_our_compiler(tmp_path / "p")
    check = "\n#ifdef __AVX__\n#error the builder's CPU\n#endif\n"
    write(folder, {"twice.cu": device_link.SOURCES["twice.cu"] + check})
    settings = {"target": "portable", "gpu": "9.0", "build_dir": tmp_path / "kept"}
    settings["NVCC_APPEND_FLAGS"] = "-Xcompiler -march=native -lineinfo"
    first, second = build(folder, **settings), build(folder, **settings)
    assert (first.log.count(" -c "), second.log.count(" -c ")) == (2, 0)
    nehalem = ("qemu-x86_64", "-cpu", "Nehalem")
    assert evaluate(second.site, "_k.run.__name__", "from demo import _k", prefix=nehalem) == "run"


def test_macros_driver_stubs_and_the_compilers_that_cmake_would_use(tmp_path, nvcc):
    need_x86()
    stubs = tmp_path / "toolkit/lib/stubs"
    stubs.mkdir(parents=True)
    linking = ["-shared", "-Wl,-soname,libcuda.so.1", "-xc", "-", "-o", stubs / "libcuda.so"]
    run("gcc", *linking, stdin="int cuInit(unsigned flags) { return 34; }")
    for library in (nvcc.parents[1] / "lib").iterdir():
        (stubs.parent / library.name).symlink_to(library)
    (tmp_path / "toolkit/include").symlink_to(nvcc.parents[1] / "include")
    wrapper = script(tmp_path / "toolkit/bin/my-nvcc", f'[ "$1" = --dryrun ] || exec {nvcc} "$@"')
    older = script(tmp_path / "g++", 'case " $* " in *" -mf16c "*) exit 1;; esac\nexec g++ "$@"')

    literal = '"{}"'.format(TEXT.replace("\\", "\\\\").replace('"', '\\"'))
    source = as_cuda(MODULE).replace("HWCONFIG_VARIANT)", "TEXT)")
    source += "enum { KINDS, COUNT };\nstatic_assert(COUNT == 2 && FROM_CUDACXX);\n"
    source += 'extern "C" int cuInit(unsigned);\nint start() { return cuInit(0); }\n__global__ void k() {}'
    macros = [("KINDS", "F16,BF16"), ("TEXT", literal)]
    setup = f"""
        from setuptools import Extension, setup
        setup(packages=["demo"], ext_modules=[Extension("demo._k", ["k.cu"], libraries=["cuda"], define_macros={macros!r})])
    """
    folder = project(tmp_path / "p", files={"setup.py": setup, "k.cu": source})
    built = build(
        folder, gpu="9.0", cpu="avx2", CUDACXX=f"{wrapper} -DFROM_CUDACXX", CUDAHOSTCXX=older
    )
    assert any("lacks -mf16c" in note for note in built.constants["NOTES"])
    shutil.copy(stubs / "libcuda.so", tmp_path / "libcuda.so.1")
    driver = {"LD_LIBRARY_PATH": tmp_path}
    found = evaluate(built.site, "[_k.variant, _k.macros]", "from demo import _k", driver)
    assert found == [TEXT, "avx2 "]


def test_an_optional_gpu_leaves_out_its_sources_flags_and_libraries(tmp_path, nvcc):
    source = MODULE.replace("NAME", "_k").replace("OWN", "HWCONFIG_GPU_SOURCES")
    extension = {"sources": ["_k.c", "k.cu"], "extra-compile-args": ["--use_fast_math"]}
    files = {"_k.c": source, "k.cu": "__global__ void k() {}"}
    options = 'extensions."demo._k" = { gpu = "optional", variants = ["baseline"] }'
    folder = project(tmp_path / "p", options, files, extensions={"_k": extension})
    assert evaluate(build(folder, gpu="9.0").site, "_k.macros", "from demo import _k") == "own "
    project(folder, options, extensions={"_k": {**extension, "libraries": ["cublas"]}}, files=files)
    assert evaluate(build(folder).site, "_k.macros", "from demo import _k") == ""


def test_a_rule_may_ask_for_the_toolkit_where_nothing_is_compiled(tmp_path, nvcc, facts):
    folder = project(tmp_path / "p", 'constants.NEW = "nvcc>=12.8"')
    found = facts(folder, gpu="none")
    assert (found["NEW"], found["NVCC_VERSION"]) == (True, 13000)


def test_hip_device_code_in_two_files_is_linked(tmp_path):
    need("hipcc")
    files = {}
    for name, text in device_link.SOURCES.items():
        hip = text.replace("cuda", "hip").replace("&value, result", "&value, HIP_SYMBOL(result)")
        files[name.replace(".cu", ".hip")] = "#include <hip/hip_runtime.h>\n" + hip
    extension = {"sources": list(files), "extra-compile-args": ["-fgpu-rdc"]}
    built = build(project(tmp_path / "p", files=files, extensions={"_k": extension}), gpu="gfx90a")
    assert evaluate(built.site, "_k.run.__name__", "from demo import _k") == "run"


PATCHING_SETUP = """
    from setuptools import Extension, setup
    from setuptools.command.build_ext import build_ext

    class Patching(build_ext):  # as torch's BuildExtension does
        def build_extensions(self):
            def compile(sources, extra_postargs, **options):
                raise SystemExit(repr(extra_postargs))
            self.compiler.compile = compile
            super().build_extensions()

    setup(packages=["demo"], ext_modules=[EXTENSION], cmdclass={"build_ext": Patching})
"""


def flags_for_patched_compiler(folder, extension, **settings):
    project(folder, files={"setup.py": PATCHING_SETUP.replace("EXTENSION", extension)})
    return ast.literal_eval(
        hook(folder, "build_wheel", "out", env=variables(settings), status=1).stderr.splitlines()[
            -1
        ]
    )


def test_on_rocm_the_flags_under_nvcc_go_to_hipcc(tmp_path):
    need("hipcc")
    extension = 'Extension("demo._k", ["k.hip"], extra_compile_args={"cxx": [], "nvcc": ["-DOWN"]})'
    found = flags_for_patched_compiler(tmp_path / "p", extension, gpu="gfx942")
    assert found["nvcc"] == ["-DOWN", "--offload-arch=gfx942"]


def test_a_projects_own_device_link_gets_the_archs_and_no_host_flags(tmp_path, nvcc):
    arguments = {
        "cxx": ["-Wall"],
        "nvcc": ["-dc"],
        "nvcc_dlink": ["-dlink", "-lmine", "-arch=sm_75"],
    }
    extension = f'Extension("demo._k", ["k.cu"], define_macros=[("K", "a,b")], extra_compile_args={arguments})'
    found = flags_for_patched_compiler(tmp_path / "p", extension, gpu="9.0")
    assert found["nvcc_dlink"][:-1] == ["-lmine", "-dlink", "-gencode=arch=compute_90,code=sm_90"]
    assert ("-DK=a,b" in found["cxx"], "-DK=a\\,b" in found["nvcc"]) == (True, True)


def test_a_cpus_own_graphics_do_not_excuse_a_missing_driver(tmp_path, nvcc):
    folder = project(tmp_path / "p", files={"k.cu": ""}, extensions={"_k": ["k.cu"]})

    def check(arch):
        gpu = Gpu(True, "amd", (Device(arch),), source="probed")
        target = Target(Cpu(platform.machine()), gpu, probed=frozenset(["gpu"]))
        build_env, spec = BuildEnvironment.open(), read_spec(folder)
        target = build_env.with_packages(spec, target)
        plan = plan_build(target, spec, probe_toolchain(build_env, spec, target, None)[0])
        return before_compiling(plan, None, frozenset())

    with pytest.raises(HwconfigError, match=r"nvcc is installed, but the only GPU .* \(gfx1036\)"):
        check("gfx1036")
    assert check("gfx1100") == []


def test_a_warning_reaches_the_terminal_once_though_pip_hides_the_build(
    tmp_path, gpus, offline, environment
):
    gpus("Tesla T4|7|5|40|65536|4194304")
    folder = project(tmp_path / "p")
    pip = [sys.executable, "-m", "pip", "--python", environment / "bin/python", "install", folder]
    at_a_terminal = "import pty, sys; sys.exit(pty.spawn(sys.argv[1:]))"
    screen = run(
        sys.executable, "-c", at_a_terminal, *pip, env={**offline, "TORCH_CUDA_ARCH_LIST": "8.0"}
    ).stdout
    (warning,) = [line for line in screen.splitlines() if "hwconfig: warning: demo: " in line]
    assert "sm_75" in warning

    command = f"import {BACKEND} as b; b.build_wheel('../out')"
    env = {"PYTHONPATH": ROOT, "TORCH_CUDA_ARCH_LIST": "8.0"}
    log = run("setsid", "--wait", sys.executable, "-c", command, env=env, cwd=folder).stderr
    assert log.count(warning.partition("demo: ")[2]) == 1
