"""The project as a whole: its docs do what they say, and its layers hold."""

import re

from support import ROOT, copy_source, need, run, shared

from hwconfig.data.constants import CONSTANTS
from hwconfig.data.triton import MATH_FALLBACKS
from hwconfig.data.vendors import VENDORS
from hwconfig.settings.variables import CHECKS, SETTINGS, variable

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def doc(name):
    return (ROOT / "docs" / name).read_text()


def commands(text):
    return "".join(re.findall(r"^```sh\n(.*?)^```", text, re.MULTILINE | re.DOTALL))


def test_the_tutorial_runs_as_written(tmp_path):
    need("gcc", "python3")
    clone = copy_source(ROOT, tmp_path / "clone")
    output = run("bash", "-e", "-c", commands(doc("tutorial.md")), cwd=clone).stdout
    assert "statistics 3.0" in output
    assert "tiny fits, and could do better." in output
    assert output.splitlines()[-1].startswith("numpy")


def test_the_readmes_first_command_installs_and_shows_the_facts(tmp_path):
    need("python3")
    first = commands((ROOT / "README.md").read_text()).partition("\ntests/run")[0]
    output = run("bash", "-e", "-c", first, cwd=copy_source(ROOT, tmp_path / "clone")).stdout
    assert re.search(r"HAS_GPU +False\n", output)
    assert re.search(r"HAS_FLASHINFER +False\n", output)
    assert (
        re.search(r"^```\n( +haswell.*?)```", PAGES[0].read_text(), re.MULTILINE | re.DOTALL)[1]
        in output
    )


def test_links_lead_somewhere():
    for page in PAGES:
        for path, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text()):
            headings = re.findall(
                r"^#+ (.*)", (page.parent / (path or page.name)).read_text(), re.MULTILINE
            )
            slugs = [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]
            assert not anchor or anchor in slugs, (page.name, path, anchor)
    assert all(f"docs/{page.name}" in PAGES[0].read_text() for page in PAGES[1:])


def test_the_reference_names_everything_public():
    for name, row in CONSTANTS.items():
        cell = row.type.replace("|", "\\|")
        assert f"`{name}` | `{cell}` | {row.doc}" in doc("constants.md")
    assert all(f"`{variable(name)}`" in doc("settings.md") for name in SETTINGS)
    assert all(f"`{name}`" in doc("extensions.md") for name in CHECKS)
    assert all(name in doc("triton.md") for name in [*MATH_FALLBACKS, *VENDORS])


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
