"""Finding modules in this process and in another, and names with dots."""

import sys
from dataclasses import replace
from unittest.mock import MagicMock

import pytest
from support import ROOT, evaluate, fake_package, write

from hwconfig.probe.packages import environment as environments
from hwconfig.probe.packages.distributions import installed_packages, probe_packages
from hwconfig.project.spec import Spec
from hwconfig.target.model import Package
from hwconfig.target.packages import Arrivals, Seen, settle

NAMES = ("fi", "fi.sampling", "fi.gone", "fi.sampling.x", "fi.bare.deep", "nv.dnn", "no.such")


@pytest.fixture
def folder(tmp_path):
    site = tmp_path / "site"
    fake_package(site, "fi", "0.6", "fi-python", text="raise SystemExit(1)")
    return write(
        site,
        {
            "fi/sampling.py": "",
            "fi/bare/deep.py": "",
            "nv/blas/__init__.py": "",
            "nv/dnn/__init__.py": "",
            "nv_blas-1.dist-info/RECORD": "nv/blas/__init__.py,,",
            "nv_dnn-9.dist-info/RECORD": "nv/dnn/__init__.py,,",
        },
    )


def test_this_process_sees_what_a_child_sees_and_imports_nothing(folder):
    setup = f"""
        import os, pathlib
        from hwconfig.probe.packages.environment import current
        from hwconfig.probe.packages.interpreter import inspect
        here = current({NAMES})
        there = inspect(pathlib.Path(sys.executable), {NAMES}, os.environ, "")
    """
    expression = (
        "[here == there, sorted(here.modules), {'fi', 'nv', 'packaging'} & set(sys.modules)]"
    )
    modules = ["fi", "fi.bare", "fi.bare.deep", "fi.sampling", "nv", "nv.dnn"]
    assert evaluate([ROOT, folder], expression, setup) == [True, modules, []]


def test_mocks_and_blocked_imports_do_not_mislead(folder, monkeypatch):
    monkeypatch.syspath_prepend(folder)
    monkeypatch.setitem(sys.modules, "fi", None)
    monkeypatch.setitem(sys.modules, "no", MagicMock())
    monkeypatch.setitem(sys.modules, "nv", MagicMock())
    with monkeypatch.context() as patch:
        patch.setattr(sys, "meta_path", [MagicMock(), object(), *sys.meta_path])
        environment = environments.current(NAMES)
    packages = installed_packages(Spec(detect=NAMES), environment, {}, {}, "here")
    versions = {name: each.version for name, each in packages.by_name.items() if each.present}
    assert versions == {"fi": "0.6", "fi.sampling": "0.6", "fi.bare.deep": "0.6", "nv.dnn": "9"}
    assert {each.present for each in packages.by_name.values()} == {True, False}


PENDING = Arrivals(dependencies={"fi": Package(True, pending=True)})


@pytest.mark.parametrize(
    ("seen", "stated", "arrivals", "expected"),
    [
        (Seen.EVERYTHING, {}, None, [True, False, False]),
        (Seen.EVERYTHING, {"fi": Package(True)}, None, [True, False, False]),
        (Seen.EVERYTHING, {"fi": Package(True, "2.0")}, None, [None, None, False]),
        (Seen.EVERYTHING, {"fi": Package(False)}, None, [False, False, False]),
        (Seen.EVERYTHING, {"no_such": Package(True)}, None, [True, False, True]),
        (Seen.EVERYTHING, {}, PENDING, [None, None, False]),
        (Seen.TOP_LEVEL, {}, None, [None, None, False]),
    ],
)
def test_a_module_follows_its_package(folder, monkeypatch, seen, stated, arrivals, expected):
    names = ("fi.sampling", "fi.gone", "no.such")
    monkeypatch.syspath_prepend(folder)
    found = probe_packages(environments.current(names), {}, "here")
    if seen is Seen.TOP_LEVEL:
        found = replace(found, by_name={"fi": found.by_name["fi"]})
    settled = settle(names, found, seen, stated, arrivals)
    assert [each.present for each in settled.by_name.values()] == expected


def test_a_folder_that_is_no_environment_is_called_so(tmp_path, error):
    assert "has no bin/python, and holds no installed packages" in error(python=str(tmp_path))
