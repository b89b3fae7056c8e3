"""The small part of benchmarks/doctor_score.py: doctor against real imports of published wheels."""

import sys

import pytest
from support import ROOT, extra, need, need_x86, run, write

#: A doctor with no --run, which gives orjson the same VERDICT everywhere.
STAND_IN = """
    import json
    print(json.dumps({"packages": [{"name": "orjson", "verdict": "VERDICT", "reason": "a guess"}]}))
"""


@pytest.fixture
def score():
    need_x86()
    need("qemu-x86_64")
    command = [
        sys.executable,
        ROOT / "benchmarks/doctor_score.py",
        "--cache",
        extra("doctor-score"),
    ]
    return lambda *arguments: run(*command, *arguments, env={"PIP_NO_INDEX": 1}).stdout


def test_doctor_agrees_with_real_imports(score):
    output = score("small")
    assert (
        "\ndoctor\n"
        "  native: 5 environments, 3 broken; false failures: 0; false passes: 0, of which an import reveals 0\n"
        "  nehalem: 2 environments, 0 broken; false failures: 0; false passes: 0, of which an import reveals 0\n"
    ) in output
    assert "false failure:" not in output
    assert "false pass:" not in output


@pytest.mark.parametrize(
    ("verdict", "case", "miss"),
    [
        ("fails", "orjson", "false failure: orjson (native): orjson: a guess"),
        (
            "runs",
            "orjson-arm",
            "false pass: orjson-arm (native): orjson: import: ModuleNotFoundError",
        ),
    ],
)
def test_the_score_reports_a_wrong_doctor(score, tmp_path, verdict, case, miss):
    main = STAND_IN.replace("VERDICT", verdict)
    write(tmp_path, {"hwconfig/__init__.py": "", "hwconfig/__main__.py": main})
    output = score(case, "--checkout", tmp_path)
    assert miss in output
    assert "doctor --run was not scored" in output
