"""What each release did, as data that test_released.py compares the current code with.

To add a release to tests/data/released, run this on x86-64 Linux with gcc:

    python tests/released.py NAME CHECKOUT

That writes the folder NAME, with the result of every case in released_cases.py and with the
profiles, records and wheels that the release made. To correct one wrong result, edit its line in
expected.json. Only public entry points are called, so the same code observes every release.

A recorded value must be contained in the current one: a dict may gain keys, {"includes": "a b"}
may gain words, "<text>" stands for any text that is not empty, and "<any>" for anything.
"""

import base64
import contextlib
import hashlib
import io
import json
import os
import re
import shlex
import shutil
import sys
import sysconfig
import tarfile
import tempfile
import zipfile
from pathlib import Path
from unittest import mock

import binaries
import pytest
import released_cases as cases
import tomli
from packaging import tags
from packaging.utils import parse_wheel_filename
from support import A100, DATA, H200, fake_nvcc, fake_package, hook, run, script, write

RELEASED = DATA / "released"

# Under these keys the words may change, and so may a hash.
_PROSE = {"because", "cure", "found", "frozen", "subject", "meaning", "source", "settled by"}
_PROSE |= {"why", "reason", "code_source", "notes", "unchecked", "unexamined", "NOTES"}
_PROSE |= {"FINGERPRINT", "fingerprint", "TRITON_CACHE_KEY", "HWCONFIG_FINGERPRINT"}
_PROSE |= {"HWCONFIG_TRITON_CACHE_KEY", "fault", "unreadable", "ignored_lists"}
# These depend on the real CPU in a case that looks at this machine.
_OF_THIS_CPU = ("CPU_NAME", "CPU_FEATURES", "CPU_VARIANT", "CPU_VARIANTS", "CFLAGS")

_PLUGGED = {"h200": H200, "a100": A100, "t4": "Tesla T4|7|5|40|65536|4194304", "none": ""}

_FUNCTIONS = "def fast(): pass\ndef tiled(): pass\ndef plain(): pass\n"
_TRITON = {
    "triton/backends/nvidia/compiler.py": "",
    "triton/backends/amd/compiler.py": "",
    "triton/tools/tensor_descriptor.py": "class TensorDescriptor: pass\n",
    "triton/language/__init__.py": "def make_tensor_descriptor(): pass\ndef constexpr(x): pass\n",
    "triton/language/extra/cuda/libdevice.py": "def tanh(): pass\ndef rsqrt(): pass\n",
    "triton/language/extra/hip/libdevice.py": "def tanh(): pass\n",
}
_CPUINFO = {
    "a100": "flags\t: fpu cx16 lahf_lm popcnt sse sse2 pni ssse3 sse4_1 sse4_2 xsave avx avx2 fma f16c",
    "mi300": "flags\t: fpu sse sse2 pni ssse3 sse4_1 sse4_2 popcnt",
    "arm": "CPU implementer\t: 0x41\nFeatures\t: fp asimd fphp asimdhp asimdrdm asimddp atomics crc32",
}
_KFD_NODE = "simd_count 1216\nsimd_per_cu 4\ngfx_target_version 90402\nlds_size_in_kb 64\n"

# A gcc 13.2 for x86-64 that accepts every flag.
_COMPILER = """
    case "$*" in
      *-dM*) printf '#define __GNUC__ 13\\n#define __GNUC_MINOR__ 2\\n';;
      *-dumpmachine*) echo x86_64-linux-gnu;;
    esac
"""

_PTXAS = """echo "release 12.8, for 'sm_75', 'sm_80', 'sm_86', 'sm_90' and 'sm_100'" """
_TORCH_ARCHS = "-gencode;arch=compute_80,code=sm_80;-gencode;arch=compute_90,code=sm_90"

