"""What doctor says of files that do not load, beside what the import really does."""

import os
import subprocess

import pytest
from binaries import EXTENSION, cuda, install, library
from support import write

from hwconfig.audit.imports import Need, imported_modules

pytestmark = pytest.mark.usefixtures("x86_gcc")


@pytest.fixture
def row(cli, environment):
    def call(name, *options):
        options = ("--cpu", "haswell", *(options or ("--gpu", "none")))
        packages = cli("doctor", "--json", "--python", environment, *options, status=None).json
        healthy = {"verdict": "runs", "reason": ""}
        return next((each for each in packages["packages"] if each["name"] == name), healthy)

    return call


def imports(environment, name):
    command = [environment / "bin/python", "-c", f"import {name}"]
    return subprocess.run(command, capture_output=True).returncode == 0


def module(name, more=""):
    """The source of a real extension module, which needs no header."""
    return f"""
        void *PyModuleDef_Init(void *);
        static struct {{ long base[5]; char *name; long rest[7]; }} def = {{{{1}}, "{name}"}};
        void *PyInit_{name}(void) {{ return PyModuleDef_Init(&def); }}
        {more}"""


def linking(folder, *names, source="int b;"):
    files = [library(folder / name, source, f"-Wl,-soname,{name}") for name in names]
    return "-Wl,--no-as-needed", *files


def test_imports_are_followed_as_python_would_run_them(tmp_path):
    init = '''"""An example:

import p.in_a_string
"""
from . import (
    first,
)
if TYPE_CHECKING:
    import p.for_types
if os.name == "posix":

    from .sub import deep
else:
    pass
try:
    import p.fallback
except ImportError:
    pass
try:
    import p.explained
except ImportError as error:
    raise ImportError("advice") from error
with contextlib.suppress(ImportError):
    import p.quiet
def later():
    import p.lazy
newer syntax $ than any Python
'''
    files = {"__init__": init, "first": "import other.x", "sub/deep": "from .. import up"}
    write(tmp_path, {f"p/{name}.py": text for name, text in files.items()})
    write(tmp_path, {"p/fallback.py": "import p.behind", "other/x.py": "import p.unfollowed"})
    found = imported_modules(tmp_path, {"p"})
    assert {need: {name for name in found if found[name] is need} for need in Need} == {
        Need.CERTAIN: {"p", "p.first", "p.explained", "other", "other.x"},
        Need.CONDITIONAL: {"p.sub", "p.sub.deep", "p.up"},
        Need.OPTIONAL: {"p.fallback", "p.behind", "p.quiet"},
    }


@pytest.mark.parametrize(
    ("init", "works"),
    [
        ("from . import core", True),
        ("from . import core, addon", False),
        ("from . import core\ntry:\n  from . import addon\nexcept ImportError:\n  pass", True),
    ],
)
def test_an_add_on_matters_only_if_the_import_loads_it(
    row, environment, site, tmp_path, init, works
):
    files = {
        "p/__init__.py": init,
        f"p/core{EXTENSION}": module("core"),
        f"p/addon{EXTENSION}": (module("addon"), *linking(tmp_path, "libgone.so.1")),
    }
    install(site, "p", files)
    assert imports(environment, "p") is works
    assert (row("p")["verdict"] != "fails") is works


@pytest.mark.parametrize("missing", ["libcublas.so.99", "libblas-0123abcd.so.3"])
def test_a_gpu_runtime_or_a_bundled_library_is_no_add_on(row, site, tmp_path, missing):
    files = {
        "p/__init__.py": "from . import core",
        f"p/core{EXTENSION}": module("core"),
        f"p/linalg{EXTENSION}": (module("linalg"), *linking(tmp_path, missing)),
    }
    install(site, "p", files)
    assert row("p")["verdict"] == "fails"


@pytest.mark.parametrize("damage", [os.remove, lambda path: os.truncate(path, 100)])
@pytest.mark.parametrize(
    ("init", "expected"),
    [
        ("from . import core", "fails"),
        ("try:\n  from . import core\nexcept ImportError:\n  pass", "unknown"),
    ],
)
def test_damage_fails_a_package_that_has_no_fallback(
    row, environment, site, damage, init, expected
):
    install(site, "p", {"p/__init__.py": init, f"p/core{EXTENSION}": module("core")})
    damage(site / f"p/core{EXTENSION}")
    assert imports(environment, "p") is (expected != "fails")
    assert row("p")["verdict"] == expected


def test_every_missing_library_is_named(row, site, tmp_path):
    flags = linking(tmp_path, "libone.so.1", "libtwo.so.2")
    install(site, "p", {f"p/core{EXTENSION}": (module("core"), *flags)})
    assert row("p")["reason"].endswith("it needs libone.so.1, libtwo.so.2, which cannot be found")


