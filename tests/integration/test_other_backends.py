"""Projects that build with scikit-build-core, meson-python, hatchling, flit and uv_build."""

import os
import sys
import tarfile

import pytest
from backends import AS_AVX2, AS_BASELINE, EXTENSIONS, USE, wrapped
from support import (
    BACKEND,
    H200,
    Built,
    build,
    evaluate,
    example,
    extra,
    failed_build,
    fake_nvcc,
    fake_package,
    hook,
    need,
    need_x86,
    run,
    write,
)

CMAKE, MESON, HATCH = "scikit_build_core.build", "mesonpy", "hatchling.build"
PORTABLE = {"target": "portable", "gpu": "none"}
ONE_VARIANT = EXTENSIONS.replace('"avx2", ', "")


@pytest.fixture
def tools(monkeypatch):
    """The back ends, for calling a hook with no front end."""
    need_x86()
    need("gcc", "cmake")
    monkeypatch.setenv("PATH", f"{extra('backends')}/bin{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("CCACHE_DISABLE", "1")
    return [extra("backends")]


def on(cpu):
    need("qemu-x86_64")
    return ("qemu-x86_64", "-cpu", cpu)


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


@pytest.mark.parametrize("backend", [CMAKE, MESON])
def test_a_group_is_loaded_once_from_the_variant_that_the_cpu_runs(tmp_path, tools, cli, backend):
    built = build(wrapped(tmp_path / "p", backend), path=tools, **PORTABLE)
    assert "left out -march=native" in built.log
    assert evaluate(built.site, "seen", USE, prefix=on("Haswell")) == AS_AVX2
    assert evaluate(built.site, "seen", USE, prefix=on("Nehalem")) == AS_BASELINE
    assert not (tmp_path / "p/build").exists()
    cli("audit", built.wheel, "--cpu", "nehalem", "--gpu", "none")
    cli("check", built.site / "demo")
    assert "demo.libapi" in cli("matrix", tmp_path / "p", "--cpu", "haswell").out

    repair = [sys.executable, "-m", "auditwheel", "repair", "-w", tmp_path / "out", built.wheel]
    run(*repair)
    repaired = Built(next((tmp_path / "out").glob("*.whl")))
    assert evaluate(repaired.site, "seen", USE, prefix=on("Haswell")) == AS_AVX2


def test_the_example_is_for_any_python_and_checks_the_cpu_through_ctypes(tmp_path, tools):
    folder = example("cmake", tmp_path / "p")
    built = build(folder, path=tools, target="portable", variants="avx2,baseline")
    assert built.tag == "py3-none-linux_x86_64"
    assert "dots/_hwcpu.ctypes.so" in built.names
    expression = "[dots.LANES, dots.dot(range(40), range(40))]"
    assert evaluate(built.site, expression, "import dots", prefix=on("Haswell")) == [8, 20540]
    assert evaluate(built.site, expression, "import dots", prefix=on("Nehalem")) == [4, 20540]


@pytest.mark.parametrize(
    ("backend", "config"),
    [(CMAKE, {"cmake.define.level": "3"}), (MESON, {"setup-args": "-Dlevel=3"})],
)
def test_a_kept_folder_serves_each_variant_and_the_users_options_win(
    tmp_path, tools, monkeypatch, backend, config
):
    calls = tmp_path / "calls"
    write(tmp_path, {"cc": f'#!/bin/sh\necho "$@" >> {calls}\nexec gcc "$@"\n'})
    (tmp_path / "cc").chmod(0o755)
    folder = wrapped(tmp_path / "p", backend)
    config = {**config, "build-dir": "kept", "hwconfig.target": "portable"}
    build(folder, config, path=tools, gpu="none", CC=tmp_path / "cc")
    calls.write_text("")
    edit(folder / "api.c", "10 * LEVEL", "100 * LEVEL")
    built = build(folder, config, path=tools, gpu="none", CC=tmp_path / "cc")
    compiled = [line for line in calls.read_text().splitlines() if " -c " in line]
    assert [line.count("api.c ") > 0 for line in compiled if "-MD" in line] == [True, True]
    assert evaluate(built.site, "seen[2:4]", USE, prefix=on("Haswell")) == ["avx2", 301]
    assert evaluate(built.site, "seen[2:4]", USE, prefix=on("Nehalem")) == ["baseline", 300]


def test_a_cache_that_the_project_turns_on_tells_variants_apart(tmp_path, tools, monkeypatch):
    need("ccache")
    monkeypatch.delenv("CCACHE_DISABLE")
    monkeypatch.setenv("CCACHE_DIR", str(tmp_path / "cache"))
    folder = wrapped(tmp_path / "p", CMAKE)
    with (folder / "CMakeLists.txt").open("a") as file:
        file.write("set_property(GLOBAL PROPERTY RULE_LAUNCH_COMPILE ccache)\n")
    build(folder, path=tools, **PORTABLE)
    run("ccache", "--zero-stats")
    built = build(folder, path=tools, **PORTABLE)
    counts = dict(line.split("\t") for line in run("ccache", "--print-stats").stdout.splitlines())
    assert (counts["direct_cache_hit"], counts["cache_miss"]) == ("8", "0")
    assert evaluate(built.site, "seen", USE, prefix=on("Haswell")) == AS_AVX2


def test_a_module_that_is_not_listed_gets_a_loader_if_it_needs_one(tmp_path, tools):
    options = EXTENSIONS.replace('"demo._m"', "# ").replace(', variants = ["avx2", "baseline"]', "")
    built = build(wrapped(tmp_path / "p", CMAKE, options), path=tools, cpu="haswell", gpu="none")
    setup = "try:\n from demo._m import macros as r\nexcept ImportError as e: r = str(e)"
    assert evaluate(built.site, "r", setup, prefix=on("Haswell")) == "avx2 "
    assert "cannot be loaded on this machine" in evaluate(
        built.site, "r", setup, prefix=on("Nehalem")
    )


def test_gpu_sources_are_compiled_once_and_ship_once(tmp_path, tools, nvcc, cli):
    options = EXTENSIONS + 'with_cuda = "gpu.cuda"\n'
    kernel = """
        extern "C" int count(void);
        __global__ void fill(int *out) { *out = 1; }
        extern "C" int launch(int *out) { fill<<<1, 1>>>(out); return count(); }"""
    folder = wrapped(tmp_path / "p", CMAKE, options, {"k.cu": kernel})
    calls = tmp_path / "calls"
    write(tmp_path, {"note": f'#!/bin/sh\necho >> {calls}\nexec "$@"\n'})
    (tmp_path / "note").chmod(0o755)
    with (folder / "CMakeLists.txt").open("a") as file:
        file.write(f"""
            if(with_cuda)
              enable_language(CUDA)
              set(CMAKE_CUDA_COMPILER_LAUNCHER {tmp_path / "note"})
              add_library(gpu SHARED k.cu)
              target_link_libraries(gpu PRIVATE core)
              target_link_libraries(api PRIVATE -Wl,--no-as-needed gpu)
              install(TARGETS gpu DESTINATION demo)
            endif()""")
    built = build(folder, path=tools, target="portable", gpu="h100")
    assert calls.read_text() == "\n"
    files = cli("audit", built.wheel, "--json", "--cpu", "haswell", "--gpu", "h100").json["files"]
    assert [
        (each["file"].rpartition("/")[2], list(each["gpu"])) for each in files if each["gpu"]
    ] == [("libgpu.so", ["sm_90a"])]
    mapped = "sorted({l.split('/')[-1].strip() for l in open('/proc/self/maps') if 'core.so' in l})"
    assert evaluate(built.site, f"[seen, {mapped}]", USE, prefix=on("Haswell")) == [
        AS_AVX2,
        ["v01core.so.1"],
    ]

    edit(folder / "pyproject.toml", "with_cuda", "with_cude")
    edit(folder / "pyproject.toml", '"avx2", ', "")
    assert "holds no GPU code" in build(folder, path=tools, target="portable", gpu="h100").log


@pytest.mark.parametrize("backend", [CMAKE, MESON])
def test_a_cross_build_runs_on_arm(tmp_path, tools, backend):
    need("aarch64-linux-gnu-gcc", "qemu-aarch64")
    if sys.version_info[:2] != (3, 11):
        pytest.skip("the sysroot has Python 3.11")
    root = extra("sysroot")
    folder = wrapped(tmp_path / "p", backend, EXTENSIONS.replace('["avx2"', '["dotprod"'))
    built = build(folder, path=tools, cpu="aarch64", variants="all", gpu="none", sysroot=root)
    assert built.tag == "cp311-cp311-linux_aarch64"
    for cpu, variant in [("cortex-a53", "baseline"), ("max", "dotprod")]:
        prefix, python = ("qemu-aarch64", "-L", root, "-cpu", cpu), root / "usr/bin/python3.11"
        seen = evaluate(built.site, "seen", USE, prefix=prefix, python=python)
        assert seen == [variant, *AS_BASELINE[1:]]


def test_an_adaptive_wheel_is_for_any_machine_and_a_frozen_one_is_not(tmp_path, tools, gpus):
    options = '[tool.hwconfig.constants]\nHOPPER = "gpu.sm==9.*"'
    frozen = build(wrapped(tmp_path / "frozen", HATCH, options), path=tools)
    assert frozen.tag.endswith("none-linux_x86_64")
    assert (
        f"Tag: {frozen.tag.partition('.')[2]}"
        in (frozen.site / "demo-1.0.dist-info/WHEEL").read_text()
    )
    folder = wrapped(tmp_path / "adaptive", HATCH, f"adaptive = true\n{options}")
    built = build(folder, path=tools, target="portable")
    assert built.tag.endswith("none-any")
    gpus(H200)
    assert evaluate(built.site, "HOPPER", "from demo._hwconfig import HOPPER") is True


def test_an_sdist_carries_templates_and_hwconfig(tmp_path, tools):
    options = """
        bundle = true
        templates = { "t.j2" = "demo/t.py" }
        [tool.hatch.build.targets.sdist]
        include = ["src"]"""
    folder = wrapped(tmp_path / "p", HATCH, options, {"t.j2": "X = 1"})
    hook(folder, "build_sdist", str(tmp_path), path=tools)
    with tarfile.open(tmp_path / "demo-1.0.tar.gz") as sdist:
        names = sdist.getnames()
        run("tar", "-xf", sdist.name, "-C", tmp_path)
    assert len(names) == len(set(names))
    assert "demo-1.0/hwconfig.bundle/hwconfig/build_hooks/wrapped/steer.cmake" in names
    code = f"import {BACKEND} as b; print(b.__file__); b.build_wheel('out')"
    path = os.pathsep.join(map(str, ["hwconfig.bundle", *tools]))
    result = run(sys.executable, "-c", code, cwd=tmp_path / "demo-1.0", env={"PYTHONPATH": path})
    assert "hwconfig.bundle" in result.stdout
    assert "demo/t.py" in Built(next((tmp_path / "demo-1.0/out").glob("*.whl"))).names


@pytest.mark.parametrize(
    ("backend", "options", "message"),
    [
        ("absent.build", "", "cannot load the back end absent.build (from tool.hwconfig.backend)"),
        ("maturin", EXTENSIONS.partition("\n\n")[0], "cannot steer the compiler of maturin"),
        (HATCH, "defines = { A = true }", "hatchling.build takes no -D options"),
        (BACKEND, "", "it names hwconfig itself"),
        (CMAKE, 'defines = { A = "cpu.avx22" }', "bad rule in tool.hwconfig.defines.A"),
        (CMAKE, "defines = { A = [1, 2] }", "is not true, false, a number or a string"),
        (CMAKE, 'gpu = false\ndefines = { A = "gpu.cuda" }', "rules involve the GPU"),
        (CMAKE, EXTENSIONS.replace("libextra", "libextras"), "Did you mean demo.libextra?"),
        (HATCH, 'package = "other"', "has no package other; it has demo"),
    ],
)
def test_a_build_that_cannot_work_says_why(tmp_path, tools, backend, options, message):
    folder = wrapped(tmp_path / "p", backend, options)
    assert message in failed_build(folder, path=tools, cpu="haswell")


@pytest.mark.parametrize(
    ("old", "new", "pair"),
    [
        ('"library", variants = ["avx2", "baseline"]', '"library"', "demo.libapi"),
        ('"demo._m"', "# ", "demo._m and demo.libapi"),
    ],
)
def test_binaries_of_one_group_need_the_same_variants(tmp_path, tools, old, new, pair):
    options = EXTENSIONS.replace(old, new, 1)
    message = failed_build(wrapped(tmp_path / "p", CMAKE, options), path=tools, **PORTABLE)
    assert f"{pair} load the same library (demo/libcore.so.1)" in message


@pytest.mark.parametrize("listed", ["", 'extensions = { "demo._m" = {} }'])
def test_nvcc_with_no_gpu_in_view_stops_the_build(tmp_path, tools, listed):
    options = f'{listed}\nconstants = {{ CUDA = "gpu.cuda" }}\ndefines = {{ with_cuda = "CUDA" }}'
    fake_nvcc(tmp_path / "cuda", "13.0", [90])
    folder = wrapped(tmp_path / "p", CMAKE, options)
    message = failed_build(folder, path=tools, CUDA_HOME=tmp_path / "cuda")
    assert "the project has GPU sources and nvcc is installed, but" in message


def test_a_torch_in_the_build_must_be_the_one_that_is_installed(tmp_path, tools, site):
    for place, version in [(site, "2.12.0"), (tmp_path / "isolated", "2.13.0")]:
        fake_package(place, "torch", version)
        write(place, {"torch/version.py": f"__version__ = {version!r}\ncuda = None"})
    folder = wrapped(tmp_path / "p", CMAKE, 'extensions = { "demo._m" = { torch = true } }')
    message = failed_build(folder, path=[*tools, tmp_path / "isolated"], python=site)
    assert "the build has torch 2.13.0, but the environment being installed into has" in message


def test_an_unusual_cmake_project(tmp_path, tools):
    """Make, a launcher with options, a wheel marked as pure, and libraries only under versions."""
    options = ONE_VARIANT.replace('extra" = {', 'extra" = { when = "cpu.aarch64",')
    folder = wrapped(
        tmp_path / "\xe9 'p", CMAKE, f"{options}[tool.scikit-build]\nwheel.platlib = false"
    )
    launcher = "set(CMAKE_C_COMPILER_LAUNCHER ${CMAKE_COMMAND} -E env A=b)"
    edit(folder / "CMakeLists.txt", "foreach(name", f"{launcher}\nforeach(name")
    edit(folder / "CMakeLists.txt", "DESTINATION demo", "LIBRARY DESTINATION demo NAMELINK_SKIP")
    edit(folder / "CMakeLists.txt", "target_link_libraries(extra PRIVATE api)", "")
    config = {"build-dir": ["first", "last"]}
    built = build(folder, config, path=tools, CMAKE_GENERATOR="Unix Makefiles", **PORTABLE)
    assert built.tag == "py3-none-linux_x86_64"
    libraries = sorted(name for name in built.names if name.startswith("demo/lib"))
    assert libraries == ["demo/libapi.baseline.so.1", "demo/libcore.so.1"]
    assert (folder / "last").exists()


def test_meson_builds_in_a_folder_with_an_odd_name(tmp_path, tools):
    built = build(wrapped(tmp_path / "\xe9 'p", MESON, ONE_VARIANT), path=tools, **PORTABLE)
    assert evaluate(built.site, "seen", USE) == AS_BASELINE


def test_a_kept_folder_follows_self_dispatch(tmp_path, tools):
    folder = wrapped(tmp_path / "p", CMAKE, ONE_VARIANT)
    edit(folder / "CMakeLists.txt", "-march=native", "-msse3")
    build(folder, path=tools, build_dir=tmp_path / "kept", **PORTABLE)
    edit(folder / "pyproject.toml", '_m" = {', '_m" = { self_dispatch = true,')
    assert (
        "_m.c keeps -msse3"
        in build(folder, path=tools, build_dir=tmp_path / "kept", **PORTABLE).log
    )


def test_a_project_may_have_only_gpu_sources(tmp_path, tools, nvcc):
    options = 'extensions = { "demo.libk" = { kind = "library" } }\ndefines = { A = "gpu.cuda" }'
    cmake = """
        cmake_minimum_required(VERSION 3.19)
        project(demo CUDA)
        add_library(k SHARED k.cu)
        install(TARGETS k DESTINATION demo)"""
    files = {"CMakeLists.txt": cmake, "k.cu": "__global__ void fill(int *out) { *out = 1; }"}
    folder = wrapped(tmp_path / "p", CMAKE, options, files)
    assert "demo/libk.baseline.so" in build(folder, path=tools, target="portable", gpu="h100").names


def test_flags_that_cannot_reach_the_compiler_stop_the_build(tmp_path, tools):
    folder = wrapped(tmp_path / "p", CMAKE, files={"_m.c": "int m;"})
    edit(
        folder / "CMakeLists.txt", "project(", "unset(CMAKE_PROJECT_INCLUDE_BEFORE CACHE)\nproject("
    )
    message = failed_build(folder, path=tools, **PORTABLE)
    assert "cannot give the flags of the baseline variant to the compiler: _m.c" in message


def test_a_failing_back_end_shows_its_own_output_and_leaves_no_wheel(tmp_path, tools):
    folder = wrapped(
        tmp_path / "p", CMAKE, files={"extra.c": "#ifdef __AVX2__\n#error no luck\n#endif"}
    )
    env = {"HWCONFIG_TARGET": "portable"}
    result = hook(folder, "build_wheel", str(tmp_path / "out"), env=env, status=2, path=tools)
    assert "no luck" in result.stdout + result.stderr
    assert f"{CMAKE} failed in build_wheel, for the avx2 variant." in result.stderr
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("backend", [CMAKE, MESON, HATCH])
def test_init_adopts_a_project(tmp_path, cli, backend):
    folder = wrapped(tmp_path / "p", backend, "")
    text = (folder / "pyproject.toml").read_text().partition("[tool.hwconfig]")[0]
    (folder / "pyproject.toml").write_text(
        text.replace(BACKEND, backend).replace('"hwconfig", ', "")
    )
    cli("init", folder)
    text = (folder / "pyproject.toml").read_text()
    assert f'build-backend = "{BACKEND}"' in text
    assert f'backend = "{backend}"' in text.partition("[tool.hwconfig]")[2]
    assert ("hwconfig[audit]" in text) is (backend != HATCH)
    assert (folder / "src/demo/_hwconfig.pyi").exists()
    assert not (folder / ".gitignore").exists()


def test_a_fallback_on_pure_python_is_named_as_the_cause(tmp_path, tools):
    message = failed_build(wrapped(tmp_path / "p", CMAKE), {"wheel.cmake": "false"}, path=tools)
    assert f"{CMAKE} made a pure Python wheel" in message