# The next three run with the package on their path, and without hwconfig.
_LOAD = """
import importlib, json, os, sys, warnings
sys.path[:0] = sys.argv[1:]
warnings.simplefilter("error")
import demo

def load(name):
    if os.path.exists(os.path.join(demo.__path__[0], name + ".py")):
        return importlib.import_module("demo." + name)
"""
_INSPECT = """
def literals(module):
    return {name: value for name, value in vars(module).items() if name.isupper() and name[0] != "_"}

def bound(ops, op):
    function = getattr(ops, op)
    if isinstance(function, type(sys)):
        return function.__name__
    try:
        function()
    except NotImplementedError:
        return None
    return function.__module__ + ":" + function.__name__

found = {"constants": literals(load("_hwconfig")), "ops": {}, "names": {}}
if load("_hwdispatch"):
    dispatch = load("_hwdispatch")
    for op in found["constants"]["DISPATCH"]:
        found["ops"][op] = bound(dispatch, op)
        for arch in found["constants"]["BY_ARCH"]:
            found["ops"][op + " on " + arch] = bound(dispatch.for_arch(arch), op)
for name in ("_hwdispatch", "_hwruntime", "_hwmath"):
    if name == "_hwmath" and not os.path.isdir(os.path.join(sys.argv[-1], "triton")):
        continue
    if load(name):
        found["names"][name] = [each for each in load(name).__all__ if hasattr(load(name), each)]
if "_hwmath" in found["names"]:
    found["math"] = {}
    for name in ("tanh", "rsqrt", "silu"):
        module = getattr(load("_hwmath"), name).__module__
        found["math"][name] = module if module.startswith("triton") else "fallback"
if load("tuned"):
    found["template"] = literals(load("tuned"))
if hasattr(load("_cpu"), "compiled_as"):
    found["loaded"] = [load("_cpu").compiled_as, load("_cpu").__hwconfig_variant__]
print(json.dumps(found, default=sorted))
"""
_CALL = """
import ctypes
runtime = load("_hwruntime")
found = {"device_count": runtime.device_count()}
if found["device_count"]:
    runtime.ensure_current_context(device=0)
    found["device_info"] = dict(runtime.device_info(0))
    found["constants_for"] = runtime.constants_for(0).BLOCK
    found["for_device"] = [load("_hwdispatch").for_device(d).attend.__name__ for d in (0, "cpu")]
if load("_either"):
    library = ctypes.CDLL(runtime.library_path("demo.libk"))
    library.compiled_as.restype = ctypes.c_char_p
    found["library_path"] = library.compiled_as().decode()
    found["gpu_sources"] = load("_either").gpu_sources
    found["self_dispatch"] = load("_chooses").__hwconfig_variant__
found["check"] = bool(runtime.check())
print(json.dumps(found))
"""


def prepare(folder, release):
    """Write the projects, packages, compilers and machines that the cases name.

    `release` is the release's folder of data, which the cases find as `folder / "release"`.
    """
    (folder / "release").symlink_to(release)
    shutil.copytree(RELEASED / "projects", folder, dirs_exist_ok=True)
    for profile in (*RELEASED.glob("profiles/*"), *release.glob("profiles/*")):
        shutil.copy(profile, folder)
    for project in (RELEASED / "projects").iterdir():
        write(folder / project.name, {"demo/__init__.py": "", "demo/ops.py": _FUNCTIONS})
    fake_package(folder / "bare", "unrelated")
    for site, torch in (("cuda", "cuda = '12.8'"), ("rocm", "hip = '6.4.1'")):
        jit = "def jit(function): return function\n"
        fake_package(folder / site, "triton", "3.5.0", text=jit)
        fake_package(folder / site, "torch", "2.9.0")
        write(folder / site, {**_TRITON, "torch/version.py": f"__version__ = '2.9.0'\n{torch}\n"})
    fake_package(folder / "cuda", "flashinfer", "0.6.1", "flashinfer-python", _FUNCTIONS)
    for machine, cpuinfo in _CPUINFO.items():
        write(folder / machine, {"proc/cpuinfo": f"processor\t: 0\n{cpuinfo}\n"})
    write(folder / "mi300", {"sys/class/kfd/kfd/topology/nodes/1/properties": _KFD_NODE})
    script(folder / "tools/bin/gcc", _COMPILER)
    script(folder / "tools/bin/hipcc", "echo 'HIP version: 6.4.1'")
    fake_nvcc(folder / "tools", "12.8", [75, 80, 86, 89, 90, 100, 120])
    source = 'void add(void) { __asm__("vpaddd %ymm0, %ymm1, %ymm2"); }'
    run("gcc", "-shared", "-nostdlib", "-xc", "-", "-o", folder / "avx2.so", stdin=source)
    run("gcc", "-shared", "-fPIC", DATA / "libcuda.c", "-o", folder / "tools/libcuda.so.1")
    _prepare_full(shutil.copytree(folder / "cuda", folder / "full"))
    return folder


