"""Constants with values: their cases, and every place that a value reaches."""

import json
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import constants_in, need, project, run, write

import hwconfig
from hwconfig import render
from hwconfig.plan import plan_build, plan_constants
from hwconfig.plan.record import parse_record
from hwconfig.project.options import parse_options
from hwconfig.project.pyproject import read_spec
from hwconfig.target.model import Cpu, Gpu, Package, Packages, Target
from hwconfig.target.toolchain import Toolchain

OPTIONS = """
    [tool.hwconfig.constants]
    NUM_WARPS = [{ value = [2, 4], when = "gpu.sm==9.*" }, { value = [2, 4, 8] }]
    BLOCK = [{ value = 128, when = "gpu.sm>=9.0" }, { value = 64, when = "gpu.cuda" }]
    BACKEND = [{ value = "fa-3", when = "gpu.wgmma" }, { value = "plain" }]
    EPSILON = [{ value = -1e-5 }]
    WIDE = "BLOCK>=128"
    PLAIN = "BACKEND==plain and BACKEND!='fa-3' and EPSILON<0,>=-1e-5"
    SOME = "BLOCK"
"""
NAMES = ("NUM_WARPS", "BLOCK", "BACKEND", "WIDE", "PLAIN", "SOME")


@pytest.fixture
def folder(tmp_path):
    return project(tmp_path / "p", OPTIONS)


@pytest.mark.parametrize(
    ("gpu", "values"),
    [
        ("9.0", [(2, 4), 128, "fa-3", True, False, True]),
        ("8.0", [(2, 4, 8), 64, "plain", False, True, True]),
        ("8.0 9.0", [(2, 4, 8), 64, "plain", False, False, True]),
        ("none", [(2, 4, 8), None, "plain", False, True, False]),
    ],
)
def test_the_first_true_case_gives_the_value(folder, facts, gpu, values):
    found = facts(folder, cpu="avx2", gpu=gpu)
    assert [found[name] for name in NAMES] == values
    assert "NUM_WARPS" not in found["WHY"]


def test_each_arch_has_its_own_value(folder, facts):
    by_arch = facts(folder, cpu="avx2", gpu="8.0 9.0")["BY_ARCH"]
    assert [by_arch[arch]["NUM_WARPS"] for arch in ("sm_80", "sm_90")] == [(2, 4, 8), (2, 4)]
    assert [by_arch[arch]["WIDE"] for arch in ("sm_80", "sm_90")] == [False, True]
    assert "EPSILON" not in by_arch["sm_90"]


def test_an_unknown_case_is_passed_over_with_a_reason(folder, facts):
    found = facts(folder, target="portable")
    assert [found[name] for name in NAMES] == [(2, 4, 8), None, "plain", None, True, None]
    assert found["WHY"]["NUM_WARPS"].startswith("(2, 4) is passed over: gpu.sm==9.* is unknown")
    assert found["WHY"]["BLOCK"].startswith("no case is true: gpu.sm>=9.0 is unknown")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("X = 3", "must be a rule, a list of cases or a probe"),
        ("X = [2, 4]", "must be a rule, a list of cases or a probe"),
        ("X = []", "must be a rule, a list of cases or a probe"),
        ('X = [{ when = "torch" }]', "constants.X[0] (pyproject.toml): it has no value"),
        ("X = [{ valeu = 1 }]", "Did you mean value?"),
        ("X = [{ value = [1.0, nan] }]", "nan is not a finite number"),
        ("X = [{ value = { a = 2020-01-01 } }]", "2020-01-01 is a date or a time"),
        ("X = [{ value = 99999999999999999999 }]", "does not fit TOML's 64 bits"),
        (f"X = [{{ value = {'[' * 30}{']' * 30} }}]", "nested deeper than the limit of 20"),
        ('X = [{ value = 1, when = "gpu.tmb" }]', "constants.X[0].when"),
        ('X = [{ value = 1, when = "Y" }]\nY = "X"', "Y -> X -> Y"),
        ('X = [{ value = [1] }]\nY = "X>1"', "X takes no comparison"),
        ('X = [{ value = 1 }]\nY = "X>1.2.3"', "expected a number"),
        ('X = [{ value = "flash" }]\nY = "X==flahs"', "Did you mean flash?"),
        ('X = [{ value = "a" }]\nY = "X>a"', "only with == and !="),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_case_is_named(tmp_path, error, options, words):
    assert words in error(project(tmp_path, f"[tool.hwconfig.constants]\n{options}"))


