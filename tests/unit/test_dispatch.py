"""The generated _hwdispatch and _hwruntime."""

import pytest
from support import A100, H200, SITE, build, evaluate, fake_package, project, run, write

import hwconfig

OPS = """
    detect = ["fi"]
    dispatch.any = [{ use = "builtins:any" }]
    dispatch.hopper = [{ use = "demo.fast:op", when = "gpu.wgmma" }]
    dispatch.op = [
      { use = "fi.norm:op", when = "fi and gpu.cuda" },
      { use = "demo.fast:op", when = "gpu.sm>=9.0" },
      { use = "demo.slow:op" },
    ]
"""
FILES = {"demo/fast.py": "def op(): return 'fast'", "demo/slow.py": "def op(): return 'slow'"}
WATCH = "import warnings\nwarnings.simplefilter('always')\nseen = []\nwarnings.showwarning = lambda m, *a: seen.append(str(m))\n"


@pytest.fixture
def frozen(tmp_path):
    """Renders into the package's own folder, and gives the folder above it."""

    def render(options=OPS, metadata="", **overrides):
        folder = project(tmp_path / "p", options, FILES, metadata)
        hwconfig.configure(folder, **overrides).write(folder / "demo")
        return folder

    return render


def test_an_op_is_the_function_itself_and_only_its_module_is_imported(frozen):
    setup = "from demo import _hwdispatch as d\nd.any\nop = d.op\nloaded = sorted(m for m in sys.modules if m.startswith('demo.'))\nimport demo.fast"
    assert evaluate(frozen(gpu="9.0"), "[op is demo.fast.op, 'op' in vars(d), loaded]", setup) == [
        True,
        True,
        ["demo._hwdispatch", "demo.fast"],
    ]


def test_each_arch_has_its_own_choice(frozen):
    expression = (
        "[d.op(), d.for_arch('sm_80').op(), d.for_arch('sm_90').op(), d.for_arch('sm_90').hopper()]"
    )
    assert evaluate(frozen(gpu="8.0 9.0"), expression, "from demo import _hwdispatch as d") == [
        "slow",
        "slow",
        "fast",
        "fast",
    ]


def test_an_op_with_no_candidate_raises_when_it_is_called(frozen):
    setup = "from demo._hwdispatch import hopper\ntry: hopper()\nexcept NotImplementedError as e: message = str(e)"
    assert evaluate(frozen(gpu="8.0"), "message", setup).splitlines()[:2] == [
        "hopper has no implementation here.",
        "  demo.fast:op: gpu.wgmma is false: the GPU is sm_80",
    ]


@pytest.mark.field_case(31)
@pytest.mark.parametrize(
    "metadata", ["", 'optional-dependencies.fast = ["fi"]'], ids=["present", "awaited"]
)
def test_a_package_that_fails_to_import_is_passed_over_with_one_warning(frozen, metadata):
    folder = frozen(metadata=metadata, gpu="9.0", packages="" if metadata else "fi")
    write(folder, {"fi/__init__.py": "raise OSError('undefined symbol')"})
    chosen, seen = evaluate(
        folder,
        "[[d.op(), d.for_arch('sm_90').op()], seen]",
        WATCH + "from demo import _hwdispatch as d",
    )
    assert chosen == ["fast", "fast"]
    assert seen == ["demo._hwdispatch.op passes over fi.norm:op: OSError: undefined symbol"]


def test_a_package_still_to_come_is_tried_quietly_and_can_be_disabled(frozen):
    folder = frozen(metadata='optional-dependencies.fast = ["fi"]', gpu="9.0")
    setup = WATCH + "from demo._hwdispatch import op"
    assert evaluate(folder, "[op(), seen]", setup) == ["fast", []]
    write(folder, {"fi/__init__.py": "", "fi/norm.py": "def op(): return 'fi'"})
    assert evaluate(folder, "op()", setup, {"HWCONFIG_DISABLE": "f,demo.fas"}) == "fi"
    assert evaluate(folder, "op()", setup, {"HWCONFIG_DISABLE": "fi, demo.fast"}) == "slow"


@pytest.mark.field_case(28)
def test_an_extra_that_arrives_in_the_same_command_is_used(tmp_path, pip, environment):
    fi = write(tmp_path / "fi", {"fi/__init__.py": "", "fi/norm.py": "def op(): return 'fi'"})
    write(fi, {"pyproject.toml": '[project]\nname = "fi"\nversion = "1"'})
    wheels = build(fi, target="portable").wheel.parent
    folder = project(tmp_path / "p", OPS, FILES, 'optional-dependencies.fast = ["fi"]')
    pip(environment, "install", "-f", wheels, f"{folder}[fast]", env={"HWCONFIG_GPU": "9.0"})
    assert evaluate(environment / SITE, "op()", "from demo._hwdispatch import op") == "fi"


def test_a_candidate_that_needs_an_unknown_version_waits_for_freeze(frozen, cli, environment, site):
    options = OPS.replace('"fi and', '"fi>=2 and')
    package = frozen(options, 'dependencies = ["fi"]', gpu="9.0") / "demo"
    assert "op leaves out fi.norm:op until `hwconfig freeze`" in cli("show", package).out
    assert cli("explain", "op", package).out.splitlines()[:3] == [
        "op",
        "  after freeze  fi.norm:op    fi>=2 is unknown: its version is not known: the project depends on it, so it is installed after the build",
        "  chosen        demo.fast:op  gpu.sm>=9.0 is true: the GPU is sm_90",
    ]
    fake_package(site, "fi", "2.1")
    cli("freeze", package, "--python", environment)
    assert cli("show", package, "--json").json["DISPATCH"]["op"][0] == "fi.norm:op"


