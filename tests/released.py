"""What a release did, as data that test_released.py compares the current code with.

To record tests/data/released from a checkout of a release, on x86-64 Linux with gcc:

    python tests/released.py CHECKOUT

That replaces every value. To correct one wrong result, edit its line in expected.json instead.
Only public entry points are called, so the same code observes the release and the current code.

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
import tempfile
from pathlib import Path
from unittest import mock

from support import A100, DATA, fake_nvcc, fake_package, run, script, write

RELEASED = DATA / "released"

# A case is a command line. A leading word such as `env=rocm` chooses the installed packages
# (`cuda` by default), and others such as `CUDAARCHS=90` set variables.
_RENDERED = [
    "pure --target h200.json",
    "pure --target h200.json,a100.json",
    "env=rocm pure --target mi300.json",
    "pure --cpu avx2 --gpu none",
    "pure --cpu avx512_vnni --gpu b200 --cuda-driver 580.65",
    "pure --cpu avx2 --gpu '8.6+PTX 9.0a 12.0f' --cuda-driver 12.8",
    "pure --cpu avx2 --gpu h100 --packages sgl_kernel==0.3,-triton",
    "env=bare pure --cpu sve2 --gpu ascend",
    "env=bare pure --cpu baseline --gpu t4",
    "env=unset pure --target portable",
    "gpu --cpu amx --gpu h100 --cuda-driver 13000",
    "env=bare gpu --cpu avx2 --gpu 8.0,9.0",
    "env=rocm gpu --cpu avx2 --gpu gfx90a,gfx942:sramecc+:xnack-",
    "gpu --cpu avx2 --gpu none",
    "gpu --cpu baseline --gpu none",
    "gpu --cpu avx2",
    "TORCH_CUDA_ARCH_LIST=8.9 gpu --cpu avx2",
    "env=bare cpu --cpu avx2,+avx_vnni",
    "env=bare cpu --target arm.json",
    "env=unset cpu --target portable",
    "cpu --cpu no-such-cpu",
]
# Of these, the header and the CMake and shell files are kept too.
_EXPORTED = [
    "pure --cpu avx2 --gpu h100 --packages sgl_kernel==0.3,-triton",
    "env=rocm gpu --cpu avx2 --gpu gfx90a,gfx942:sramecc+:xnack-",
    "env=bare cpu --cpu avx2,+avx_vnni",
]
# A name may gain features, so only these few constants are kept for one.
_NAMED_CPUS = ["x86-64", "x86-64-v2", "x86-64-v3", "x86-64-v4", "haswell", "zen4"]
_NAMED_CPUS += ["sapphirerapids", "aarch64", "neoverse_n1", "neoverse_v2"]
_COMMANDS = [
    "targets --json",
    "flags --json --cpu x86-64-v3 --gpu 8.0,9.0a,compute_120",
    "flags --json --cpu i8mm --gpu mi300x",
    "flags cc --json --cpu x86-64-v2",
    "flags cc --json --cpu x86-64-v4,-avx512vl",
    "flags cc --json --project cpu --cpu amx,+avx_vnni --variant vnni",
    "flags nvcc --json --gpu Hopper",
    "flags nvcc --json --gpu 'RTX 4090'",
    "flags nvcc --json --gpu 7.0",
    "flags nvcc --json --gpu none",
    "matrix gpu --json --cpu avx2 --gpu t4 --gpu a100 --gpu h100 --gpu none",
    "matrix gpu --json --cpu baseline --gpu none",
    "env=bare matrix pure --json --target a100.json --cpu avx2 --gpu b200",
    "matrix pure --json",
    "audit --json avx2.so --cpu x86-64-v3 --gpu none",
    "audit --json avx2.so --cpu x86-64-v2 --gpu none",
    "audit --json avx2.so --cpu x86-64-v2 --only cpu --allow avx2",
    "audit --json missing.so --cpu avx2",
    "env=rocm probe --root mi300 --with-packages",
    "probe --root arm",
    "show missing --json",
    "no-such-command",
]
# For each project that the release installed: its settings, then commands that run in order.
_INSTALLED = {
    "pure": (
        {"HWCONFIG_TARGET": "a100.json", "HWCONFIG_PACKAGES": "-sgl_kernel"},
        [
            "show demo --json",
            "explain attend demo --json",
            "explain USE_TMA demo --json",
            "explain sm_arch demo --json",
            "explain missing demo --json",
            "check demo --json --target a100.json --strict",
            "check demo --json --target a100.json --gpu h100",
            "check demo --json --target a100.json --cuda-driver 13.0",
            "check demo --json --target a100.json --cuda-driver 13.0 --strict",
            "check demo --json --target a100.json --gpu none",
            "check demo --json --target a100.json --packages flashinfer==0.7",
            "freeze demo",
            "check demo --json --target a100.json --strict",
            "freeze demo --gpu 8.0,9.0",
            "explain attend demo --json",
            "explain USE_TMA demo --json",
        ],
    ),
    "cpu": (
        {"HWCONFIG_CPU": "avx2", "HWCONFIG_VARIANTS": "avx2,baseline"},
        [
            "show demo --json",
            "explain _cpu demo --json",
            "check demo --json --cpu avx2",
            "check demo --json --cpu baseline",
            "check demo --json --cpu aarch64",
            "freeze demo --cpu aarch64",
            "freeze demo",
            "check demo --json --cpu avx2",
        ],
    ),
}
_SUBCOMMANDS = "init probe render flags show explain check freeze audit matrix targets"

# Under these keys the words may change, and so may a hash.
_PROSE = {"because", "cure", "found", "frozen", "subject", "meaning", "source", "settled by"}
_PROSE |= {"why", "reason", "code_source", "notes", "unchecked", "unexamined", "NOTES"}
_PROSE |= {"FINGERPRINT", "fingerprint", "TRITON_CACHE_KEY", "HWCONFIG_FINGERPRINT"}
_PROSE |= {"HWCONFIG_TRITON_CACHE_KEY"}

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

# Runs with the package on its path and without hwconfig.
_INSPECT = """
import importlib, json, os, sys, warnings
sys.path[:0] = sys.argv[1:]
warnings.simplefilter("error")
import demo

