"""hwconfig.testing."""

import sys

from support import ROOT, build, need, project, run, write

CONSUMER_TESTS = """
    import pytest, demo
    from demo import _hwconfig, _v
    from hwconfig.testing import frozen_for as block

    @pytest.mark.parametrize(("gpu", "stages", "op"), [("h100", 4, "cos"), ("a100", 2, "sin")])
    def test_each(frozen_for, gpu, stages, op):
        constants = frozen_for("demo", gpu=gpu)
        import demo._v
        from demo import _hwdispatch
        assert (demo.STAGES, _hwdispatch.op.__name__) == (stages, op)
        assert _hwconfig is constants and _hwconfig.HAS_GPU and demo._v is _v

    def test_restored():
        with pytest.raises(KeyError), block("demo", gpu="h100"):
            raise KeyError
        import demo as again
        assert again is demo and _hwconfig.HAS_GPU is False and demo.STAGES == 2
"""


def test_a_consumers_tests_run_as_if_frozen_for_another_target(tmp_path):
    need("gcc")
    options = 'constants.TMA = "gpu.tma"\ndispatch.op = [{ use = "math:cos", when = "TMA" }, { use = "math:sin" }]'
    files = {"demo/__init__.py": "from ._hwconfig import TMA\nSTAGES = 4 if TMA else 2"}
    site = build(project(tmp_path / "p", options, files, extensions={"_v": ["_v.c"]})).site
    tests = write(tmp_path / "t", {"test_it.py": CONSUMER_TESTS})
    env = {"PYTHONPATH": f"{site}:{ROOT}", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": 1}
    assert (
        "3 passed"
        in run(
            sys.executable,
            "-m",
            "pytest",
            "-p",
            "hwconfig.pytest_plugin",
            tests,
            env=env,
            cwd=tests,
        ).stdout
    )


def test_frozen_for_needs_no_build(tmp_path, monkeypatch):
    from hwconfig.testing import frozen_for

    monkeypatch.syspath_prepend(project(tmp_path, 'constants.X = "cpu.sve"'))
    with frozen_for("demo", cpu="neoverse_v2") as constants:
        assert constants.X is True
    assert not list(tmp_path.rglob("_hw*"))
