"""Whole builds in the styles that kernel packages use: CMake, plain libraries and frozen apps."""

import os
import shutil
import sys
from pathlib import Path

import pytest
from support import (
    MODULE,
    Built,
    build,
    evaluate,
    extra,
    failed_build,
    need,
    need_x86,
    project,
    run,
    write,
)

from hwconfig import configure

CPUS = [("Nehalem", "baseline"), ("Haswell", "avx2")]

KERNEL = """
    const char *which(void) {
        volatile float x = 2;
        x *= x;
    #ifdef __AVX2__
        return "avx2";
    #else
        return "baseline";
    #endif
    }
"""

CMAKE_PROJECT = {
    "setup.py": """
        import os, subprocess
        from setuptools import Extension, setup
        from setuptools.command.build_ext import build_ext

        class CMake(build_ext):
            def build_extension(self, ext):
                if ext.sources:
                    return super().build_extension(ext)
                out, file = os.path.split(os.path.abspath(self.get_ext_fullpath(ext.name)))
                values = {"OUT": out, "FILE": file, "VARIANT": ext.hwconfig_variant, "INCLUDE": ";".join(self.include_dirs)}
                subprocess.check_call(["cmake", "-S.", "-B", self.build_temp, *(f"-D{k}={v}" for k, v in values.items())])
                subprocess.check_call(["cmake", "--build", self.build_temp])

        modules = [Extension("demo._v", []), Extension("demo.libk", ["kernel/kernel.c"])]
        setup(packages=["demo"], ext_modules=modules, cmdclass={"build_ext": CMake})
    """,
    "CMakeLists.txt": """
        cmake_minimum_required(VERSION 3.18)
        include("$ENV{HWCONFIG_DIR}/hwconfig.cmake")
        project(demo C)
        add_compile_options(${HWCONFIG_CFLAGS_${VARIANT}})
        set(CMAKE_LIBRARY_OUTPUT_DIRECTORY "${OUT}")
        set(CMAKE_BUILD_WITH_INSTALL_RPATH ON)
        set(CMAKE_INSTALL_RPATH "$ORIGIN")
        add_subdirectory(kernel)
        add_library(v MODULE _v.c)
        target_link_libraries(v helper)
        target_include_directories(v PRIVATE ${INCLUDE} "${HWCONFIG_INCLUDE_DIR}")
        target_compile_definitions(v PRIVATE "HWCONFIG_VARIANT=which()")
        set_target_properties(v PROPERTIES PREFIX "" SUFFIX "" OUTPUT_NAME "${FILE}")
    """,
    "kernel/CMakeLists.txt": """
        add_compile_options($ENV{SUBPROJECT_FLAGS})
        add_library(helper SHARED kernel.c)
        set_target_properties(helper PROPERTIES SOVERSION 1)
    """,
    "kernel/kernel.c": KERNEL,
    "_v.c": "const char *which(void);" + MODULE.replace("NAME", "_v"),
    "demo/by_name.py": "def op(): return 'found'",
}
OPTIONS = """
    extensions."demo._v".variants = ["avx2", "baseline"]
    extensions."demo.libk" = { kind = "library", variants = ["avx2", "baseline"] }
    dispatch.op = [{ use = "demo.by_name:op" }]
"""
LOAD_BOTH = """
    import ctypes
    from demo import _hwruntime, _v
    which = ctypes.CDLL(_hwruntime.library_path("demo.libk")).which
    which.restype = ctypes.c_char_p
    both = [_v.variant, which().decode()]
"""


def as_cpu(cpu):
    need("qemu-x86_64")
    return ["qemu-x86_64", "-cpu", cpu]


def cmake_project(folder):
    need_x86()
    need("cmake", "make", "gcc")
    return project(folder, OPTIONS, CMAKE_PROJECT)


@pytest.fixture(scope="module")
def portable(tmp_path_factory):
    folder = cmake_project(tmp_path_factory.mktemp("cmake") / "demo")
    return build(folder, target="portable", gpu="none")


@pytest.mark.parametrize("cpu, variant", CPUS)
def test_a_helper_and_a_ctypes_library_load_their_best_safe_variant(portable, cpu, variant):
    assert evaluate(portable.site, "both", LOAD_BOTH, prefix=as_cpu(cpu)) == [variant, variant]


def test_after_auditwheel_each_variant_has_its_helper_and_the_check_passes(tmp_path, portable):
    path = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    repair = ["-m", "auditwheel", "repair", "--strip", "-w", tmp_path, portable.wheel]
    run(sys.executable, *repair, env=path)
    site = Built(next(tmp_path.glob("*manylinux*.whl"))).site
    for cpu, variant in CPUS:
        found = evaluate(site, "[both, _hwruntime.check()]", LOAD_BOTH, prefix=as_cpu(cpu))
        assert found == [[variant, variant], []]


def test_the_check_fails_without_a_helper(tmp_path, portable):
    site = shutil.copytree(portable.site, tmp_path / "site")
    run(sys.executable, site / "demo/_hwruntime.py")
    (site / "demo/v01helper.so.1").unlink()
    result = run(sys.executable, site / "demo/_hwruntime.py", status=1)
    assert "v01helper.so.1" in result.stdout + result.stderr