def load(name):
    if os.path.exists(os.path.join(demo.__path__[0], name + ".py")):
        return importlib.import_module("demo." + name)

def literals(module):
    return {name: value for name, value in vars(module).items() if name.isupper()}

def bound(ops, op):
    function = getattr(ops, op)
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


def prepare(folder):
    """Write the projects, packages, compilers and machines that the cases name."""
    shutil.copytree(RELEASED / "projects", folder, dirs_exist_ok=True)
    shutil.copytree(RELEASED / "profiles", folder, dirs_exist_ok=True)
    for project in ("pure", "gpu", "cpu"):
        write(folder / project, {"demo/__init__.py": "", "demo/ops.py": _FUNCTIONS})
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
    return folder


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
            kinds["problem" if finding["problem"] else "hint"] = without_prose(finding)
        return kinds
    if isinstance(value, dict):
        return {name: without_prose(item, name) for name, item in value.items()}
    if isinstance(value, list):
        return [without_prose(item) for item in value]
    return value


def inspect(*path):
    """Import the package `demo` in a new process, and say what it holds and binds."""
    command = [sys.executable, "-I", "-S", "-B", "-c", _INSPECT, *path]
    found = json.loads(run(*command, env={"HWCONFIG_FORCE_VARIANT": "baseline"}).stdout)
    found["names"] = {module: _includes(names) for module, names in found["names"].items()}
    return without_prose(found)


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
        found = {"status": status, "files": _includes(path.name for path in out.iterdir())}
        for module in ("__init__", "ops", "_cpu", "_torch", "_hopper", "_either"):
            write(out, {f"{module}.py": _FUNCTIONS})
        if "sgl_kernel==" in line:
            write(out.parent, {"sgl_kernel.py": _FUNCTIONS})
        found.update(inspect(out.parent, site))
        if line in _EXPORTED:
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


def install(folder, project):
    """Put what the release installed among a copy of the `cuda` packages. Gives their folder."""
    site = Path(tempfile.mkdtemp(dir=folder))
    shutil.copytree(folder / "cuda", site, dirs_exist_ok=True)
    kept, suffix = RELEASED / "installed" / project, sysconfig.get_config_var("EXT_SUFFIX")
    for path in kept.glob("*/*.txt"):
        text = re.sub(r"\.cpython-\d+-x86_64-linux-gnu\.so", suffix, path.read_text())
        write(site, {str(path.relative_to(kept).with_suffix("")): text})
    listing, rows = site / "demo-1.0.dist-info/RECORD", []
    for row in listing.read_text().splitlines():
        name, digest, size = row.split(",")
        if name.endswith(".so"):
            _compile(site / name, kept)
        if digest:
            content = (site / name).read_bytes()
            encoded = base64.urlsafe_b64encode(hashlib.sha256(content).digest())
            digest, size = "sha256=" + encoded.decode().rstrip("="), len(content)
        rows.append(f"{name},{digest},{size}\n")
    listing.write_text("".join(rows))
    return site


