"""The ways in which real projects build, and that none of them lets the builder's CPU through."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from packaging.tags import mac_platforms
from support import (
    MODULE,
    Built,
    build,
    evaluate,
    failed_build,
    hook,
    need,
    need_x86,
    project,
    write,
)

from hwconfig.builder import compiler_flags as flags
from hwconfig.builder import platforms
from hwconfig.data.cpu import cpu_arch
from hwconfig.target.cflags import is_unlisted_feature

VARIANTS = 'extensions."demo._v".variants = true\n'
TWO = {"target": "portable", "variants": "avx2,baseline"}

#: A module that has no use for hwconfig.h.
BARE = MODULE.replace(
    '#include "hwconfig.h"', '#undef HWCONFIG_VARIANT\n#define HWCONFIG_VARIANT ""'
)
#: gcc uses AVX for this as soon as it may.
SCALE = "float scale(float a, float b) { return a * b + b; }\n"


@pytest.fixture(scope="module", autouse=True)
def _needs():
    need_x86()
    need("gcc", "qemu-x86_64")


def on(cpu, site, expression, setup):
    return evaluate(site, expression, setup, prefix=("qemu-x86_64", "-cpu", cpu))


def left_out(built):
    return next(note for note in built.constants["NOTES"] if note.startswith("left out"))


def test_flags_from_everywhere_leave_a_portable_build_safe(tmp_path):
    setup = """
        from setuptools import Extension, setup
        from setuptools.command.build_ext import build_ext

        class Own(build_ext):
            def build_extension(self, ext):
                if ext.name == "demo.native":
                    ext.extra_compile_args.append("-march=native")
                if ext.name == "demo.line":
                    self.compiler.compiler_so.append("-mavx2")
                if ext.name == "demo.single":
                    ext.extra_objects += self.compiler.compile(["scale.c"], self.build_temp, extra_postargs=["-march=native"])
                super().build_extension(ext)

        modules = [Extension(f"demo.{n}", [f"{n}.c"]) for n in ("native", "line", "single", "static", "twin")]
        modules.append(Extension("demo.rare", ["rare.c"], extra_compile_args=["-mavx512vp2intersect"]))
        library = ("scale", {"sources": ["scale.c"], "cflags": ["-march=native"]})
        setup(packages=["demo"], ext_modules=modules, libraries=[library], cmdclass={"build_ext": Own})
    """
    names = ["native", "line", "single", "static", "twin", "rare"]
    source = BARE.replace(
        "float s = scale;", "float scale_(float, float), s = scale_(scale, 1) - 1;"
    )
    files = {f"{name}.c": source.replace("NAME", name) for name in names}
    files |= {"setup.py": setup, "scale.c": SCALE.replace("scale", "scale_"), "demo/twin.py": ""}
    built = build(
        project(tmp_path / "p", files=files), target="portable", CFLAGS="-O2 -march=native -mfma"
    )
    modules = f"[importlib.import_module('demo.' + name) for name in {names}]"
    found = on(
        "Nehalem", built.site, f"[[m.sum(), m.macros] for m in {modules}]", "import importlib"
    )
    assert found == [[4160, ""]] * len(names)
    assert "-march=native, -mavx2, -mavx512vp2intersect, -mfma," in left_out(built)


def test_an_extension_with_no_loader_is_built_for_any_cpu(tmp_path):
    files = {"twin.c": BARE.replace("NAME", "twin"), "demo/twin.py": ""}
    folder = project(tmp_path / "p", files=files, extensions={"twin": ["twin.c"]})
    built = build(folder, cpu="haswell", CFLAGS="-O2 -march=native")
    assert on("Nehalem", built.site, "twin.sum()", "from demo import twin") == 4160


def test_flags_that_the_sources_need_are_given_back_and_then_judged(tmp_path):
    random = """
        #include <immintrin.h>
        #include <cpuid.h>
        int draw(unsigned *value) {
        #ifdef ASKS
            unsigned a, b, c, d;
            if (!__get_cpuid(1, &a, &b, &c, &d) || !(c & bit_RDRND)) return 0;
        #endif
            return _rdrand32_step(value);
        }
    """
    extension = {"sources": ["_v.c", "random.c"], "extra-compile-args": ["-mrdrnd"]}
    folder = project(tmp_path / "p", files={"random.c": random}, extensions={"_v": extension})
    built = build(folder, target="portable", CPPFLAGS="-DASKS")
    assert "demo._v does not compile without -mrdrnd" in built.constants["NOTES"]
    assert on("Nehalem", built.site, "_v.sum()", "from demo import _v") == 4160
    assert "HWCONFIG_ALLOW=cpu-leak" in failed_build(folder, target="portable")


def test_declared_flags_that_the_sources_need_come_back_only_for_self_dispatch(tmp_path):
    source = "#include <immintrin.h>\n__m128i mix(__m128i a) { return _mm_aesenc_si128(a, a); }"
    extensions = {"_aes": {"sources": ["aes.c"], "extra-compile-args": ["-maes"]}}
    files = {"aes.c": source}
    folder = project(tmp_path / "a", files=files, extensions=extensions)
    portable = {"HWCONFIG_TARGET": "portable"}
    failed = hook(folder, "build_wheel", str(tmp_path / "out"), env=portable, status=1)
    assert "demo._aes failed to compile for baseline, with -maes left out" in failed.stderr

    option = 'extensions."demo._aes".self_dispatch = true\n'
    folder = project(tmp_path / "b", option, files, extensions=extensions)
    notes = "\n".join(build(folder, target="portable").constants["NOTES"])
    assert "demo._aes does not compile without -maes" in notes
    assert "left out" not in notes


def test_instruction_sets_outside_the_table_are_recognised():
    table = cpu_arch("x86_64")
    unlisted = ["-mavx512vp2intersect", "-mavx10.2", "-mamx-complex", "-mapxf", "-mtbm", "-mrtm"]
    assert all(is_unlisted_feature(flag, table) for flag in unlisted)
    harmless = [
        "-mavx2",
        "-msse2",
        "-mno-avx512f",
        "-mavx256-split-unaligned-load",
        "-m64",
        "-mcmodel=large",
    ]
    assert not any(is_unlisted_feature(flag, table) for flag in harmless)


@pytest.mark.parametrize(
    ("given", "kept"),
    [
        (["-Xcompiler", "-march=native"], []),
        (["-Xcompiler=-O2,-march=native", "-g"], ["-Xcompiler", "-O2", "-g"]),
        (["--compiler-options", "'-fPIC -march=native'"], ["--compiler-options", "-fPIC"]),
        (["-Xcompiler", "-Wl\\,-z\\,now"], ["-Xcompiler", "-Wl\\,-z\\,now"]),
        (["-Xarch_host", "-march=native", "-O2"], ["-O2"]),
    ],
)
def test_what_nvcc_passes_on_is_read(given, kept):
    assert flags.without(given, flags.is_native)[0] == kept


def test_own_steps_may_change_directory_and_two_builds_may_share_a_checkout(tmp_path):
    setup = """
        import os, pathlib, tempfile, time
        from setuptools import Extension, setup
        from setuptools.command.build_ext import build_ext

        class Own(build_ext):
            def build_extensions(self):
                home = os.getcwd()
                with tempfile.TemporaryDirectory() as folder:
                    os.chdir(folder)
                    pathlib.Path("probe.c").write_text("int x;")
                    self.compiler.compile(["probe.c"])
                    # Both builds are under way before either compiles its extension.
                    meeting = pathlib.Path(os.environ["MEETING"])
                    (meeting / str(os.getpid())).touch()
                    for _ in range(1200):
                        if len(os.listdir(meeting)) < 2:
                            time.sleep(0.1)
                    os.chdir(home)
                super().build_extensions()

        setup(packages=["demo"], ext_modules=[Extension("demo._v", ["_v.c"])], cmdclass={"build_ext": Own})
    """
    folder = project(
        tmp_path / "p", files={"setup.py": setup, "_v.c": MODULE.replace("NAME", "_v")}
    )
    (tmp_path / "meeting").mkdir()

    def one(name):
        env = {"HWCONFIG_CPU": "avx2", "MEETING": tmp_path / "meeting"}
        hook(folder, "build_wheel", str(tmp_path / name), env=env)
        return Built(next((tmp_path / name).glob("*.whl")))

    with ThreadPoolExecutor(2) as pool:
        for built in pool.map(one, ["first", "second"]):
            assert on("Haswell", built.site, "_v.macros", "from demo import _v") == "avx2 "
    assert not (folder / "build").exists()


def test_sources_in_which_no_build_folder_can_be_made(tmp_path):
    # A file in its way stops even root, whom permissions would not.
    files = {"build": "", "setup.cfg": f"[egg_info]\negg_base = {tmp_path}"}
    folder = project(tmp_path / "p", files=files, extensions={"_v": ["_v.c"]})
    before = sorted(folder.rglob("*"))
    assert evaluate(build(folder).site, "_v.sum()", "from demo import _v") == 4160
    assert sorted(folder.rglob("*")) == before


def test_a_build_command_that_skips_its_steps(tmp_path):
    setup = """
        from setuptools import setup
        from setuptools.command.bdist_wheel import bdist_wheel
        from setuptools.command.build import build

        class Build(build):
            def run(self): pass

        class Wheel(bdist_wheel):
            def run(self):
                self.skip_build = True
                super().run()

        setup(packages=["demo"], cmdclass=COMMANDS)
    """
    folder = project(
        tmp_path / "p", files={"setup.py": setup.replace("COMMANDS", "{'build': Build}")}
    )
    assert {"demo/__init__.py", "demo/_hwconfig.py"} <= set(build(folder).names)
    write(folder, {"setup.py": setup.replace("COMMANDS", "{'bdist_wheel': Wheel}")})
    assert "without running `build`" in failed_build(folder)


def test_a_library_that_the_build_command_adds_last_is_verified_too(tmp_path):
    setup = """
        import os, subprocess
        from setuptools import Extension, setup
        from setuptools.command.build import build

        class Build(build):
            def run(self):
                super().run()
                output = self.build_lib + "/demo/liblate.so"
                subprocess.run(["gcc", "-shared", "-O2", os.environ["LATE"], "scale.c", "-o", output], check=True)

        setup(packages=["demo"], ext_modules=[Extension("demo._v", ["_v.c"])], cmdclass={"build": Build})
    """
    files = {"setup.py": setup, "scale.c": SCALE, "_v.c": MODULE.replace("NAME", "_v")}
    folder = project(tmp_path / "p", VARIANTS, files)
    built = build(folder, **TWO, LATE="-msse2")
    assert "demo/liblate.so" in built.names
    assert on("Haswell", built.site, "_v.variant", "from demo import _v") == "avx2"
    assert "liblate.so" in failed_build(folder, **TWO, LATE="-mfma")


ONE_RUN_SETUP = """
    import os, subprocess, sysconfig
    from setuptools import Extension, setup
    from setuptools.command.build_ext import build_ext

    class CMake(build_ext):
        def build_extensions(self):
            outputs = self.extensions[0].hwconfig_outputs
            options = [f"-DOUT_{variant}={path}" for variant, path in outputs.items()]
            options += ["-DVARIANTS=" + ";".join(outputs), "-DINCLUDE=" + sysconfig.get_path("include")]
            subprocess.run(["cmake", "-S", ".", "-B", self.build_temp, *options], check=True)
            subprocess.run(["cmake", "--build", self.build_temp], check=True)

    setup(packages=["demo"], ext_modules=[Extension("demo._v", [])], cmdclass={"build_ext": CMake})