def test_importing_opens_no_other_file_starts_nothing_and_imports_nothing(frozen):
    setup = """
        import demo
        events, before = [], set(sys.modules)
        sys.addaudithook(lambda event, arguments: events.append((event, str(arguments[0]) if arguments else "")))
        import demo._hwconfig, demo._hwdispatch
        seen, new = list(events), sorted(set(sys.modules) - before)
    """
    env = {"PYTHONDONTWRITEBYTECODE": 1}  # writing bytecode has events of its own
    seen, new = evaluate(frozen(gpu="9.0", packages="torch,triton,fi"), "[seen, new]", setup, env)
    assert new == ["demo._hwconfig", "demo._hwdispatch"]
    assert {event for event, _ in seen} <= {
        "import",
        "open",
        "compile",
        "exec",
        "os.listdir",
        "marshal.dumps",
        "os.mkdir",
        "os.rename",
    }
    opened = [path for event, path in seen if event == "open" and not path.isdigit()]
    assert opened
    assert all("_hwconfig" in path or "_hwdispatch" in path for path in opened)


@pytest.mark.field_case(34)
def test_importing_never_touches_the_driver(frozen, gpus):
    gpus(H200)
    setup = """
        import os, demo._hwconfig, demo._hwdispatch, demo._hwruntime as runtime
        touched = "libcuda" in open("/proc/self/maps").read() or "ctypes" in sys.modules
        if not os.fork():
            os._exit(runtime.device_count())
    """
    assert evaluate(frozen(), "[touched, os.waitstatus_to_exitcode(os.wait()[1])]", setup) == [
        False,
        1,
    ]


RUNTIME = "import ctypes, threading, types\nfrom demo import _hwconfig, _hwruntime as r\ncount = lambda n: ctypes.c_int.in_dll(ctypes.CDLL('libcuda.so.1'), n).value\n"


def test_device_info_follows_the_mask_and_asks_once_for_what_it_lacks(frozen, gpus):
    gpus(A100, H200)
    expression = "[r.device_info(n) == gpu for n, gpu in enumerate(reversed(_hwconfig.GPUS))]"
    assert evaluate(frozen(), expression, RUNTIME, {"CUDA_VISIBLE_DEVICES": "1,0"}) == [True, True]
    setup = RUNTIME + "first = r.device_info(1)\nasked = count('fake_queries')\nr.device_info(1)"
    info, again = evaluate(frozen(gpu="h100"), "[first, count('fake_queries') - asked]", setup)
    assert (info["name"], info["l2_cache_bytes"], info["compute_capability"], again) == (
        "NVIDIA H200",
        62914560,
        [9, 0],
        0,
    )


def test_device_count_is_0_with_no_driver(frozen):
    assert evaluate(frozen(), "r.device_count()", RUNTIME) == 0


def test_ensure_current_context(frozen, gpus):
    gpus(A100, H200)
    setup = (
        RUNTIME
        + """
def after(*arguments, **keywords):
    r.ensure_current_context(*arguments, **keywords)
    context = ctypes.c_void_p()
    ctypes.CDLL("libcuda.so.1").cuCtxGetCurrent(ctypes.byref(context))
    return context.value
stream = types.SimpleNamespace
seen = [after(), after(device=1), after(), after(device=1), after(stream(cuda_stream=0x500)), after(stream(cuda_stream=0, device=stream(index=1)))]
thread = threading.Thread(target=lambda: seen.append(after(device=1)))
thread.start(), thread.join()
"""
    )
    seen, retains, sets = evaluate(
        frozen(), "[seen, count('fake_retains'), count('fake_sets')]", setup
    )
    assert seen == [0x100, 0x101, 0x101, 0x101, 0x501, 0x101, 0x101]
    assert (retains, sets) == (2, 5)


def test_the_runtime_check_needs_only_the_standard_library(frozen, gpus, environment, site):
    fake_package(site, "fi", "1.0")
    gpus(H200)
    check = (
        frozen(OPS + 'constants.NEW = "gpu.driver>=12.4"', python=environment)
        / "demo/_hwruntime.py"
    )

    def problems(*flags):
        result = run(environment / "bin/python", check, *flags, status=None)
        assert result.returncode == bool(result.stderr)
        return result.stderr

    gpus(H200, version=12040)
    assert problems() == ""
    gpus(H200, version=12020)
    assert "relies on CUDA driver version 12040, and this is 12020" in problems()
    gpus(A100)
    assert "do not hold for this machine's sm_80" in problems()
    gpus(fail=803)
    assert "The CUDA driver does not work" in problems()
    gpus()
    assert "none is visible here" in problems()
    gpus(H200)
    fake_package(site, "torch")
    assert problems() == ""
    assert "does not use torch" in problems("--strict")
    (site / "fi-1.0.dist-info/METADATA").write_text("Name: fi\nVersion: 2.0\n")
    assert "frozen with fi 1.0, and this is 2.0" in problems()


def test_the_failure_of_the_last_candidate_is_the_cause(frozen):
    folder = frozen('dispatch.op = [{ use = "demo.slow:op" }]')
    write(folder, {"demo/slow.py": "1 / 0"})
    setup = f"{WATCH}from demo._hwdispatch import op\ntry: op()\nexcept NotImplementedError as e: cause = e.__cause__"
    assert evaluate(folder, "type(cause).__name__", setup) == "ZeroDivisionError"