def _prepare_full(site):
    """Give torch its archs and Triton a ptxas, and add packages that hold binaries."""
    header = f'#define NVCC_FLAGS_EXTRA "{_TORCH_ARCHS}"'
    write(site, {"torch/include/ATen/cuda/CUDAConfig.h": header})
    script(site / "triton/backends/nvidia/bin/ptxas", _PTXAS)
    gone = binaries.library(site.parent / "gone/libgone.so")
    for name, source in {
        "wide": binaries.cuda("sm_80", "sm_90", "compute_90"),
        "hopper": binaries.cuda("sm_90a"),
        "vector": binaries.AVX512,
        "unlinked": ("int plain;", f"-L{gone.parent}", "-Wl,--no-as-needed", "-lgone"),
        "damaged": "int plain;",
    }.items():
        files = {f"{name}/__init__.py": _FUNCTIONS, f"{name}/ops.abi3.so": source}
        binaries.install(site, name, files)
    os.truncate(site / "damaged/ops.abi3.so", 100)


@contextlib.contextmanager
def _isolated(folder, line):
    """Nothing of this machine is seen inside. Gives a case's arguments and its packages' folder."""
    arguments = shlex.split(line)
    variables = {"env": "cuda"}
    while arguments and re.match(r"\w+=", arguments[0]):
        name, value = arguments.pop(0).split("=")
        variables[name] = value
    site = folder / variables.pop("env")
    if site.exists():
        variables["HWCONFIG_PYTHON"] = str(site)
    if "plugged" in variables:
        variables["FAKE_CUDA_DEVICES"] = _PLUGGED[variables.pop("plugged")]
        variables["FAKE_CUDA_VERSION"] = "12080"
        inherited = os.environ.get("LD_LIBRARY_PATH", "")
        variables["LD_LIBRARY_PATH"] = f"{folder / 'tools'}:{inherited}".rstrip(":")
    variables["CC"] = variables["CXX"] = str(folder / "tools/bin/gcc")
    variables["CUDA_HOME"] = variables["ROCM_PATH"] = str(folder / "tools")
    variables["HOME"] = variables["PWD"] = str(folder)
    for name in ("PATH", "LD_LIBRARY_PATH"):
        if name in os.environ:
            variables.setdefault(name, os.environ[name])
    before = Path.cwd()
    os.chdir(folder)
    try:
        with mock.patch.dict(os.environ, variables, clear=True):
            yield arguments, site
    finally:
        os.chdir(before)


def _main(arguments):
    from hwconfig.cli import main

    printed = io.StringIO()
    with contextlib.redirect_stdout(printed), contextlib.redirect_stderr(io.StringIO()):
        try:
            status = main(arguments)
        except SystemExit as stop:  # --help
            status = stop.code
    return status, printed.getvalue()


def call(folder, line):
    """A command's exit status and what it printed."""
    with _isolated(folder, line) as (arguments, _):
        return _main(arguments)