def test_a_cmake_subprojects_own_flags_stop_a_portable_build(tmp_path):
    folder = cmake_project(tmp_path / "demo")
    message = failed_build(
        folder,
        variants="baseline",
        target="portable",
        gpu="none",
        SUBPROJECT_FLAGS="-march=haswell",
    )
    assert (
        "demo/libhelper.so.1, which the baseline variant of demo._v loads, uses avx (in which)"
        in message
    )


def test_a_torch_library_loads_its_best_safe_variant(tmp_path, environment, site):
    need_x86()
    need("g++")
    source = (
        "#include <torch/library.h>\n"
        + KERNEL
        + """
        TORCH_LIBRARY(demo, m) { m.def("which", [] { return std::string(which()); }); }
    """
    )
    options = """
        [tool.hwconfig.extensions]
        "demo.libops" = { kind = "library", torch = true, variants = ["avx2", "baseline"] }
    """
    library = {"sources": ["ops.cpp"], "extra-compile-args": ["-O0", "-g0"]}
    folder = project(tmp_path / "p", options, {"ops.cpp": source}, extensions={"libops": library})
    write(site, {"torch.pth": str(extra("torch"))})
    built = build(folder, target="portable", gpu="none", python=environment)
    # Importing torch under qemu takes a minute. So a stand-in is there while the file is chosen.
    version = (extra("torch") / "torch/version.py").read_text()
    stand_in = write(
        tmp_path / "stand-in", {"torch/__init__.py": version, "torch/version.py": version}
    )
    choose = "_hwruntime.library_path('demo.libops')"
    for cpu, variant in CPUS:
        setup = "from demo import _hwruntime"
        path = evaluate([built.site, stand_in], choose, setup, prefix=as_cpu(cpu))
        load = f"import torch; torch.ops.load_library({path!r})"
        assert evaluate(extra("torch"), "torch.ops.demo.which()", load) == variant


def test_a_pyinstaller_app_has_every_variant_and_candidate(tmp_path, portable, own_wheel):
    app = (
        LOAD_BOTH
        + "    from demo._hwdispatch import op\n    assert _hwruntime.check() == []\n    print(*both, op())"
    )
    write(tmp_path, {"app.py": app})
    hwconfig = Built(Path(shutil.copy(own_wheel, tmp_path))).site
    path = os.pathsep.join(map(str, [portable.site, extra("pyinstaller"), hwconfig]))
    variables = {"PYTHONPATH": path, "PYINSTALLER_CONFIG_DIR": tmp_path / "config"}
    run(sys.executable, "-m", "PyInstaller", "app.py", env=variables)
    for _, variant in CPUS:  # the app executes itself again, which would escape qemu
        output = run("dist/app/app", env={"HWCONFIG_FORCE_VARIANT": variant}).stdout
        assert output.split() == [variant, variant, "found"]


def test_a_listed_variant_below_the_targets_own_gets_its_flags(tmp_path, cli):
    folder = cmake_project(tmp_path / "p")
    built = build(folder, cpu="zen4", gpu="none")
    assert evaluate(built.site, "both", LOAD_BOTH, prefix=as_cpu("Haswell")) == ["avx2", "avx2"]

    configuration = configure(folder, cpu="zen4", gpu="none")
    flags = configuration.cflags("avx2")
    assert "-mavx2" in flags and not any("avx512" in flag for flag in flags)
    printed = cli("flags", "--json", "--project", folder, "--cpu", "zen4", "--gpu", "none").json
    assert printed["variants"]["avx2"] == list(flags)
    configuration.write("out")
    echo = '. out/hwconfig.env; echo "$HWCONFIG_CFLAGS_avx2"; echo "$HWCONFIG_CPU_VARIANTS"'
    assert run("sh", "-c", echo).stdout.splitlines() == [" ".join(flags), "avx512_bf16"]


@pytest.mark.parametrize(
    ("name", "command", "is_tied"),
    [
        ("libk.so.1", "gcc -shared -fPIC k.c -o", True),
        ("tool", "gcc k.c -o", True),
        ("k.o", "gcc -c k.c -o", False),
        ("k.dll", "printf MZ >", False),
    ],
)
def test_a_binary_in_package_data_ties_a_portable_wheel_to_its_platform(
    tmp_path, cli, name, command, is_tied
):
    need_x86()
    need("gcc")
    data = '[tool.setuptools.package-data]\ndemo = ["*"]'
    folder = project(tmp_path / "p", files={"k.c": "int main(void) { return 0; }"}, metadata=data)
    run("sh", "-c", f"{command} demo/{name}", cwd=folder)
    built = build(folder, target="portable", gpu="none")
    expected = ("py3-none-linux_x86_64", "x86_64") if is_tied else ("py3-none-any", None)
    assert (built.tag, built.constants["CPU_ARCH"]) == expected
    assert f"Tag: {built.tag}\n" in (built.site / "demo-1.0.dist-info/WHEEL").read_text()
    cli("check", built.site / "demo", "--cpu", "x86-64")
    cli("check", built.site / "demo", "--cpu", "neoverse_v2", status=int(is_tied))