def _compile(binary, kept):
    module, variant = binary.name.split(".")[:2]
    source = kept / "_hwcpu.c" if module == "_hwcpu" else RELEASED / "projects/cpu/cpu.c"
    options = [f"-I{sysconfig.get_path('include')}", f'-DHWCONFIG_VARIANT="{variant}"']
    run("gcc", "-shared", "-fPIC", *options, source, "-o", binary)


def _installed(folder, project):
    site, found = install(folder, project), {}
    for number, line in enumerate(_INSTALLED[project][1], start=1):
        found[f"{number}. {line}"] = _command(folder, f"env={site.name} {line}")
    with _isolated(folder, ""):
        found["then import"] = inspect(site)
    return found


CASES = {
    **{f"render: {line}": (_rendered, line) for line in _RENDERED},
    **{f"configure: {name}": (_named_cpu, name) for name in _NAMED_CPUS},
    **{f"run: {line}": (_command, line) for line in _COMMANDS},
    **{f"options: {name}": (_options, name) for name in _SUBCOMMANDS.split()},
    **{f"installed: {project}": (_installed, project) for project in _INSTALLED},
}


def observe(folder, case):
    observer, subject = CASES[case]
    return observer(folder, subject)


def _record_profiles(folder):
    """The NVIDIA GPU is the stand-in driver's. h200.json came from a real machine, and stays."""
    run("gcc", "-shared", "-fPIC", DATA / "libcuda.c", "-o", folder / "libcuda.so.1")
    driver = f"LD_LIBRARY_PATH={folder} FAKE_CUDA_VERSION=12080 FAKE_CUDA_FAIL=0"
    with_gpu = json.loads(call(folder, f"{driver} FAKE_CUDA_DEVICES='{A100}' probe")[1])
    for machine, site in (("a100", "cuda"), ("mi300", "rocm"), ("arm", "bare")):
        profile = json.loads(call(folder, f"env={site} probe --root {machine} --with-packages")[1])
        if machine == "a100":
            profile.update(gpu=with_gpu["gpu"], driver=with_gpu["driver"])
        for place in (folder, RELEASED / "profiles"):
            (place / f"{machine}.json").write_text(_dumps(profile, depth=2) + "\n")


def _record_install(folder, project, checkout):
    """Build and install with pip. Of the binaries, only the source of the CPU check is kept."""
    kept, site = RELEASED / "installed" / project, folder / f"{project}-site"
    shutil.rmtree(kept, ignore_errors=True)
    kept.mkdir(parents=True)
    keep_source = f'for a; do case $a in *_hwcpu.c) cp "$a" {kept};; esac; done; exec gcc "$@"'
    variables = {"PYTHONPATH": checkout, "CC": script(folder / "keeping-gcc", keep_source)}
    pip = [sys.executable, "-m", "pip", "--isolated", "--no-cache-dir"]
    offline = ["--no-index", "--no-deps", "--no-build-isolation"]
    with _isolated(folder, ""):
        variables.update(_INSTALLED[project][0])
        run(*pip, "wheel", *offline, f"./{project}", "-w", f"{project}-dist", env=variables)
        links = ["--find-links", f"{project}-dist"]
        run(*pip, "install", *offline, *links, "--no-compile", "--target", site, "demo")
    for path in site.glob("*/*"):
        if path.suffix != ".so":
            write(kept, {f"{path.relative_to(site)}.txt": path.read_text()})


def _dumps(value, depth, indent=""):
    """JSON with a line for each key, down to `depth`."""
    if not depth or not isinstance(value, dict) or len(json.dumps(value)) < 80:
        return json.dumps(value)
    lines = []
    for key, item in value.items():
        lines.append(f"{indent} {json.dumps(key)}: {_dumps(item, depth - 1, indent + ' ')}")
    return "{\n" + ",\n".join(lines) + f"\n{indent}}}"


def _record(checkout):
    sys.path.insert(0, str(checkout))
    with tempfile.TemporaryDirectory() as scratch:
        folder = prepare(Path(scratch))
        _record_profiles(folder)
        for project in _INSTALLED:
            _record_install(folder, project, checkout)
        expected = {case: observe(folder, case) for case in CASES}
    (RELEASED / "expected.json").write_text(_dumps(expected, depth=4) + "\n")


if __name__ == "__main__":
    if len(sys.argv) != 2 or not Path(sys.argv[1], "hwconfig").is_dir():
        sys.exit("usage: python tests/released.py CHECKOUT_OF_A_RELEASE")
    _record(Path(sys.argv[1]).resolve())