def _includes(words):
    return {"includes": " ".join(sorted(set(words)))}


def without_prose(value, key=None):
    if key in _PROSE:
        return "<text>" if value else "<any>"
    if key in ("stops", "problems") and value:
        return "<text>"
    if key in ("WHY", "SOURCES"):
        return _includes(name for name, text in value.items() if text)
    if key == "findings":  # more may be found, but each kind that was found stays
        kinds = {}
        for finding in value:
            if "problem" in finding:
                kinds["problem" if finding["problem"] else "hint"] = without_prose(finding)
            else:
                kinds[finding["verdict"]] = without_prose(finding)
        return kinds
    if isinstance(value, dict):
        return {name: without_prose(item, name) for name, item in value.items()}
    if isinstance(value, list):
        return [without_prose(item) for item in value]
    return value


def _in_a_new_process(program, *path):
    command = [sys.executable, "-I", "-S", "-B", "-c", _LOAD + program, *path]
    printed = run(*command, env={"HWCONFIG_FORCE_VARIANT": "baseline"}).stdout
    return json.loads(printed.splitlines()[-1])  # the stand-in driver prints too


def inspect(*path):
    """Import the package `demo` in a new process, and say what it holds and binds."""
    found = _in_a_new_process(_INSPECT, *path)
    found["names"] = {module: _includes(names) for module, names in found["names"].items()}
    return without_prose(found)


def _public_files(paths):
    """What an adaptive package carries is private, and so is the code that loaders share."""
    return _includes(path for path in paths if not re.search("_hw(adaptive|cpu)", path))


def _exports(out, variants):
    """The values that a C compiler, CMake and a shell get from the generated files."""
    found = {}
    for variant in ("", *variants):
        command = ["gcc", "-dM", "-E", out / "hwconfig.h"]
        if variant:
            command.append(f"-DHWCONFIG_VARIANT_{variant.upper()}")
        macros = dict(re.findall(r"#define (HWCONFIG_\w+) (.+)", run(*command).stdout))
        if variant:
            # What a variant must not see matters as much as what it sees.
            names = sorted(name for name in macros if re.match("HWCONFIG_(CPU|VARIANT$)", name))
            found[f"hwconfig.h for {variant}"] = " ".join(f"{n}={macros[n]}" for n in names)
        else:
            found["hwconfig.h"] = dict(sorted(macros.items()))
    found["hwconfig.cmake"] = {}
    text = (out / "hwconfig.cmake").read_text()
    for arguments in re.findall(r"^set\((.*)\)$", text, re.MULTILINE):
        name, *values = shlex.split(arguments)
        found["hwconfig.cmake"][name] = ";".join(values)
    printed = run("env", "-i", "sh", "-c", ". ./hwconfig.env; env", cwd=out).stdout
    variables = dict(line.split("=", 1) for line in sorted(printed.splitlines()))
    found["hwconfig.env"] = {n: v for n, v in variables.items() if n not in ("PWD", "SHLVL", "_")}
    return without_prose(found)


def _rendered(folder, line):
    with _isolated(folder, line) as (arguments, site):
        out = Path(tempfile.mkdtemp(dir=folder)) / "demo"
        status, _ = _main(["render", *arguments, "--out", str(out)])
        if status:
            return {"status": status}
        found = {"status": status, "files": _public_files(os.listdir(out))}
        for module in ("__init__", "ops", "_cpu", "_torch", "_hopper", "_either"):
            write(out, {f"{module}.py": _FUNCTIONS})
        if "sgl_kernel==" in line:
            write(out.parent, {"sgl_kernel.py": _FUNCTIONS})
        found.update(inspect(out.parent, site))
        if line in cases.EXPORTED:
            found.update(_exports(out, found["constants"]["CPU_VARIANTS"]))
    return found


