"""A loader behaves as a plain extension does, and both checks look at the files behind it."""

import shutil
import sys
import sysconfig

import pytest
from support import build, evaluate, need, need_x86, project, run, write

SUFFIX = sysconfig.get_config_var("EXT_SUFFIX")

# Multi-phase, and its exec step lets other threads run before the module is whole.
SLOW = """
    #include <Python.h>
    #include <unistd.h>
    static long runs;
    static int execute(PyObject *module) {
        Py_BEGIN_ALLOW_THREADS usleep(200000); Py_END_ALLOW_THREADS
        return PyModule_AddIntConstant(module, "runs", ++runs);
    }
    static PyModuleDef_Slot slots[] = {{Py_mod_exec, execute}, {0}};
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_slow", "Its own.", 0, NULL, slots};
    PyMODINIT_FUNC PyInit__slow(void) { return PyModuleDef_Init(&definition); }
"""
OPTIONS = """
    extensions."demo._slow".variants = true
    extensions."demo._single".variants = ["baseline"]
"""

USES = {
    "threads": """
        import importlib, threading, time
        found = []
        def load(delay):
            time.sleep(delay)
            module = importlib.import_module("demo._slow")
            found.append((id(module), module.runs))
        threads = [threading.Thread(target=load, args=(n / 30,)) for n in (0, 0, 1, 3)]
        [each.start() for each in threads], [each.join() for each in threads]
        result = [len(found), len(set(found)), found[0][1]]
    """,
    "by hand": """
        import importlib.util as util
        spec = util.find_spec("demo._slow")
        module = util.module_from_spec(spec)
        spec.loader.exec_module(module)
        result = [module.runs, module.__name__, module.__doc__, "demo._slow" in sys.modules]
    """,
    "lazily": """
        import importlib.util as util
        result = []
        for name, attribute in (("demo._slow", "runs"), ("demo._single", "macros")):
            spec = util.find_spec(name)
            spec.loader = util.LazyLoader(spec.loader)
            module = sys.modules[name] = util.module_from_spec(spec)
            spec.loader.exec_module(module)
            result += [getattr(module, attribute), getattr(sys.modules[name], attribute)]
    """,
    "reload": """
        import importlib
        from demo import _slow
        before = dict(vars(_slow))
        again = importlib.reload(_slow)
        changed = [key for key in vars(again) if vars(again)[key] != before.get(key)]
        result = [again is _slow, again.runs, again.__doc__, set(changed) - {"__builtins__"}]
    """,
}


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    need_x86()
    need("gcc")
    folder = tmp_path_factory.mktemp("loader") / "p"
    extensions = {"_slow": ["slow.c"], "_single": ["_single.c"]}
    project(folder, OPTIONS, {"slow.c": SLOW}, extensions=extensions)
    return build(folder, variants="avx2,baseline", cpu="avx2", gpu="none")


@pytest.fixture
def package(built, tmp_path):
    """A copy to damage."""
    return shutil.copytree(built.site, tmp_path / "site") / "demo"


def without_loaders(package):
    for name in ("_slow", "_single"):
        (package / f"{name}.py").unlink()
        (package / f"{name}.baseline{SUFFIX}").rename(package / f"{name}{SUFFIX}")
    return package.parent


@pytest.mark.parametrize("use", USES)
def test_it_behaves_as_the_plain_extension_does(built, package, use):
    plain = evaluate(without_loaders(package), "result", USES[use])
    assert evaluate(built.site, "result", USES[use]) == plain


def test_forcing_a_variant_does_not_stop_an_extension_that_lacks_it(built):
    def forced(name):
        expression = "[_slow.__hwconfig_variant__, _single.__hwconfig_variant__]"
        setup = "from demo import _slow, _single"
        return evaluate(built.site, expression, setup, {"HWCONFIG_FORCE_VARIANT": name})

    assert forced("avx2") == ["avx2", "baseline"]
    assert forced("baseline") == ["baseline", "baseline"]


@pytest.fixture
def both_checks(cli):
    """What each says of a package that does not fit."""

    def check(package):
        startup = run(sys.executable, package / "_hwruntime.py", status=1).stderr
        return [cli("check", package, status=1).out, startup]

    return check


def test_an_intact_package_fits(package, cli):
    cli("check", package)
    run(sys.executable, package / "_hwruntime.py")


def test_a_plain_binary_that_hides_a_loader_is_named(package, both_checks):
    plain = shutil.copy(package / f"_slow.avx2{SUFFIX}", package / f"_slow{SUFFIX}")
    assert all(f"delete {plain}" in report for report in both_checks(package))


def test_a_variant_that_is_missing_or_is_another_binary(package, both_checks):
    baseline = package / f"_single.baseline{SUFFIX}"
    shutil.copy(package / f"_slow.avx2{SUFFIX}", baseline)
    assert all("not the binary that the build verified" in each for each in both_checks(package))
    baseline.unlink()
    assert all(baseline.name in each and "missing" in each for each in both_checks(package))


def test_the_library_that_is_found_first_lacks_a_symbol_version(tmp_path, both_checks, monkeypatch):
    need("gcc")
    for version in ("1", "2"):
        files = {"k.c": "int k(void) { return 0; }", "k.map": f"K_{version} {{ global: k; }};"}
        flags = ["-shared", "-fPIC", "-Wl,--version-script=k.map,-soname,libk.so"]
        run("gcc", *flags, "k.c", "-o", "libk.so", cwd=write(tmp_path / version, files))
    source = SLOW.replace("++runs", "k()").replace("static long runs;", "int k(void);")
    extension = {"sources": ["slow.c"], "libraries": ["k"], "library-dirs": [str(tmp_path / "2")]}
    folder = project(tmp_path / "p", files={"slow.c": source}, extensions={"_slow": extension})
    site = build(folder, gpu="none").site

    monkeypatch.setenv("LD_LIBRARY_PATH", f"{tmp_path / '2'}:{tmp_path / '1'}")
    run(sys.executable, site / "demo/_hwruntime.py")
    monkeypatch.setenv("LD_LIBRARY_PATH", f"{tmp_path / '1'}:{tmp_path / '2'}")
    assert all("K_2" in report for report in both_checks(site / "demo"))
    setup = "try: import demo._slow\nexcept ImportError as error: message = str(error)"
    assert "put a newer one first on LD_LIBRARY_PATH" in evaluate(site, "message", setup)


def test_a_missing_variant_is_not_taken_for_a_missing_library(package):
    (package / f"_single.baseline{SUFFIX}").unlink()
    setup = "try: import demo._single\nexcept ImportError as error: message = str(error)"
    message = evaluate(package.parent, "message", setup)
    assert "baseline is missing" in message
    assert "LD_LIBRARY_PATH" not in message
