"""hwconfig and the packages that it builds, in a real Windows Python under Wine."""

import json
import os
import shutil
import struct
import zipfile

import pytest
import wine
from binaries import cuda, install
from support import (
    BACKEND,
    DATA,
    H200,
    MODULE,
    RTX5090,
    Built,
    build,
    constants_in,
    example,
    extra,
    need,
    project,
    run,
    write,
)
from wine import calling, dll, install_dlls, offering

from hwconfig.data.cpu import cpu_arch
from hwconfig.probe.hardware.cpu import probe_cpu
from hwconfig.target.cflags import msvc_flags

X86 = cpu_arch("x86_64")

ADAPTIVE = """
    adaptive = true
    constants.WIDE = "cpu.avx2"
    constants.RANDOM = "cpu.rdrand"
    constants.TMA = "gpu.tma"
    dispatch.op = [{ use = "demo.ops:hopper", when = "gpu.wgmma" }, { use = "demo.ops:plain" }]
"""
OPS = {"demo/ops.py": "def hopper(): ...\ndef plain(): ..."}
OBSERVE = wine.printing(
    "{**constants, 'op': _hwdispatch.op.__name__}",
    """
    from demo import _hwconfig, _hwdispatch
    constants = {k: v for k, v in vars(_hwconfig).items() if k.isupper() and k[0] != "_"}
    assert "hwconfig" not in sys.modules
    """,
)


@pytest.fixture(scope="module")
def index(own_wheel, windows):
    """Variables under which pip finds hwconfig and its dependencies, and nothing else."""
    links = [windows.path(folder) for folder in (extra("windows-wheels"), own_wheel.parent)]
    return {
        "PIP_NO_INDEX": 1,
        "PIP_FIND_LINKS": " ".join(links),
        "PIP_NO_COMPILE": 0,  # pip reads this as "compile = false"
        "PIP_DISABLE_PIP_VERSION_CHECK": 1,
    }


@pytest.fixture(scope="module")
def windows(tmp_path_factory):
    with wine.booted(tmp_path_factory.mktemp("wine")) as machine:
        yield machine


@pytest.fixture(scope="module")
def hwconfig(windows, index):
    """Runs a command of the hwconfig that pip has installed."""
    with zipfile.ZipFile(next(extra("windows-wheels").glob("pip-*.whl"))) as pip:
        pip.extractall(windows.site)
    windows.python("-m", "pip", "install", "hwconfig", env=index)
    return lambda *arguments, **options: windows.python("-m", "hwconfig", *arguments, **options)


@pytest.fixture
def folder(windows, tmp_path):
    """A folder on C: for one test, with a space in its name."""
    path = windows.drive / "My Files" / tmp_path.name
    path.mkdir(parents=True)
    return path


@pytest.fixture(scope="module")
def nvcuda(tmp_path_factory):
    need(wine.MINGW)
    path = tmp_path_factory.mktemp("driver") / "nvcuda.dll"
    run(wine.MINGW, "-shared", "-static", DATA / "libcuda.c", "-o", path)
    return path


@pytest.fixture
def h200(windows, nvcuda):
    """Installs the stand-in driver, and gives the variables that plug a GPU in."""
    installed = shutil.copy(nvcuda, windows.drive / "windows/system32")
    yield {"FAKE_CUDA_DEVICES": H200}
    os.remove(installed)


@pytest.fixture(scope="module")
def adaptive_wheel(tmp_path_factory):
    return build(project(tmp_path_factory.mktemp("any") / "p", ADAPTIVE, OPS), target="portable")


@pytest.fixture
def adaptive(adaptive_wheel, folder):
    """The variables under which Windows imports a wheel that was built on Linux."""
    assert adaptive_wheel.tag == "py3-none-any"
    return {
        "PYTHONPATH": adaptive_wheel.site,
        "PYTHONWARNINGS": "error",
        "HWCONFIG_CACHE_DIR": folder / "cache",
        "HWCONFIG_DEBUG": 1,
    }


@pytest.fixture(scope="module")
def kernels_features():
    """What Linux says of this CPU, as far as both systems can tell."""
    return probe_cpu("Linux", "x86_64", {}).features & X86.known - X86.unlisted