def _command(folder, line):
    status, printed = call(folder, line)
    if not printed.startswith(("{", "[")):
        return {"status": status}
    output = json.loads(printed)
    if line.startswith("targets"):
        for group in ("cpus", "variants", "gpu_archs"):
            output[group] = {name: _includes(items) for name, items in output[group].items()}
        for name, archs in output["gpu_lists"].items():
            output["gpu_lists"][name] = _includes(archs.split())
        products = output["gpu_products"]
        output["gpu_products"] = {"h200": products["h200"], "mi300x": products["mi300x"]}
        output["gpu_product_archs"] = _includes(f"{n}={p['arch']}" for n, p in products.items())
    if "explain _" in line:
        output["value"] = "<text>" if output["value"] else ""
    if "doctor" in line.split():
        output["packages"] = {row["name"]: row for row in output["packages"]}
        for group, keys in (("target", ("cpu", "gpu")), ("python", ("path", "version"))):
            for key in keys:
                output[group][key] = "<text>" if output[group][key] else "<any>"
    if "probe" in line.split():
        del output["cpu"]["name"]  # archspec's nearest model, which changes with its releases
    return {"status": status, "output": without_prose(output)}


def _named_cpu(folder, name):
    import hwconfig

    with _isolated(folder, "env=unset"):
        configuration = hwconfig.configure(cpu=name, gpu="none", python=folder / "bare")
    constants = configuration.constants
    found = {key: constants[key] for key in ("CPU_ARCH", "CPU_NAME", "CPU_VARIANT")}
    found["CPU_FEATURES"] = _includes(constants["CPU_FEATURES"])
    found["cflags"] = _includes(configuration.cflags())
    return found


def _options(folder, name):
    status, printed = call(folder, f"{name} --help")
    flags = re.findall(r"(?<![\w-])(--[a-z-]+|-[a-z])\b", printed)
    return {"status": status, "flags": _includes(flags)}


def install(folder, project, wheel=None):
    """Put what the release built, or `wheel`, among a copy of some packages. Gives their folder."""
    site = Path(tempfile.mkdtemp(dir=folder))
    packages = "full" if project in ("rules", "adaptive") else "cuda"
    shutil.copytree(folder / packages, site, dirs_exist_ok=True)
    wheel = wheel or _kept_wheel(folder, project)
    if wheel is None:
        _install_text(site, folder / "release/installed" / project)
    elif parse_wheel_filename(wheel.name)[3].isdisjoint(tags.sys_tags()):
        pytest.skip(f"{wheel.name} is for another Python")
    else:
        with zipfile.ZipFile(wheel) as archive:
            archive.extractall(site)
    return site


def _kept_wheel(folder, project):
    return next(folder.glob(f"release/wheels/{project}/*.whl"), None)


def _install_text(site, kept):
    """The first release's packages are kept as text, and their binaries are compiled here."""
    suffix = sysconfig.get_config_var("EXT_SUFFIX")
    for path in kept.glob("*/*.txt"):
        text = re.sub(r"\.cpython-\d+-x86_64-linux-gnu\.so", suffix, path.read_text())
        write(site, {str(path.relative_to(kept).with_suffix("")): text})
    listing, rows = site / "demo-1.0.dist-info/RECORD", []
    for row in listing.read_text().splitlines():
        name, digest, size = row.split(",")
        if name.endswith(".so"):
            _compile(site / name, kept)
        if digest:
            digest, size = digest_of(site / name), (site / name).stat().st_size
        rows.append(f"{name},{digest},{size}\n")
    listing.write_text("".join(rows))


def digest_of(path):
    """A file's hash, as RECORD spells it."""
    encoded = base64.urlsafe_b64encode(hashlib.sha256(path.read_bytes()).digest())
    return "sha256=" + encoded.decode().rstrip("=")


