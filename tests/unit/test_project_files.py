"""Reading a project: malformed tables, its layout, and extensions that setup.py leaves out."""

import pytest
from support import BACKEND, ROOT, build, evaluate, failed_build, hook, write

from hwconfig.data.distributions import OWN_REQUIREMENTS
from hwconfig.errors import HwconfigError
from hwconfig.project import pyproject
from hwconfig.project.spec import Extension, Spec

HEAD = '[project]\nname = "demo"\nversion = "1"\n'
MALFORMED = {
    HEAD + '[tool.setuptools.ext-modules]\nname = "demo._x"': "in double brackets",
    HEAD + '[tool.setuptools]\npackage-dir = "src"': "package-dir = { \"\" = 'src' }",
    '[[project]]\nname = "demo"': "Write [project], in single brackets",
    HEAD + 'dependencies = "numpy"': "Write dependencies = ['numpy']",
    HEAD + "dependencies = [\"numpy; os_name ~= 'posix'\"]": "cannot be evaluated",
    HEAD + "dependencies = [\"numpy; 'a' in extras\"]": "in extras",
    HEAD + "dependencies = [1]": "project.dependencies[0]",
    HEAD + 'optional-dependencies = ["numpy"]': "must be a table",
    HEAD + 'optional-dependencies.fast = "numpy"': "optional-dependencies.fast",
    HEAD + '[[tool.setuptools.ext-modules]]\nsources = ["x.c"]': "it has no name",
    HEAD + '[tool.setuptools]\npackages = "demo"': "Write packages = ['demo']",
    HEAD + '[tool.setuptools.packages.find]\nwhere = "src"': "Write where = ['src']",
    HEAD + '[build-system]\nrequires = "setuptools"': "build-system.requires",
    HEAD + "[[tool]]": "bad tool (pyproject.toml)",
    "[project]\nname = 1": "must be a string",
}


@pytest.mark.parametrize(("text", "words"), MALFORMED.items(), ids=MALFORMED.values())
def test_a_malformed_table_is_one_message(tmp_path, cli, capsys, text, words):
    from hwconfig.build_hooks import backend

    write(tmp_path, {"pyproject.toml": text, "demo/__init__.py": ""})
    assert words in cli("render", ".", "--out", "out", status=2).err
    assert words in cli("init", status=2).err
    with pytest.raises(SystemExit, match="2"):
        backend.get_requires_for_build_wheel()
    assert words in capsys.readouterr().err


def test_what_only_setuptools_reads_is_one_message_too(tmp_path):
    write(tmp_path / "p", {"pyproject.toml": HEAD + 'authors = "me"', "demo/__init__.py": ""})
    assert failed_build(tmp_path / "p") == (
        "hwconfig: setuptools refuses pyproject.toml: `project.authors` must be array.\n"
    )


@pytest.mark.parametrize(
    "files",
    [
        {"src/demo/ops.py": ""},
        {"src/demo/ops.py": "", "setup.py": "setup()"},
        {
            "python/demo/__init__.py": "",
            "csrc/x.cu": "",
            "tests/__init__.py": "",
            "pyproject.toml": 'build-system.build-backend = "scikit_build_core.build"',
        },
        {"demo/__init__.py": "", "docs/conf.py": "", "setup.py": "raise SystemExit"},
        {"python/__init__.py": "", "setup.py": "setup(package_dir={'demo': 'python'})"},
        {"python/demo/__init__.py": "", "src/gpu/x.cu": "", "setup.py": "setup(package_dir=ROOT)"},
        {"demo/__init__.py": "", "src/gpu/x.cu": "", "setup.py": "setup(packages=find())"},
    ],
)
def test_the_package_is_found_without_running_setup_py(tmp_path, files):
    write(tmp_path, {"pyproject.toml": '[project]\nname = "other"', **files})
    assert pyproject.read_spec(tmp_path).package == "demo"


def test_a_project_that_names_its_package_is_read_without_setuptools(tmp_path):
    write(tmp_path, {"pyproject.toml": '[tool.hwconfig]\npackage = "demo"'})
    setup = f"import hwconfig; hwconfig.configure({str(tmp_path)!r})"
    assert evaluate(ROOT, "'setuptools' in sys.modules", setup) is False


def test_an_extension_that_setup_py_leaves_out_is_skipped(tmp_path):
    files = {
        "pyproject.toml": f"""
            [build-system]
            requires = []
            build-backend = "{BACKEND}"
            [tool.hwconfig]
            extensions."demo._x".variants = true
            constants.FAST = "built._x"
        """,
        "setup.py": """
            import os
            from setuptools import Extension, setup
            modules = [] if os.getenv("SKIP") else [Extension("demo._x", ["x.c"])]
            setup(name="demo", version="1", packages=["demo"], ext_modules=modules)
        """,
        "demo/__init__.py": "",
    }
    folder = write(tmp_path / "p", files)
    found = build(folder, SKIP=1).constants
    assert found["FAST"] is False
    assert "does not declare it" in found["WHY"]["FAST"]
    hook(folder, "build_sdist", "out", env={"SKIP": 1})


@pytest.mark.parametrize(
    ("listed", "script", "declared", "skipped"),
    [
        ("demo._fast", "Extension('demo._fast')", [], True),
        ("demo._cuda", "for kind in ['cpu', 'cuda']: pass", ["demo._cpu"], True),
        ("demo._fast", "setup(ext_modules=helper.modules())", [], True),
        ("demo._fsat", "setup(ext_modules=[Extension('demo._fast')])", [], False),
        ("demo.fast", "setup(ext_modules=[Extension('demo._fast')])", ["demo._fast"], False),
        ("dmeo._fast", "Extension(package + '._fast')", [], False),
        ("demo._other", "setup(ext_modules=helper.modules())", ["demo._fast"], False),
        ("demo._fast", "setup()", [], False),
    ],
)
def test_a_skip_is_told_from_a_typo(tmp_path, listed, script, declared, skipped):
    write(tmp_path, {"setup.py": script})

    def complete():
        return pyproject.complete(
            Spec(extensions={listed: Extension()}),
            tmp_path,
            {},
            name="demo",
            packages=["demo"],
            sources=dict.fromkeys(declared),
            dependencies=(),
            extras=(),
        )

    if skipped:
        assert complete().extensions[listed].undeclared
    else:
        with pytest.raises(HwconfigError, match="declares no such extension"):
            complete()


def test_the_table_of_our_own_requirements_is_current():
    assert list(OWN_REQUIREMENTS) == pyproject.read_document(ROOT)["project"]["dependencies"]


def test_an_extension_that_was_listed_after_the_build_needs_another(tmp_path):
    files = {"pyproject.toml": '[tool.hwconfig.extensions."demo._x"]', "setup.py": "'demo._x'"}
    with pytest.raises(HwconfigError, match="Build the project again"):
        pyproject.read_spec(write(tmp_path, files), built=Spec(package="demo"))