SCALARS = st.one_of(
    st.booleans(),
    st.integers(-(2**63), 2**63 - 1),
    st.floats(allow_nan=False, allow_infinity=False),
    st.text(max_size=60),
)
VALUES = st.recursive(
    SCALARS,
    lambda inner: (
        st.lists(inner, max_size=3).map(tuple) | st.dictionaries(st.text(), inner, max_size=3)
    ),
    max_leaves=8,
)


def _as_toml_gives(value):
    return json.loads(json.dumps(value))


@settings(max_examples=25)
@given(VALUES)
def test_any_value_survives_the_module_and_the_record(value):
    options = {"package": "demo", "constants": {"X": [{"value": _as_toml_gives(value)}]}}
    spec = parse_options({"tool": {"hwconfig": options}})
    packages = Packages({name: Package(False) for name in spec.detect})
    target = Target(Cpu("x86_64"), Gpu(False), packages=packages)
    files = render.package_files(plan_build(target, spec, Toolchain()))
    module = {}
    exec(files["_hwconfig.py"], module)
    assert repr(module["X"]) == repr(value)
    record = parse_record(files["_hwconfig.json"], "of a test")
    again = plan_constants(record.target, record.spec, record.toolchain, record.compiled)
    assert render.package_files(again)["_hwconfig.py"] == files["_hwconfig.py"]


def test_scalars_reach_c_cmake_and_the_shell(tmp_path, cli):
    need("gcc", "cmake")
    odd = 'a "b" $(c) ${d}; */ ??/ é\\'
    options = f"{OPTIONS}    ODD = [{{ value = {json.dumps(odd)} }}]\n"
    out = tmp_path / "out"
    cli("render", project(tmp_path / "p", options), "--out", out, "--cpu", "avx2", "--gpu", "9.0")
    program = """
        #include <stdio.h>
        #include "hwconfig.h"
        #ifdef HWCONFIG_NUM_WARPS
        #error
        #endif
        int main(void) { printf("%d %g %s", HWCONFIG_BLOCK, -HWCONFIG_EPSILON, HWCONFIG_ODD); }
    """
    script = 'include(hwconfig.cmake)\nmessage("${HWCONFIG_BLOCK}${HWCONFIG_NUM_WARPS} ${HWCONFIG_EPSILON}")'
    write(out, {"main.c": program, "show.cmake": script})
    run("gcc", "main.c", "-o", "main", cwd=out)
    assert run(out / "main").stdout == f"128 1e-05 {odd}"
    assert run("cmake", "-P", "show.cmake", cwd=out).stderr == "128 -1e-05\n"
    shell = '. ./hwconfig.env; printf %s "$HWCONFIG_ODD"'
    assert run("sh", "-c", shell, cwd=out).stdout == odd
    assert constants_in(out)["ODD"] == odd


def test_explain_and_matrix_show_values(folder, cli, tmp_path):
    out = tmp_path / "out"
    cli("render", folder, "--out", out, "--cpu", "avx2", "--gpu", "8.0 9.0")
    explained = cli("explain", "block", out, "--json").json
    assert explained["value"] == 64
    assert [case["status"] for case in explained["cases"]] == ["no", "chosen"]
    assert {arch: each["value"] for arch, each in explained["by_arch"].items()} == {
        "sm_80": 64,
        "sm_90": 128,
    }
    text = cli("explain", "NUM_WARPS", out).out
    assert text.startswith("NUM_WARPS = (2, 4, 8)\n")
    assert "on sm_90  (2, 4): gpu.sm==9.* is true: the GPU is sm_90" in text
    table = cli("matrix", folder, "--gpu", "a100", "--gpu", "h100").out
    rows = [" ".join(line.split()) for line in table.splitlines()]
    assert {"NUM_WARPS (2, 4, 8) (2, 4)", "BACKEND 'plain' 'fa-3'"} <= set(rows)


