"""The project as a whole: its docs do what they say, and its layers hold."""

import re
import shlex

import pytest
from support import ROOT, commands_in, copy_source, need, run, shared

import hwconfig
from hwconfig.cli.parser import build_parser
from hwconfig.data.constants import CONSTANTS
from hwconfig.data.triton import MATH_FALLBACKS
from hwconfig.data.vendors import VENDORS
from hwconfig.project import options
from hwconfig.rules import names
from hwconfig.settings.variables import CHECKS, INHERITED, OTHER_VARIABLES, SETTINGS, variable

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


def doc(name):
    return (ROOT / "docs" / name).read_text()


def follow(tmp_path, script):
    need("python3")
    return run("bash", "-e", "-c", script, cwd=copy_source(ROOT, tmp_path / "clone")).stdout


@pytest.mark.slow
def test_the_tutorial_that_builds_from_source(tmp_path):
    need("gcc")
    output = follow(tmp_path, commands_in("docs/tutorials/build-from-source.md"))
    assert "statistics 3.0" in output
    assert "tiny fits, and could do better." in output
    assert output.splitlines()[-1].startswith("numpy")


@pytest.mark.slow
def test_the_tutorial_that_publishes_a_wheel(tmp_path):
    output = follow(tmp_path, commands_in("docs/tutorials/publish-one-wheel.md"))
    assert re.search(r"^BLOCK +1024 +4096 +1024$", output, re.MULTILINE)
    explained = re.search(r"explain double twice\n(.*?)```", doc("troubleshooting.md"), re.DOTALL)[
        1
    ]
    assert output.endswith(f"42 1024\n4096\n{explained}")


@pytest.mark.slow
def test_the_readmes_first_command_installs_and_shows_the_facts(tmp_path):
    first, second = commands_in("README.md").splitlines()
    assert re.search(r"HAS_GPU +False\n", follow(tmp_path, first))
    assert second == "tests/run"


def test_the_readmes_rules_are_valid(tmp_path, facts):
    rules = re.search(r"```toml\n(.*?)```", PAGES[0].read_text(), re.DOTALL)[1]
    (tmp_path / "pyproject.toml").write_text(f'{rules}package = "mypkg"')
    found = facts(tmp_path, gpu="h100", packages="-flashinfer,-triton")
    assert (found["IS_HOPPER"], found["HAS_GATHER"]) == (True, False)
    assert found["DISPATCH"] == {"rmsnorm": ("mypkg.reference:rmsnorm",)}


def test_the_matrix_in_the_manual_is_what_the_command_prints(cli, monkeypatch):
    monkeypatch.chdir(ROOT)
    command, table = re.search(
        r"\$ hwconfig (.*?)\n(.*?)```", doc("how-to/test.md"), re.DOTALL
    ).groups()
    assert cli(*shlex.split(command)).out.startswith(table)


def test_links_lead_somewhere():
    for page in PAGES:
        prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
        for link in re.findall(r"\]\((.*?)\)", prose):
            path, _, anchor = link.partition("#")
            text = (page.parent / (path or page.name)).read_text()
            headings = re.findall(r"^#+ (.*)", text, re.MULTILINE)
            slugs = [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]
            assert not anchor or anchor in slugs, (page.name, link)
    listed = {page.relative_to(ROOT / "docs").as_posix() for page in PAGES[1:]} - {"index.md"}
    assert {page for page in listed if f"({page})" not in doc("index.md")} == set()


def missing_from(page, words):
    """The words that the page does not show as code."""
    code = " ".join(re.findall(r"`([^`]+)`", doc(f"reference/{page}.md").replace("```", "`")))
    return {word for word in words if not re.search(rf"(?<![\w-]){re.escape(word)}(?![\w-])", code)}


def test_the_reference_names_everything_public():
    for name, row in CONSTANTS.items():
        cell = row.type.replace("|", "\\|")
        assert f"`{name}` | `{cell}` | {row.doc}" in doc("reference/constants.md")

    (commands,) = (action.choices for action in build_parser()._actions if action.choices)
    flags = {flag for each in commands.values() for flag in each._option_string_actions} - {"-h"}
    settings = {f"--{name.replace('_', '-')}" for name in SETTINGS} - {"--allow"}  # audit's own
    variables = map(variable, {*SETTINGS, *OTHER_VARIABLES} - {"DIR"})
    terms = [f"gpu.{name}" for name in names.GPU_NAMES.difference(VENDORS)]
    expected = {
        "pyproject": [*options._KEYS, *options._EXTENSION_KEYS, "use", "value", "probe", "extends"],
        "rules": [*terms, *names.PREFIXES, *names.TOOLKITS, "has"],
        "settings": [*variables, *INHERITED, *(flags & settings)],
        "commands": [*commands, *(flags - settings), *hwconfig.__all__],
        "build-checks": CHECKS,
        "generated-files": [*MATH_FALLBACKS, "HWCONFIG_DIR"],
        "platforms": VENDORS,
    }
    assert {page: missing_from(page, words) for page, words in expected.items()} == {
        page: set() for page in expected
    }


def test_troubleshooting_quotes_real_messages():
    files = [
        path
        for folder in ("hwconfig", "build_hooks", "templates")
        for path in (ROOT / folder).rglob("*.[pj][y2]")
    ]
    source = re.sub(r'"\s+f?"', "", "".join(path.read_text() for path in files))
    foreign = {"No module named", "no kernel image is available"}
    for message in (
        set(
            re.findall(
                r"^\| `(.*?)`", doc("troubleshooting.md").partition("## With no")[0], re.MULTILINE
            )
        )
        - foreign
    ):
        parts = re.split(r"nvcc|sm_", message)  # these are filled in
        assert all(part.strip() in source for part in parts), message


def test_every_field_case_has_a_test():
    listed = re.findall(r"^\| (\d+) \|", shared("field-cases.md").read_text(), re.MULTILINE)
    tests = "".join(path.read_text() for path in (ROOT / "tests").rglob("test_*.py"))
    covered = re.findall(r"\d+", " ".join(re.findall(r"mark\.field_case\((.*?)\)", tests)))
    assert set(listed) == set(covered)
