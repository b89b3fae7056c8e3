"""Rules: their syntax, their three values and their reasons."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import A100, H200, fake_package, project

from hwconfig import HwconfigError
from hwconfig.plan import plan_build
from hwconfig.project.spec import Spec
from hwconfig.rules import syntax
from hwconfig.rules.validation import validate
from hwconfig.target.model import Cpu, Gpu, Package, Packages, Target
from hwconfig.target.toolchain import Toolchain


@pytest.fixture
def judge(tmp_path, facts):
    def value(rule, **overrides):
        folder = project(tmp_path / "p", f'detect = ["fi"]\nconstants.X = "{rule}"')
        return facts(folder, **{"cpu": "haswell", "gpu": "none", **overrides})["X"]

    return value


@pytest.mark.parametrize(
    ("rule", "overrides", "value"),
    [
        ("cpu.avx2 and not cpu.avx512f", {}, True),
        ("cpu.x86_64 and not cpu.aarch64 and not cpu.sve", {}, True),
        ("cpu.dotprod", {"cpu": "neoverse_n1"}, True),
        ("cpu.amx", {"cpu": "sapphirerapids"}, True),
        ("cpu.avx2", {"cpu": "", "gpu": "9.0"}, None),
        ("not cpu.avx2", {"cpu": "", "gpu": "9.0"}, None),
        ("cpu.avx2 or gpu.cuda", {"cpu": "", "gpu": "9.0"}, True),
        ("cpu.avx2 and gpu.rocm", {"cpu": "", "gpu": "9.0"}, False),
        ("cpu.avx512f or cpu.avx2 and cpu.sve", {}, False),
        ("gpu.sm>=8.0", {}, False),
        ("gpu.sm<8.0", {"gpu": "gfx942"}, False),
        ("gpu.gfx942 and gpu.rocm and not gpu.bf16", {"gpu": "mi300x"}, True),
        ("gpu.sm>=90", {"gpu": "9.0"}, True),
        ("gpu.sm>=9", {"gpu": "8.9"}, False),
        ("gpu.sm==10.*", {"gpu": "10.3"}, True),
        ("gpu.sm>=8.0,<9.0", {"gpu": "8.0 8.9"}, True),
        ("gpu.sm>=8.6", {"gpu": "8.0 8.9"}, False),
        ("not gpu.sm>=8.6", {"gpu": "8.0 8.9"}, False),
        ("gpu.sm>=8.0", {"gpu": "nvidia"}, None),
        ("gpu.ascend and not gpu.sm>=8.0", {"gpu": "ascend"}, True),
        ("gpu.driver>=13.0", {"gpu": "9.0"}, None),
        ("gpu.driver>=13.0", {"gpu": "9.0", "cuda_driver": "580.65"}, True),
        ("gpu.driver>=570.26", {"gpu": "9.0", "cuda_driver": "12060"}, False),
        ("gpu.smem>=200000", {"gpu": "h100"}, True),
        ("SM_ARCH>=8.6 and HAS_GPU", {"gpu": "9.0"}, True),
        ("SM_ARCH", {}, False),
        ("fi>=2.9,<3", {"packages": "fi==2.9.0a0+abc"}, True),
        ("fi==2.9", {"packages": "fi==2.9.0.dev1"}, True),
        ("fi~=2.8", {"packages": "fi==2.10"}, True),
        ("fi~=2.8.1", {"packages": "fi==2.10"}, False),
        ("fi!=2.*", {"packages": "fi==2.10"}, False),
        ("fi>=1", {"packages": "fi"}, None),
        ("fi>=1 or HAS_FI", {"packages": "-fi"}, False),
    ],
)
def test_value(judge, rule, overrides, value):
    assert judge(rule, **overrides) is value


def test_each_arch_has_its_own_value_and_the_top_level_holds_for_all(tmp_path, facts, gpus):
    gpus(H200, A100)
    found = facts(project(tmp_path, 'constants = { TMA = "gpu.tma", WIDE = "cpu.sse2" }'))
    assert found["TMA"] is False
    assert found["WHY"]["TMA"] == "gpu.tma is false: the GPU is sm_80"
    assert {arch: each["TMA"] for arch, each in found["BY_ARCH"].items()} == {
        "sm_80": False,
        "sm_90": True,
    }
    assert "WIDE" not in found["BY_ARCH"]["sm_90"]


def test_an_own_constant_shadows_a_built_in_one_and_may_use_it(tmp_path, facts):
    folder = project(tmp_path, 'constants = { HAS_GPU = "HAS_GPU and gpu.sm>=9.0", B = "HAS_GPU" }')
    assert [facts(folder, gpu=gpu)["B"] for gpu in ("8.0", "9.0")] == [False, True]


def test_requires_stops_the_build_with_the_reason(tmp_path, error):
    folder = project(tmp_path, 'requires = "gpu.sm>=8.0 and cpu.avx2"')
    assert error(folder, gpu="7.5", cpu="haswell").splitlines()[:2] == [
        "demo requires 'gpu.sm>=8.0 and cpu.avx2', which is false.",
        "  gpu.sm>=8.0 is false: the GPU is sm_75.",
    ]
    assert error(folder, gpu="9.0").endswith("To resolve this, use HWCONFIG_CPU.")


def test_an_unknown_gpu_stops_only_a_project_that_involves_one(tmp_path, facts, error):
    assert facts(project(tmp_path / "a", 'constants.X = "cpu.avx2"'), cpu="avx2")["HAS_GPU"] is None
    folder = project(tmp_path / "b", 'constants.X = "TRITON_USABLE"')
    assert "Set HWCONFIG_GPU" in error(folder, cpu="avx2")
    assert facts(folder, target="portable")["X"] is None


def test_a_bad_rule_points_at_the_spot(tmp_path, error):
    assert error(project(tmp_path, 'constants.X = "cpu.avx2 and gpu.sm==10"')) == (
        "bad rule in tool.hwconfig.constants.X (pyproject.toml): 10 could mean 10.0 or every 10.x.\n"
        "  cpu.avx2 and gpu.sm==10\n"
        "                       ^\n"
        "  Write 10.* or 10.0."
    )


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ('requires = "cpu.avx3"', "Did you mean cpu.avx"),
        ('requires = "flashinfer"', "add it to `detect`"),
        ('requires = "gpu.sm"', "needs a comparison"),
        ('requires = "gpu.tma>1"', "takes no comparison"),
        ('requires = "torch && triton"', "Write and."),
        ('requires = "DISPATCH"', "worked out from the rules"),
        ('requires = ""', "expected a name"),
        (f'requires = "{"(" * 60}torch{")" * 60}"', "nested deeper than the limit of 50"),
        (f'requires = "{"torch or " * 2000}torch"', "longer than the limit"),
        ('constants = { A = "B", B = "A" }', "A -> B -> A"),
        (
            "\n".join(f'constants.C{n} = "C{n + 1}"' for n in range(99))
            + '\nconstants.C99 = "torch"',
            "more than 50 deep",
        ),
        ('constants.lower = "torch"', "not an upper-case name"),
        ("detcet = []", "Did you mean detect?"),
        ('detect = "numpy"', "must be a list"),
        ('detect = ["sgl-kernel"]', "not an import name"),
        ('detect = ["gpu.kernels"]', "taken for a rule's gpu.* term"),
        ('detect = ["a.b", "a_b"]', "HAS_A_B a second time"),
        ('requires = "all(gpu.tma)"', "The only function is any()."),
        ('requires = "any(gpu.tma"', "expected )"),
        ('requires = "runs.a..b"', "After runs. comes an import name"),
        ('requires = "gpu.memory>=80GB"', "expected a number of bytes"),
        ('archs = "8.0 9.0b"', "(from tool.hwconfig.archs)"),
        ('archs = "none"', "names no arch"),
        ('extensions."demo._x" = { torch = "2.10" }', "a range of releases"),
        ('extensions."demo._x" = { gpu = "optinal" }', "Did you mean optional?"),
        ('detect = ["gpu"]', "HAS_GPU a second time"),
        ('package = "dmo"\n[tool.setuptools]\npackages = ["demo"]', "Did you mean demo?"),
        ('dispatch.op = [{ use = "a.b:" }]', "module:function"),
        ('dispatch.op = [{ use = "a:b", if = "x" }]', "Choose from use, when."),
        ("extensions.demo._x = { variants = true }", "a dotted name needs quotes"),
        ('extensions."demo._x" = { variants = ["avx3"] }', "Did you mean avx2?"),
        ('variants.x = { extends = "avx2", features = ["sve"] }', "not a known feature"),
        ('triton.math = ["than"]', "Did you mean tan"),
        ('templates."a.j2" = "../a.py"', "not inside the package"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_option_is_named(tmp_path, error, options, words):
    assert words in error(project(tmp_path, options))


def test_a_reason_names_the_version_found(tmp_path, facts, environment, site):
    fake_package(site, "fi", "0.5")
    found = facts(
        project(tmp_path / "p", 'detect = ["fi"]\nconstants.X = "fi>=0.6"'), python=environment
    )
    assert found["WHY"]["X"] == "fi>=0.6 is false: fi is 0.5"


PIECES = [
    *(
        "and",
        "or",
        "not",
        "(",
        ")",
        ",",
        " ",
        "torch",
        "gpu.sm",
        "cpu.avx2",
        "gpu.driver",
        "X",
        ">=",
    ),
    *("==", "~=", "9.0", "10.*", "1", "*", "__import__('os').abort()", "{{ 1/0 }}", "\n", "\u0663"),
]


def _value(rule, **presence):
    packages = {
        name: Package(value) for name, value in {"torch": True, "triton": None, **presence}.items()
    }
    spec = Spec(detect=tuple(packages), constants={"X": rule})
    validate(spec, "a test")
    target = Target(Cpu("x86_64"), Gpu(False), packages=Packages(packages))
    return plan_build(target, spec, Toolchain()).constants["X"]


@given(st.one_of(st.text(max_size=40), st.lists(st.sampled_from(PIECES), max_size=9).map(" ".join)))
def test_any_text_gives_a_value_or_points_at_a_spot(text):
    try:
        assert _value(text) in (True, False, None)
    except HwconfigError as error:
        shown, caret = error.args[1:3]
        assert caret.strip() == "^"
        assert len(caret) <= len(shown) + 1


TRUTH = st.sampled_from([True, False, None])
EXPRESSIONS = st.recursive(
    st.sampled_from("abc"),
    lambda e: st.one_of(
        e.map("not {}".format),
        e.map("({})".format),
        st.tuples(e, st.sampled_from(["and", "or"]), e).map(" ".join),
    ),
    max_leaves=8,
)


@given(EXPRESSIONS, TRUTH, TRUTH, TRUTH)
def test_a_known_value_holds_however_the_unknowns_turn_out(rule, a, b, c):
    value = _value(rule, a=a, b=b, c=c)
    given_values = {"a": a, "b": b, "c": c}
    for guess in (True, False):
        settled = {name: guess if each is None else each for name, each in given_values.items()}
        assert value in (None, eval(rule, settled))
    assert value is not None or any(
        given_values[t.name] is None for t in syntax.terms(syntax.parse(rule))
    )