def test_a_value_may_shadow_any_built_in_constant(tmp_path):
    names = ("GPU_FEATURES", "SM_ARCH", "DISPATCH", "NOTES", "FINGERPRINT", "PACKAGES", "GPUS")
    options = "\n".join(f'constants.{name} = [{{ value = "x y" }}]' for name in names)
    configuration = hwconfig.configure(project(tmp_path / "p", options), cpu="avx2", gpu="9.0")
    configuration.write(tmp_path / "out")
    found = constants_in(tmp_path / "out")
    assert {found[name] for name in names} == {"x y"}
    assert found["HAS_TORCH"] is False
    assert "#define HWCONFIG_GPU_TMA 1" in (tmp_path / "out/hwconfig.h").read_text()


def test_stubs_give_mypy_the_types_of_values_and_ops(tmp_path):
    dispatch = """
    [tool.hwconfig.dispatch]
    scale = [{ use = "absent:scale" }, { use = "demo.plain:scale" }]
    str = [{ use = "demo.plain:Kernels.name" }]
    sampling = [{ use = "absent.sampling" }, { use = "demo.plain" }]
    compiled = [{ use = "demo._x:sum" }]
    foreign = [{ use = "absent.kernels:run" }]
    """
    plain = """
        def scale(x: float, *, by: int = 2) -> float:
            return x * by

        class Kernels:
            @staticmethod
            def name() -> bytes:
                return b""
    """
    user = """
        from demo import _hwconfig as hw, _hwdispatch as ops
        from demo._hwdispatch import scale
        reveal_type(hw.NUM_WARPS)
        reveal_type(hw.BLOCK)
        reveal_type(scale(1.0, by=3))
        reveal_type(ops.str())
        reveal_type(ops.sampling.scale(1.0))
        reveal_type(ops.for_arch("sm_90").scale(1.0, by=3))
        reveal_type(ops.for_device(0).scale(1.0))
        reveal_type(ops.compiled(1))
        reveal_type(ops.for_device(0).foreign(1))
        ops.for_device(0).scale("one")
    """
    files = {"demo/plain.py": plain, "user.py": user}
    folder = project(tmp_path, OPTIONS + dispatch, files, extensions={"_x": ["_x.c"]})
    write(folder / "demo", render.stubs(read_spec(folder)))
    result = run(sys.executable, "-m", "mypy", "--strict", "user.py", cwd=folder, status=1)
    *revealed, mistake, _summary = result.stdout.replace("builtins.", "").splitlines()
    assert [line.partition("Revealed type is ")[2].strip('"') for line in revealed] == [
        *("tuple[int, ...]", "int | None", "float", "bytes", "float", "float", "float"),
        *("Any", "Any"),
    ], result.stdout
    assert mistake.startswith("user.py:12: error: Argument 1")


def test_stubs_catch_a_misspelt_key_and_pass_a_projects_ruff(tmp_path):
    options = 'triton.math = true\ndispatch.op = [{ use = "os:getcwd" }]'
    user = 'from demo._hwruntime import device_info as d\nd(0)["sm_count"] * 2\nd(0)["sm_cuont"]'
    folder = project(tmp_path, options, {"user.py": user})
    stubs = render.stubs(read_spec(folder))
    write(folder / "demo", stubs)
    result = run(sys.executable, "-m", "mypy", "--strict", "user.py", cwd=folder, status=1)
    assert result.stdout.startswith(
        'user.py:3: error: TypedDict "_DeviceInfo" has no key "sm_cuont"'
    )
    rules = ("--isolated", "--target-version=py312", "--select=A,E,F,I,N,PYI,RUF,UP")
    run(sys.executable, "-m", "ruff", "check", *rules, *stubs, cwd=folder / "demo")