def cache_answered(result):
    return any("cache" in line and "answered" in line for line in result.stderr.splitlines())


def test_cpuid_agrees_with_the_kernel(hwconfig, kernels_features):
    features = set(json.loads(hwconfig("probe").stdout)["cpu"]["features"])
    # Linux hides some of the others to work round a chip's errata.
    assert features >= kernels_features
    assert X86.usable(features - X86.unlisted) == X86.usable(kernels_features)


def test_an_example_installs_and_freeze_keeps_msvcs_flags(windows, hwconfig, index, folder, facts):
    source = example("minimal", folder / "minimal")
    # Under Wine, making a build environment takes as long as a third of these tests.
    windows.python("-m", "pip", "install", "--no-build-isolation", source, env=index)
    assert windows.python("-m", "minimal").stdout.startswith(f"x86_64 ({facts()['CPU_VARIANT']}),")
    assert constants_in(windows.site / "minimal")["HAS_NUMPY"] is None  # pip may be about to add it
    hwconfig("freeze", "minimal", "--cpu", "haswell", "--gpu", "none")
    assert constants_in(windows.site / "minimal")["CFLAGS"] == ("/arch:AVX2",)


def test_a_wheel_from_linux_adapts_with_no_driver(windows, adaptive, kernels_features, facts):
    first, second = (windows.python("-c", OBSERVE, env=adaptive) for _ in range(2))
    seen = wine.last_value(first)
    assert (seen["HAS_GPU"], seen["TMA"], seen["op"]) == (False, False, "plain")
    assert seen["WIDE"] is ("avx2" in kernels_features)
    assert seen["RANDOM"] is ("rdrand" in kernels_features)
    assert seen["CPU_VARIANT"] == facts()["CPU_VARIANT"]
    assert seen["CFLAGS"] == msvc_flags(X86, kernels_features, exact=True)[0].split()
    assert (cache_answered(first), cache_answered(second)) == (False, True)
    assert wine.last_value(second) == seen


def test_a_wheel_from_linux_adapts_to_a_gpu_as_freeze_would(
    windows, hwconfig, adaptive, h200, folder
):
    site = shutil.copytree(adaptive["PYTHONPATH"], folder / "site")
    env = {**adaptive, **h200, "PYTHONPATH": site}
    first, second = (windows.python("-c", OBSERVE, env=env) for _ in range(2))
    seen = wine.last_value(first)
    assert (seen["GPU_ARCHS"], seen["TMA"], seen["op"]) == (["sm_90"], True, "hopper")
    assert (cache_answered(first), cache_answered(second)) == (False, True)
    assert wine.last_value(second) == seen

    hwconfig("freeze", "demo", env=env)
    frozen = wine.last_value(windows.python("-c", OBSERVE, env={"PYTHONPATH": site}))
    for name in frozen.keys() - {"CPU_NAME", "WHY", "SOURCES", "NOTES", "FINGERPRINT"}:
        assert frozen[name] == seen[name], name


def test_of_several_first_imports_at_once_only_one_asks(windows, adaptive, h200):
    ranks = [windows.start("-c", OBSERVE, env={**adaptive, **h200}) for _ in range(4)]
    results = list(map(wine.finish, ranks))
    assert [wine.last_value(each)["op"] for each in results] == ["hopper"] * 4
    assert sorted(map(cache_answered, results)) == [False, True, True, True]


def test_a_locked_folder_has_one_process_at_a_time_even_if_that_dies(windows, hwconfig, folder):
    code = """
        import os, pathlib, sys, time
        from hwconfig.locks import locked
        log = pathlib.Path(sys.argv[1], "log")
        with locked(log.parent):
            before = log.read_text()
            time.sleep(0.5)
            log.write_text(before + "x")
            os._exit(0)
    """
    write(folder, {"log": "", "work.py": code})
    for process in [windows.start(folder / "work.py", folder) for _ in range(3)]:
        wine.finish(process)
    assert (folder / "log").read_text() == "xxx"


@pytest.fixture(scope="module")
def triton_wheel(tmp_path_factory):
    options = """
        adaptive = true
        requires = "TRITON_USABLE"
    """
    return build(project(tmp_path_factory.mktemp("triton") / "p", options), target="portable")


