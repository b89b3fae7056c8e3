"""hwconfig doctor --run, where importing the top package does not show everything."""

import pytest
from binaries import EXTENSION, install
from support import need, need_x86, write

BROKEN = "void absent(void); void *PyInit_fast(void) { absent(); return 0; }"
FALLS_BACK = "try:\n    from . import fast\nexcept ImportError:\n    fast = None"
OTHER_PYTHON = ".cpython-38-x86_64-linux-gnu.so"


@pytest.fixture
def verdicts(cli, environment):
    need_x86()
    need("gcc")

    def call(*options):
        result = cli("doctor", "--json", "--python", environment, *options, status=1).json
        return {r["name"]: r["verdict"] for r in result["packages"] if r["verdict"] != "runs"}

    return call


def test_the_largest_extension_is_imported_unless_there_is_a_fallback(verdicts, site):
    packages = {
        "lazy": {f"fast{EXTENSION}": BROKEN, "api.py": "from . import fast"},
        "late": {f"fast{EXTENSION}": BROKEN, "api.py": FALLS_BACK},
        "early": {f"fast{OTHER_PYTHON}": BROKEN, "__init__.py": FALLS_BACK},
        "opened": {f"fast{EXTENSION}": "int no_module;"},
        "twofold": {f"fast{EXTENSION}": "int no_module;", "win.pyd": "MZ" * 2**15},
        "vendors": {f"other/fast{EXTENSION}": BROKEN},
    }
    for name, files in packages.items():
        install(site, name, {f"{name}/{file}": text for file, text in files.items()})
    found = verdicts("--run")
    assert {name for name in found if found[name] != "probably"} == {"lazy"}
    assert found["lazy"] == "fails"


def test_pure_python_is_imported_where_its_requirements_give_a_reason(verdicts, site):
    install(site, "core")
    install(site, "cffi")
    requirements = {"opens": "cffi", "picky": "core>=2", "content": "core>=1"}
    for name, requirement in requirements.items():
        install(site, name, {f"{name}/__init__.py": "1 / 0"})
        metadata = f"Name: {name}\nVersion: 1.0\nRequires-Dist: {requirement}\n"
        write(site, {f"{name}-1.0.dist-info/METADATA": metadata})
    assert verdicts("--run") == {"opens": "fails", "picky": "fails"}