def _compile(binary, kept):
    module, variant = binary.name.split(".")[:2]
    source = kept / "_hwcpu.c" if module == "_hwcpu" else RELEASED / "projects/cpu/cpu.c"
    options = [f"-I{sysconfig.get_path('include')}", f'-DHWCONFIG_VARIANT="{variant}"']
    run("gcc", "-shared", "-fPIC", *options, source, "-o", binary)


def _step(folder, line, site):
    """Take one of the steps in released_cases.INSTALLED."""
    line = f"env={site.name} {line}"
    with _isolated(folder, line) as ((action, *options), _):
        if action == "call":
            return _in_a_new_process(_CALL, site)
        if action == "start-up":
            command = [sys.executable, "-S", "-B", site / "demo/_hwruntime.py", *options]
            result = run(*command, env={"PYTHONPATH": site}, status=None)
            return {"status": result.returncode, "crashed": "Traceback" in result.stderr}
        if action == "import":
            return inspect(site)
    return _command(folder, line)


def _on_any_cpu(value):
    if not isinstance(value, dict):
        return value
    return {k: "<any>" if k in _OF_THIS_CPU else _on_any_cpu(v) for k, v in value.items()}


def _installed(folder, project):
    site, found = install(folder, project), {}
    if wheel := _kept_wheel(folder, project):
        wheel = wheel.relative_to(folder)
    for number, line in enumerate(cases.INSTALLED[project][1], start=1):
        found[f"{number}. {line}"] = _step(folder, line.replace("WHEEL", str(wheel)), site)
    found["then import"] = _step(folder, "import", site)
    return _on_any_cpu(found) if project == "adaptive" else found


def _checkout():
    """The folder of the hwconfig that is being observed."""
    import hwconfig

    return Path(hwconfig.__file__).parent.parent


def _build(folder, project):
    """Build a wheel with pip. Debug information and Python's RPATH would name this machine."""
    out = Path(tempfile.mkdtemp(dir=folder))
    variables = {"PYTHONPATH": _checkout(), "CC": "gcc", "LDSHARED": "gcc -shared -s"}
    pip = [sys.executable, "-m", "pip", "--isolated", "--no-cache-dir", "wheel"]
    offline = ["--no-index", "--no-deps", "--no-build-isolation"]
    with _isolated(folder, cases.INSTALLED[project][0]):
        source = shutil.copytree(project, out / "source")
        run(*pip, *offline, source, "-w", out, env=variables)
    return next(out.glob("*.whl"))


def _rebuilt(folder, project):
    wheel = _build(folder, project)
    site = install(folder, project, wheel)
    suffix = sysconfig.get_config_var("EXT_SUFFIX")
    found = {"files": _public_files(n.replace(suffix, ".so") for n in os.listdir(site / "demo"))}
    found["platform"] = wheel.stem.rpartition("-")[2]
    for line in cases.INSTALLED[project][1]:
        if {"import", "call", "start-up"}.isdisjoint(line.split()):
            break
        found[line] = _step(folder, line, site)
    return _on_any_cpu(found)


def _sdist(folder, project):
    out = Path(tempfile.mkdtemp(dir=folder))
    source = shutil.copytree(folder / project, out / "source")
    with _isolated(folder, "env=unset"):
        hook(source, "build_sdist", str(out), env={"PYTHONPATH": _checkout()})
    with tarfile.open(next(out.glob("*.tar.gz"))) as archive:
        names = [name.split("/")[1] for name in archive.getnames() if "/" in name]
        system = tomli.load(archive.extractfile("demo-1.0/pyproject.toml"))["build-system"]
    return {
        "files": _includes(names),
        "backend-path": system["backend-path"],
        "requires hwconfig": any(each.startswith("hwconfig") for each in system["requires"]),
    }