@pytest.fixture
def with_triton(windows, triton_wheel, h200, folder):
    path = ";".join(map(windows.path, [triton_wheel.site, extra("triton-windows")]))
    return {**h200, "PYTHONPATH": path, "HWCONFIG_CACHE_DIR": folder}


def test_check_passes_with_triton_windows(windows, hwconfig, with_triton):
    assert "fits" in hwconfig("check", "demo", env=with_triton).stdout
    setup = """
        import os
        from demo import _hwconfig, _hwruntime
        healthy = _hwruntime.check()
        os.environ["TRITON_CACHE_DIR"] = "Q:/triton"
    """
    expression = "_hwconfig.TRITON_USABLE, healthy, _hwruntime.check()"
    on_a_missing_drive = (
        "Triton cannot work here: Q:\\triton cannot be written, since there is no Q:\\.\n"
        "  set TRITON_CACHE_DIR to a folder that can be written and run from"
    )
    assert windows.evaluate(expression, setup, env=with_triton) == [True, [], [on_a_missing_drive]]


def test_triton_windows_ptxas_is_held_against_the_driver(windows, with_triton):
    setup = "from demo import _hwconfig as hw"
    env = {**with_triton, "FAKE_CUDA_VERSION": 11080}
    usable, why = windows.evaluate("hw.TRITON_USABLE, hw.WHY['TRITON_USABLE']", setup, env=env)
    assert usable is False
    assert "12.9" in why
    assert "11.8" in why


def test_tritons_needs_are_read_as_triton_windows_has_them(windows, hwconfig, with_triton, folder):
    write(folder, {"cl.exe": ""})
    setup = """
        import os
        from hwconfig.runtime.fit import triton_cache, triton_files
        python = triton_cache.describe_python()
        def faults(python=python, **environ):
            return [found for found, _ in triton_cache.triton_faults(environ, "3.8.0", [], python)]
        without_tcc = {**python, "triton_folder": "C:/"}
        stated = {"TRITON_PTXAS.EXE_PATH": sys.executable}
        seen = {
            "Git Bash's home": faults(HOME="Q:/", USERPROFILE="C:/"),
            "CC": faults(CC=os.environ["TOOLS"] + "/cl.exe"),
            "cl alone": faults(without_tcc, PATH=os.environ["TOOLS"]),
            "no compiler": faults(without_tcc),
            "ptxas": triton_files.find_ptxas(python["triton_folder"], "ptxas", stated),
        }
    """
    assert windows.evaluate("seen", setup, env={**with_triton, "TOOLS": folder}) == {
        "Git Bash's home": [],
        "CC": [],
        "cl alone": [],
        "no compiler": [
            "Triton needs a C compiler; it has no tcc.exe, and no cl, gcc or clang is on PATH"
        ],
        "ptxas": "C:\\Python\\python.exe",
    }


def test_commands_in_variables_are_split_as_windows_does(windows, hwconfig):
    expected = {
        r"C:\Program Files\Common Files": [r"C:\Program Files\Common Files"],
        r'"C:\CUDA 13\nvcc.exe" -I\\host\it': [r"C:\CUDA 13\nvcc.exe", r"-I\\host\it"],
        r'C:\o#\Neil\'s -DA=\"b\" "C:\d e\\"': [r"C:\o#\Neil\'s", '-DA="b"', "C:\\d e\\"],
    }
    setup = "from hwconfig.probe.compilers.cc import command_in"
    expression = f"{{text: command_in('V', {{'V': text}}) for text in {list(expected)}}}"
    assert windows.evaluate(expression, setup) == expected


def test_cudahostcxx_names_the_cl_that_nvcc_gets(windows, hwconfig, folder):
    setup = "import os\nfrom hwconfig.probe.compilers.gpu_compilers import _host_compiler"
    expression = "_host_compiler('x86_64', 'x86_64', os.environ).command"
    command = windows.evaluate(expression, setup, env={"CUDAHOSTCXX": folder})
    assert command == [windows.path(folder / "cl.exe")]


