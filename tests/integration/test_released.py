"""What every release did still holds. released.py says how to record one."""

import copy
import csv
import functools
import json
import shutil

import pytest
import released
from released import RELEASED
from support import DATA, need, need_x86, write

EXPECTED = {
    path.parent.name: json.loads(path.read_text())
    for path in sorted(RELEASED.glob("*/expected.json"))
}
RESULTS = [(release, case) for release, results in EXPECTED.items() for case in results]
INSTALLED = [(r, case.split()[1]) for r, case in RESULTS if case.startswith("installed:")]
RECORDS = [DATA / "format-1-record.json", *sorted(RELEASED.glob("*/records/*.json"))]
PROFILES = sorted([*RELEASED.glob("profiles/*.json"), *RELEASED.glob("*/profiles/*.json")])


@pytest.fixture(scope="module")
def folder_for(tmp_path_factory):
    """Gives the folder in which a release's cases run."""
    need_x86()
    need("gcc")

    @functools.cache
    def prepared(release):
        return released.prepare(tmp_path_factory.mktemp(release), RELEASED / release)

    return prepared


def data_name(path):
    return path.relative_to(DATA).as_posix()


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


def corrected(case, result):
    """A recorded result, less what was wrong in it."""
    if "doctor --json" not in case or "damaged" not in result["output"]["packages"]:
        return result
    # doctor passed a package whose only extension is truncated, and so cannot be imported.
    result = copy.deepcopy(result)
    row = result["output"]["packages"]["damaged"]
    row.update(
        verdict="fails", findings={"fails": {**row["findings"]["unknown"], "verdict": "fails"}}
    )
    result["status"], result["output"]["fits"] = 1, False
    return result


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
    assert {"1f5874c", "74eafbf"} <= set(EXPECTED)
    assert {case for _, case in RESULTS} == set(released.CASES)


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


@pytest.mark.parametrize(("release", "case"), RESULTS)
def test_a_result_still_holds(folder_for, release, case):
    stored = case.startswith("run:") and "probe" in case.split()
    now = released.observe(folder_for(release), case)
    found = losses(corrected(case, EXPECTED[release][case]), now, case, stored)
    assert not found, "\n".join(found)


@pytest.mark.parametrize(("release", "project"), INSTALLED)
def test_an_installed_record_opens_whole(folder_for, release, project):
    folder = folder_for(release)
    site = released.install(folder, project)
    old = record_in(site / "demo")
    new = frozen_record(folder, site / "demo", f"env={site.name} plugged=h200 freeze demo")
    if old.pop("open", False):  # freezing plans it for this machine, and drops the code that adapts
        del old["target"], old["compiled"], old["files"]
    # More files may be generated, and none may be forgotten.
    assert set(old.pop("files", ())) <= set(new.get("files", ()))
    assert_survives(old, new)


@pytest.mark.parametrize(("release", "project"), INSTALLED)
def test_a_frozen_package_still_uninstalls_whole(folder_for, release, project):
    folder = folder_for(release)
    site = released.install(folder, project)
    assert released.call(folder, f"env={site.name} plugged=h200 freeze demo")[0] == 0
    rows = csv.reader((site / "demo-1.0.dist-info/RECORD").read_text().splitlines())
    listed = {site / name: digest for name, digest, _ in rows if not name.endswith(".pyc")}
    files = [path for path in site.glob("demo/**/*") if path.is_file() and path.suffix != ".pyc"]
    assert {path: released.digest_of(path) for path in files} == {
        path: digest for path, digest in listed.items() if path.is_relative_to(site / "demo")
    }


@pytest.mark.parametrize("path", RECORDS, ids=data_name)
def test_a_record_with_gpu_code_opens_whole(folder_for, tmp_path, path):
    old = json.loads(path.read_text())
    package = write(tmp_path / old["spec"]["package"], {"__init__.py": ""})
    shutil.copy(path, package / "_hwconfig.json")
    folder, line = folder_for("1f5874c"), f"env=unset freeze {package}"
    stated = frozen_record(folder, package, line)["target"]["stated"]
    assert_survives(old["target"]["stated"], stated)
    new = frozen_record(folder, package, f"{line} --target h200.json")
    for key in ("spec", "toolchain", "compiled", "binaries"):
        assert_survives({key: old[key]}, new)


@pytest.mark.parametrize("path", PROFILES, ids=data_name)
def test_a_profile_opens_whole(folder_for, path):
    folder = folder_for("1f5874c")
    site = released.install(folder, "pure")
    line = f"env={site.name} freeze demo --reset --target {path} --gpu none"
    new = frozen_record(folder, site / "demo", line)["target"]["stated"]["profile"]
    old = json.loads(path.read_text())
    del old["format"]
    assert_survives(old, new)