"""
ONE_RUN_LISTS = """
    cmake_minimum_required(VERSION 3.18)
    include("$ENV{HWCONFIG_DIR}/hwconfig.cmake")
    project(demo C)
    foreach(variant ${VARIANTS})
      get_filename_component(folder "${OUT_${variant}}" DIRECTORY)
      get_filename_component(file "${OUT_${variant}}" NAME)
      add_library(helper_${variant} SHARED helper.c)
      add_library(v_${variant} MODULE _v.c)
      target_link_libraries(v_${variant} helper_${variant})
      set_target_properties(helper_${variant} PROPERTIES OUTPUT_NAME helper)
      set_target_properties(v_${variant} PROPERTIES PREFIX "" SUFFIX "" OUTPUT_NAME "${file}")
      foreach(target helper_${variant} v_${variant})
        target_include_directories(${target} PRIVATE "${INCLUDE}" "${HWCONFIG_INCLUDE_DIR}")
        target_compile_options(${target} PRIVATE ${HWCONFIG_CFLAGS_${variant}})
        set_target_properties(${target} PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${folder}"
                              BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH "$ORIGIN")
      endforeach()
    endforeach()
"""


def test_one_cmake_run_hands_in_every_variant_with_its_helper(tmp_path):
    need("cmake", "make")
    module = MODULE.replace("NAME", "_v").replace("HWCONFIG_VARIANT)", "helper())")
    files = {
        "setup.py": ONE_RUN_SETUP,
        "CMakeLists.txt": ONE_RUN_LISTS,
        "_v.c": "const char *helper(void);\n" + module,
        "helper.c": '#include "hwconfig.h"\nconst char *helper(void) { return HWCONFIG_VARIANT; }',
    }
    folder = project(tmp_path / "p", VARIANTS, files)
    settings = {**TWO, "build_dir": tmp_path / "kept", "CFLAGS": "-mavx2"}
    first, second = build(folder, **settings), build(folder, **settings)
    assert "Building C object" in first.log
    assert "Building C object" not in second.log
    for cpu, expected in (("Nehalem", ["baseline", ""]), ("Haswell", ["avx2", "avx2 "])):
        assert on(cpu, second.site, "[_v.variant, _v.macros]", "from demo import _v") == expected

    idle = ONE_RUN_SETUP.replace("subprocess.run", "dict.fromkeys").replace(", check=True", "")
    message = failed_build(write(folder, {"setup.py": idle}), **TWO)
    assert "left no binary of demo._v for avx2, baseline" in message


@pytest.mark.parametrize("generator", ["Unix Makefiles", "Ninja"])
def test_asking_the_cpu_does_not_excuse_what_cmake_compiled_as_native(tmp_path, generator):
    need("cmake", "make", "ninja")
    asks = """
        int has_avx(void) { return __builtin_cpu_supports("avx"); }
        void on_no_builder(void) { __asm__("blcfill %eax, %eax"); }
    """
    unbuilt = """
        add_library(bench STATIC EXCLUDE_FROM_ALL helper.c)
        target_compile_options(bench PRIVATE -march=native)
        target_compile_options(helper_baseline PRIVATE -march=native)
    """
    files = {
        "setup.py": ONE_RUN_SETUP,
        "CMakeLists.txt": ONE_RUN_LISTS + unbuilt,
        "_v.c": MODULE.replace("NAME", "_v"),
        "helper.c": asks + SCALE,
    }
    folder = project(tmp_path / "p", files=files)
    message = failed_build(folder, target="portable", CMAKE_GENERATOR=generator)
    assert "CMake compiled its target helper_baseline with -march=native." in message
    assert "(in scale)" in message


def test_a_ctypes_library_loads_its_best_safe_variant(tmp_path):
    options = 'extensions."demo.libk" = { kind = "library", variants = true }'
    source = SCALE + "const char *variant(void) { return HWCONFIG_VARIANT; }"
    built = build(
        project(tmp_path / "p", options, {"k.c": source}, extensions={"libk": ["k.c"]}), **TWO
    )
    setup = """
        import ctypes
        from demo._hwruntime import library_path
        library = ctypes.CDLL(library_path("demo.libk"))
        library.variant.restype, library.scale.restype = ctypes.c_char_p, ctypes.c_float
    """
    expression = "[library.variant().decode(), library.scale(ctypes.c_float(2), ctypes.c_float(3))]"
    assert on("Nehalem", built.site, expression, setup) == ["baseline", 9]
    assert on("Haswell", built.site, expression, setup) == ["avx2", 9]


def test_a_portable_wheel_whose_only_extension_is_skipped_runs_anywhere(tmp_path):
    folder = project(tmp_path / "p", files={"k.cu": "#error"}, extensions={"_cuda": ["k.cu"]})
    assert build(folder, target="portable", gpu="none").tag == "py3-none-any"


@pytest.mark.parametrize(
    ("platform", "arch", "version"),
    [
        ("macosx-11.1-arm64", "aarch64", (11, 1)),
        ("macosx-10.9-universal2", "aarch64", (11, 0)),
        ("macosx-10.9-universal2", "x86_64", (10, 9)),
        ("macosx-14.7-x86_64", "x86_64", (14, 7)),
        ("macosx-15-arm64", "aarch64", (15, 0)),
    ],
)
def test_a_mac_tag_is_one_that_installers_accept(platform, arch, version):
    tag = platforms.mac_tag(platform, arch).replace("-", "_").replace(".", "_")
    assert tag == next(mac_platforms(version, arch.replace("aarch64", "arm64")))