def test_a_cuda_extension_is_built_with_msvcs_settings_and_finds_its_dlls(
    windows, hwconfig, folder, kernels_features
):
    files = {
        "kernel.cu": "int cublas(void);\nint kernel(void) { return cublas(); }",
        "cublas.c": "int cublas(void) { return 1; }",
        "_k.c": MODULE.replace("NAME", "_k"),
    }
    extensions = {"_k": {"sources": ["_k.c", "kernel.cu"], "libraries": ["cublas"]}}
    options = 'extensions."demo._k".variants = ["avx2", "baseline"]'
    source = project(folder / "p", options, files, extensions=extensions)
    with wine.Compilers(windows) as tools:
        (tools.cuda / "bin/x64").mkdir()
        library = f"-Wl,--out-implib,{tools.cuda}/lib/x64/cublas.lib"
        dll = tools.cuda / "bin/x64/cublas64_13.dll"
        run(wine.MINGW, "-shared", source / "cublas.c", "-o", dll, library)
        shutil.copy(tools.msvc / "cl.exe", tools.msvc / "c++.exe")  # as MinGW would be on PATH
        env = {
            "DISTUTILS_USE_SDK": 1,
            "WINEPATH": tools.msvc,
            "CUDACXX": tools.cuda / "bin/nvcc.exe",
            "CL": r'/arch:AVX512 "/IC:\My Files"',
            "HWCONFIG_GPU": "9.0",
            "HWCONFIG_CPU": "x86-64",
            "HWCONFIG_VARIANTS": "all",
        }
        code = f"import os, sys, {BACKEND} as b; os.chdir(sys.argv[1]); b.build_wheel(sys.argv[2])"
        windows.python("-c", code, source, folder, env=env)
    assert Built(next(folder.glob("*.whl"))).tag == "cp311-cp311-win_amd64"

    assert not tools.commands("c++")
    assert tools.cl_variables == {r'"/IC:\My Files"'}
    compiles = [" ".join(words) for words in tools.commands("nvcc") if "-c" in words]
    assert sorted("-Xcompiler /arch:AVX2" in each for each in compiles) == [False, True]
    for command in compiles:
        assert command.startswith(r"-ccbin C:\Program Files\MSVC\cl.exe -Xcompiler /MD ")
        assert "-fPIC" not in command

    site = {"PYTHONPATH": folder / "site"}
    found = windows.evaluate(
        "_k.variant, _k.macros", "from demo import _k", env={**site, "CUDA_PATH": tools.cuda}
    )
    assert found == (["avx2", "avx2 "] if "avx2" in kernels_features else ["baseline", ""])
    failure = windows.python("-c", "import demo._k", env=site, status=1)
    assert "A DLL may be missing. Set CUDA_PATH for CUDA's" in failure.stderr

    (folder / "site/nvidia/cu13/bin/x86_64").mkdir(parents=True)  # as NVIDIA's pip packages have it
    shutil.copy(dll, folder / "site/nvidia/cu13/bin/x86_64")
    assert windows.evaluate("_k.variant", "from demo import _k", env=site) == found[0]


def cubin(sm):
    """Only the header of one, which names its arch."""
    fields = struct.pack("<HHI24xI12x", 2, 190, 124, sm)
    return b"\x7fELF\x02\x01\x01\x33\x07".ljust(16, b"\0") + fields


def install_cpu_torch(site):
    dlls = {
        "torch/lib/c10.dll": [offering("c10_new")],
        "torch/lib/torch_cpu.dll": [calling("c10_new"), site / "torch/lib/c10.dll"],
        "torch/_C.cp311-win_amd64.pyd": [
            calling("calls_c10_new"),
            site / "torch/lib/torch_cpu.dll",
        ],
    }
    version = "__version__ = '2.11.0+cpu'\ncuda: Optional[str] = None\n"
    install_dlls(site, "torch", dlls, {"torch/version.py": version})


@pytest.mark.usefixtures("h200")
def test_doctor_tells_a_cpu_torch_that_the_gpu_is_unused(hwconfig, folder):
    install_cpu_torch(folder)
    env = {"PYTHONPATH": folder, "FAKE_CUDA_DEVICES": RTX5090}
    lines = [" ".join(line.split()) for line in hwconfig("doctor", env=env).stdout.splitlines()]
    unused = "torch 2.11.0+cpu is built for CPU, and cannot use an NVIDIA GPU"
    assert "GPU NVIDIA GeForce RTX 5090, sm_120 (probed)" in lines
    assert f"runs torch 2.11.0+cpu {unused}" in lines
    assert "Cure for torch: Install a torch that is built for CUDA." in lines
    assert lines[-1].startswith("Nothing fails.")  # MarkupSafe's real extension is there too