CASES = {
    **{f"render: {line}": (_rendered, line) for line in cases.RENDERED},
    **{f"configure: {name}": (_named_cpu, name) for name in cases.NAMED_CPUS},
    **{f"run: {line}": (_command, line) for line in cases.COMMANDS},
    **{f"options: {name}": (_options, name) for name in cases.SUBCOMMANDS.split()},
    **{f"installed: {project}": (_installed, project) for project in cases.INSTALLED},
    **{f"built: {project}": (_rebuilt, project) for project in cases.REBUILT},
    "sdist: adaptive": (_sdist, "adaptive"),
}


def observe(folder, case):
    observer, subject = CASES[case]
    return observer(folder, subject)


def _record_profiles(folder):
    """The NVIDIA GPUs are the stand-in driver's. h200.json came from a real machine, and stays."""
    for name, machine, site, gpu in (
        ("a100", "a100", "cuda", "a100"),
        ("full", "a100", "full", "h200"),
        ("mi300", "mi300", "rocm", None),
        ("arm", "arm", "bare", None),
    ):
        profile = json.loads(call(folder, f"env={site} probe --root {machine} --with-packages")[1])
        if gpu:
            with_gpu = json.loads(call(folder, f"plugged={gpu} probe")[1])
            profile.update(gpu=with_gpu["gpu"], driver=with_gpu["driver"])
        text, shared = _dumps(profile, depth=2) + "\n", RELEASED / f"profiles/{name}.json"
        write(folder, {shared.name: text})
        if not shared.exists() or shared.read_text() != text:
            write(folder / "release/profiles", {shared.name: text})


def _record_packages(folder):
    for project in cases.INSTALLED:
        kept = folder / "release/wheels" / project
        kept.mkdir(parents=True)
        shutil.copy(_build(folder, project), kept)
    for name, line in cases.RECORDS.items():
        out = Path(tempfile.mkdtemp(dir=folder))
        with _isolated(folder, line) as (arguments, _):
            assert _main(["render", *arguments, "--out", str(out)])[0] == 0, line
        record = json.loads((out / "_hwconfig.json").read_text())
        write(folder / "release/records", {f"{name}.json": _dumps(record, depth=3) + "\n"})


def _refuse_local_paths(release, folder):
    local = [str(path).encode() for path in (folder, _checkout(), sys.prefix, sys.base_prefix)]
    contents = {path: path.read_bytes() for path in release.rglob("*.json")}
    for wheel in release.rglob("*.whl"):
        with zipfile.ZipFile(wheel) as archive:
            contents.update({wheel / name: archive.read(name) for name in archive.namelist()})
    for path, content in contents.items():
        if named := [each for each in local if each != b"/usr" and each in content]:
            sys.exit(f"{path} names {named[0].decode()}, which is a path of this machine.")


def _dumps(value, depth, indent=""):
    """JSON with a line for each key, down to `depth`."""
    if not depth or not isinstance(value, dict) or len(json.dumps(value)) < 80:
        return json.dumps(value)
    lines = []
    for key, item in value.items():
        lines.append(f"{indent} {json.dumps(key)}: {_dumps(item, depth - 1, indent + ' ')}")
    return "{\n" + ",\n".join(lines) + f"\n{indent}}}"


def _record(release, checkout):
    sys.path.insert(0, str(checkout))
    release.mkdir()
    with tempfile.TemporaryDirectory() as scratch:
        folder = prepare(Path(scratch), release)
        _record_profiles(folder)
        _record_packages(folder)
        expected = {case: observe(folder, case) for case in CASES}
    (release / "expected.json").write_text(_dumps(expected, depth=4) + "\n")
    _refuse_local_paths(release, folder)


if __name__ == "__main__":
    if len(sys.argv) != 3 or not Path(sys.argv[2], "hwconfig").is_dir():
        sys.exit("usage: python tests/released.py NAME CHECKOUT_OF_THAT_RELEASE")
    if (RELEASED / sys.argv[1]).exists():
        sys.exit(f"{RELEASED / sys.argv[1]} exists. Delete it to record that release again.")
    _record(RELEASED / sys.argv[1], Path(sys.argv[2]).resolve())