def test_a_library_is_found_among_the_builds_for_some_cpus(row, environment, site, tmp_path):
    flags = linking(tmp_path / "glibc-hwcaps/x86-64-v2", "libfast.so.1")
    core = (module("core"), *flags, f"-Wl,-rpath,{tmp_path}")
    install(site, "p", {"p/__init__.py": "from . import core", f"p/core{EXTENSION}": core})
    assert imports(environment, "p")
    assert row("p")["verdict"] == "runs"


@pytest.fixture
def chain(site):
    """An extension that needs libsparse, which needs `link_new` from another package's libjit."""
    search = "-Wl,--enable-new-dtags,-rpath,$ORIGIN:$ORIGIN/../jit"
    install(site, "jit", {"jit/libjit.so.12": ("int link_new;", "-Wl,-soname,libjit.so.12")})
    sparse = "extern int link_new; int solve(void) { return link_new; }"
    files = {
        "p/__init__.py": "from . import core",
        "p/libsparse.so": (sparse, "-Wl,-soname,libsparse.so", site / "jit/libjit.so.12", search),
        f"p/core{EXTENSION}": (
            module("core"),
            "-Wl,--no-as-needed",
            site / "p/libsparse.so",
            search,
        ),
    }
    install(site, "p", files)


def test_a_symbol_is_looked_for_in_the_library_that_would_be_loaded(
    row, environment, chain, tmp_path, monkeypatch
):
    assert imports(environment, "p")
    assert row("p")["verdict"] == "runs"

    old = library(tmp_path / "old/libjit.so.12", "int link_old;", "-Wl,-soname,libjit.so.12")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(old.parent))
    assert not imports(environment, "p")
    found = row("p")
    assert found["verdict"] == "fails"
    assert "p/libsparse.so needs the symbol link_new" in found["reason"]
    assert found["reason"].endswith(str(old))
    assert "LD_LIBRARY_PATH" in found["cure"]


def test_a_dependency_that_lost_a_symbol_fails_its_user(row, environment, site, chain):
    library(site / "jit/libjit.so.12", "int link_old;", "-Wl,-soname,libjit.so.12")
    assert not imports(environment, "p")
    assert row("p")["reason"].endswith("libraries that are found: jit/libjit.so.12")


@pytest.mark.parametrize(
    ("imported", "numpy", "expected"),
    [("core", "2.1.0", "fails"), ("core", "1.26.4", "runs"), ("_core", "2.1.0", "runs")],
)
def test_an_extension_for_numpy_1_fails_beside_numpy_2(row, site, imported, numpy, expected):
    text = f"module compiled against ABI version\\0numpy.{imported}._multiarray_umath"
    install(site, "p", {f"p/core{EXTENSION}": module("core", f'const char text[] = "{text}";')})
    write(site, {f"numpy-{numpy}.dist-info/METADATA": f"Name: numpy\nVersion: {numpy}\n"})
    assert row("p")["verdict"] == expected


def test_a_library_that_is_opened_for_the_gpu_is_named(row, site):
    source = module("core", cuda("sm_90") + 'const char name[] = "libcublas.so.99";')
    install(site, "p", {f"p/core{EXTENSION}": source})
    found = row("p", "--gpu", "h100")
    assert found["verdict"] == "probably"
    assert "it opens libcublas.so.99, which cannot be found" in found["reason"]
    found = row("p", "--gpu", "h100", "--require", "p")
    assert found["verdict"] == "fails"
    assert found["cure"].startswith("Install libcublas.so.99")

    install(site, "blas", {"blas/libcublas.so.99": "int a;"})
    assert row("p", "--gpu", "h100", "--require", "p")["verdict"] == "runs"


@pytest.mark.parametrize(
    ("init", "reason"),
    [
        ("import dep", "importing it needs dep, which is not installed"),
        ("from . import helper", "importing it needs p/helper.py, which is missing"),
        ("def later():\n  import dep, p.helper", ""),
    ],
)
def test_a_module_that_is_gone_matters_if_the_import_needs_it(row, environment, site, init, reason):
    files = {"p/__init__.py": init, "p/helper.py": "", f"p/core{EXTENSION}": module("core")}
    install(site, "p", files)
    write(site, {"p-1.0.dist-info/METADATA": "Name: p\nVersion: 1.0\nRequires-Dist: dep\n"})
    (site / "p/helper.py").unlink()
    assert imports(environment, "p") is (not reason)
    assert row("p")["reason"] == reason


def test_an_extension_among_the_tests_does_not_stand_for_its_package(row, site, tmp_path):
    large = module("check", "char table[100000] = {1};")
    files = {
        f"p/core{EXTENSION}": module("core"),
        f"p/tests/check{EXTENSION}": (large, *linking(tmp_path, "libgone.so.1")),
    }
    install(site, "p", files)
    assert row("p")["verdict"] == "runs"