def test_doctor_fails_only_what_windows_cannot_load(windows, hwconfig, h200, folder):
    site, elsewhere = folder / "site", folder / "elsewhere"
    install_cpu_torch(site)

    def needing(name, symbol="f", source="", place=elsewhere):
        return [calling(symbol) + source, dll(place / name, offering(symbol))]

    vendored = f"zlib-{'0a' * 16}.dll"
    packages = {
        "case": {"case.libs/HELPER.DLL": [], "case/_C.pyd": needing("Helper.dll")},
        "system": {"system/_C.pyd": [calling("GetVersion"), "-lkernel32"]},
        "toolkit": {"toolkit/_C.pyd": needing("cublas64_13.dll", place=folder / "CUDA/bin/x64")},
        "plugin": {"plugin/_C.pyd": ["char big[9999] = {1};"], "plugin/db.dll": needing("pq.dll")},
        "pythons": {"pythons/_C.cp311-win_amd64.pyd": [], "pythons/_C.cp39-win_amd64.pyd": []},
        "builds": {
            "builds/k_cuda118.dll": needing("cublas64_11.dll", source=cuda("sm_90")),
            "builds/k_cuda130.dll": needing("nvcuda.dll", source=cuda("sm_80", "compute_80")),
        },
        "hidden": {"hidden/_C.pyd": needing("private.dll")},
        "ampere": {"ampere/_C.pyd": [cuda("sm_80")]},
        "older": {"older/_C.pyd": needing("python310.dll")},
        "pruned": {"pruned/_C.pyd": needing(vendored)},
        "for_cuda": {"for_cuda/_C.pyd": needing("torch_cuda.dll")},
        "stale": {"stale/_C.pyd": needing("c10.dll", "c10_old")},
    }
    for name, dlls in packages.items():
        install_dlls(site, name, dlls)
    install(site, "cubins", {"cubins/k.cubin": ""})
    (site / "cubins/k.cubin").write_bytes(cubin(90))

    env = {**h200, "PYTHONPATH": site, "CUDA_PATH": folder / "CUDA"}
    ignored = "torch,minimal"  # another test installs the example in this Python
    result = json.loads(hwconfig("doctor", "--json", "--ignore", ignored, env=env, status=1).stdout)
    torch = "torch 2.11.0+cpu"
    rows = {}
    for row in result["packages"]:
        rows[row["name"]] = (row["verdict"], row["reason"].split(".pyd: ")[-1])
    assert rows == {
        "builds": ("runs", "it has PTX, which the driver compiles for sm_90 at first use"),
        "cubins": ("runs", "it has code for sm_90"),
        "hidden": ("unknown", "it needs private.dll, which cannot be found in the usual folders"),
        "ampere": ("fails", "it holds sm_80, and none of that runs on sm_90"),
        "older": ("fails", "it is not built for Python 3.11"),
        "pruned": ("fails", f"it needs {vendored}, which cannot be found"),
        "for-cuda": ("fails", f"it was built for a CUDA torch: {torch} lacks torch_cuda.dll"),
        "stale": ("fails", f"it was built for another torch: {torch} lacks c10_old"),
    }

    setup = f"""
        import ctypes, os
        os.chdir({windows.path(site)!r})
        for added in ("case.libs", "torch/lib", "../CUDA/bin/x64"):
            os.add_dll_directory(os.path.abspath(added))
        def loads(name):
            try:
                return bool(ctypes.CDLL(os.path.abspath(name + "/_C.pyd")))
            except OSError:
                return False
    """
    # Wine binds a missing symbol to a stub, so it would load `stale`.
    names = ["case", "system", "toolkit", "plugin", "hidden", "older", "pruned", "for_cuda"]
    assert windows.evaluate(f"list(filter(loads, {names}))", setup) == names[:4]
