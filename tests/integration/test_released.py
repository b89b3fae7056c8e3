"""What the last release did still holds. released.py has the cases, and says how to record them."""

import json
import shutil

import pytest
import released
from support import DATA, need, need_x86, write

EXPECTED = json.loads((released.RELEASED / "expected.json").read_text())


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    need_x86()
    need("gcc")
    return released.prepare(tmp_path_factory.mktemp("released"))


def is_default(value, where):
    if where.endswith("/ spec / gpu"):
        return value is True
    if isinstance(value, dict):
        return all(is_default(item, f"{where} / {key}") for key, item in value.items())
    return value is None or value is False or value in ("", [], "<any>")


def losses(old, new, where="", stored=False):
    """A line for each part of `old` that `new` lacks. A `stored` file may leave defaults out."""
    found = []
    if old == "<any>":
        pass
    elif isinstance(old, dict) and "includes" in old and isinstance(new, dict):
        for word in sorted(set(old["includes"].split()) - set(new["includes"].split())):
            found.append(f"{where}: {word} is gone")
    elif isinstance(old, dict) and isinstance(new, dict):
        for key, value in old.items():
            inner = f"{where} / {key}"
            if key in new:
                found += losses(value, new[key], inner, stored)
            elif not (stored and is_default(value, inner)):
                found.append(f"{inner}: was {json.dumps(value)}, and is gone")
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, value in enumerate(old):
            found += losses(value, new[index], f"{where} / {index}", stored)
    elif type(old) is not type(new) or old != new:
        found.append(f"{where}: was {json.dumps(old)}, and is {json.dumps(new)}")
    return found


def assert_survives(old, new):
    found = losses(released.without_prose(old), new, stored=True)
    assert not found, "\n".join(found)


def record_in(package):
    return json.loads((package / "_hwconfig.json").read_text())


def frozen_record(folder, package, line):
    """Freeze, and give the record that the current code wrote."""
    (package / "_hwconfig.py").unlink(missing_ok=True)  # so that there is work to do
    one_line = json.dumps(record_in(package))
    (package / "_hwconfig.json").write_text(one_line)
    status, _ = released.call(folder, line)
    assert status in (0, 1)  # 1: something needs a rebuild
    assert (package / "_hwconfig.json").read_text() != one_line, "it was not written again"
    return released.without_prose(record_in(package))


def test_every_case_is_recorded():
    assert list(EXPECTED) == list(released.CASES)


def test_the_comparison_allows_additions_and_nothing_else():
    old = {"a": 1, "b": [None], "c": {"includes": "x y"}, "d": "<any>"}
    assert not losses(old, {**old, "c": {"includes": "x y z"}, "d": 5, "e": 0})
    assert losses(old, {"a": True, "b": [False], "c": {"includes": "x"}}) == [
        " / a: was 1, and is true",
        " / b / 0: was null, and is false",
        " / c: y is gone",
        ' / d: was "<any>", and is gone',
    ]
    assert losses({"a": 0, "b": []}, {}, stored=True) == [" / a: was 0, and is gone"]


@pytest.mark.parametrize("case", EXPECTED)
def test_a_result_still_holds(folder, case):
    stored = case.startswith("run:") and "probe" in case.split()
    found = losses(EXPECTED[case], released.observe(folder, case), case, stored)
    assert not found, "\n".join(found)


@pytest.mark.parametrize("project", ["pure", "cpu"])
def test_an_installed_record_opens_whole(folder, project):
    site = released.install(folder, project)
    old = record_in(site / "demo")
    new = frozen_record(folder, site / "demo", f"env={site.name} freeze demo")
    # More files may be generated, and none may be forgotten.
    assert set(old.pop("files")) <= set(new.get("files", ()))
    assert_survives(old, new)


def test_a_record_with_gpu_code_opens_whole(folder, tmp_path):
    package = write(tmp_path / "fastops", {"__init__.py": ""})
    shutil.copy(DATA / "format-1-record.json", package / "_hwconfig.json")
    old = record_in(package)
    new = frozen_record(folder, package, f"env=unset freeze {package} --target h200.json")
    for key in ("spec", "toolchain", "compiled", "binaries"):
        assert_survives({key: old[key]}, new)


@pytest.mark.parametrize("name", ["h200.json", "a100.json", "mi300.json", "arm.json"])
def test_a_profile_opens_whole(folder, name):
    site = released.install(folder, "pure")
    line = f"env={site.name} freeze demo --reset --target {name} --gpu none"
    new = frozen_record(folder, site / "demo", line)["target"]["stated"]["profile"]
    old = json.loads((folder / name).read_text())
    del old["format"]
    assert_survives(old, new)