def test_a_requirement_that_python_provides_is_not_missed(cli, tmp_path):
    folder = tmp_path / "packages"
    install(folder, "p", {"p/__init__.py": "import argparse", f"p/core{EXTENSION}": module("core")})
    metadata = "Name: p\nVersion: 1.0\nRequires-Dist: argparse\n"
    write(folder, {"p-1.0.dist-info/METADATA": metadata})
    assert cli("doctor", "--json", "--python", folder, "--gpu", "none").json["fits"]


def test_a_record_may_hold_an_absolute_path(row, site, tmp_path):
    install(
        site, "p", {"p/__init__.py": "from . import core", f"p/core{EXTENSION}": module("core")}
    )
    record = site / "p-1.0.dist-info/RECORD"
    record.write_text(f"{tmp_path}/libgone.so,,\n{record.read_text()}")
    assert row("p")["verdict"] == "unknown"


def test_a_record_full_of_zeros_is_passed_over(row, site):
    install(
        site, "p", {"p/__init__.py": "from . import core", f"p/core{EXTENSION}": module("core")}
    )
    with (site / "p-1.0.dist-info/RECORD").open("ab") as record:
        record.write(bytes(2**18))
    assert row("p", "--gpu", "none", "--run")["verdict"] == "runs"


def test_reading_sources_gives_no_warning(tmp_path, recwarn):
    write(tmp_path, {"p/__init__.py": "if x == '\\d':\n    import p.a"})
    assert "p.a" in imported_modules(tmp_path, {"p"})
    assert not recwarn


def test_a_file_that_may_lack_a_library_may_not_lack_a_symbol(row, site, tmp_path):
    install(site, "qt", {"qt/libqt.so.6": ("int old;", "-Wl,-soname,libqt.so.6")})
    uses = module("QtCore", "extern int new; int f(void) { return new; }")
    files = {f"PyQt6/QtCore{EXTENSION}": (uses, "-Wl,--no-as-needed", site / "qt/libqt.so.6")}
    install(site, "PyQt6", files)
    assert "needs the symbol new" in row("pyqt6")["reason"]
    assert row("pyqt6")["verdict"] == "fails"


@pytest.mark.parametrize(("torch", "expected"), [("2.5.1", "fails"), ("2.6.0", "runs")])
def test_a_newer_torch_loads_its_own_nvjitlink_first(
    row, site, tmp_path, monkeypatch, torch, expected
):
    soname, good = "-Wl,-soname,libnvJitLink.so.12", "nvidia/lib/libnvJitLink.so.12"
    install(site, "jit", {good: ("int link_new;", soname)})
    uses = "extern int link_new; int f(void) { return link_new; }"
    search = "-Wl,--enable-new-dtags,-rpath,$ORIGIN/../../nvidia/lib"
    files = {
        "torch/version.py": f"__version__ = {torch!r}\ncuda = None\n",
        "torch/lib/libc10.so": (uses, "-Wl,-soname,libc10.so", site / good, search),
    }
    install(site, "torch", files)
    old = library(tmp_path / "old/libnvJitLink.so.12", "int link_old;", soname)
    monkeypatch.setenv("LD_LIBRARY_PATH", str(old.parent))
    assert row("torch")["verdict"] == expected


@pytest.mark.parametrize(("requires", "expected"), [("six", "fails"), ("cuda-pathfinder", "runs")])
def test_pathfinder_loads_pips_libraries_first(
    row, site, tmp_path, monkeypatch, requires, expected
):
    soname, good = "-Wl,-soname,libcublas.so.13", "nvidia/lib/libcublas.so.13"
    install(site, "blas", {good: ("int gemm;", soname)})
    uses = "extern int gemm; int f(void) { return gemm; }"
    search = "-Wl,--enable-new-dtags,-rpath,$ORIGIN/../nvidia/lib"
    install(site, "p", {"p/lib.so": (uses, site / good, search)})
    write(site, {"p-1.0.dist-info/METADATA": f"Name: p\nVersion: 1.0\nRequires-Dist: {requires}\n"})
    old = library(tmp_path / "old/libcublas.so.13", "int other;", soname)
    monkeypatch.setenv("LD_LIBRARY_PATH", str(old.parent))
    assert row("p")["verdict"] == expected


@pytest.mark.parametrize("main", ["libcufile.so.0", "libnvshmem_host.so.3"])
def test_a_plug_in_of_a_library_may_lack_its_own_libraries(row, site, tmp_path, main):
    network = linking(tmp_path, "libverbs.so.1")
    files = {
        f"p/{main}": ("char largest[99999] = {1};", f"-Wl,-soname,{main}"),
        "p/transport.so.1": ("int a;", *network, site / "p" / main, "-Wl,-rpath,$ORIGIN"),
    }
    install(site, "p", files)
    assert row("p")["verdict"] == "runs"
