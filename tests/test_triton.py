"""Triton's facts and the math module, against real Triton wheels."""

import json
import os
import sys

import pytest
from support import EXTRAS, ROOT, SITE, evaluate, extra, project, run, write

import hwconfig
from hwconfig.data.math import MATH_FUNCTIONS
from hwconfig.probe.source import defined_names

NEWEST = "3.9.0"
# Any others that are unpacked beside these two are tested as well.
VERSIONS = sorted({"3.3.1", NEWEST, *(path.stem[7:] for path in EXTRAS.glob("triton-3*.done"))})
MATH = "triton.math = true"

IMPORTED = """
    import importlib, triton
    from triton.backends import backends
    def has(module, *names):
        try:
            return all(hasattr(importlib.import_module("triton." + module), name) for name in names)
        except ImportError:
            return False
    old = has("tools.experimental_descriptor", "create_1d_tma_descriptor", "create_2d_tma_descriptor")
    new, stable = has("tools.tensor_descriptor", "TensorDescriptor"), has("language", "make_tensor_descriptor")
    maps = has("language.extra.cuda", *(f"experimental_device_tensormap_create{n}d" for n in (1, 2)))
    facts = {
        "TRITON_VERSION": triton.__version__, "TRITON_USABLE": "nvidia" in backends,
        "TRITON_EXPERIMENTAL_HOST_TMA": old, "TRITON_TENSOR_DESCRIPTOR_HOST_TMA": new, "TRITON_TMA": old or new,
        "TRITON_STABLE_TMA_API": stable, "TRITON_TMA_DEVICE": stable or maps,
    }
"""


def with_math(folder, **overrides):
    hwconfig.configure(project(folder, MATH), **overrides).write(folder / "demo")
    return folder


def math_check(folder, path, *arguments, env=None):
    env = {
        "PYTHONPATH": os.pathsep.join(map(str, [folder, *path])),
        "TRITON_CACHE_DIR": folder / "cache",
        **(env or {}),
    }
    return json.loads(
        run(sys.executable, ROOT / "tests/math_check.py", *arguments, env=env).stdout.splitlines()[
            -1
        ]
    )


@pytest.mark.parametrize("version", VERSIONS)
def test_the_frozen_facts_equal_what_importing_gives(tmp_path, facts, version):
    site = extra(f"triton-{version}")
    imported, found = (
        evaluate([site, extra("torch")], "facts", IMPORTED),
        facts(python=site, gpu="9.0"),
    )
    assert {name: found[name] for name in imported} == imported
    for gpu, backend in (("9.0", "cuda"), ("gfx942", "hip")):
        setup = f"from demo import _hwmath as m\nfrom triton.language.extra.{backend} import libdevice as own"
        expression = "[getattr(m, n) is getattr(own, n) if hasattr(own, n) else getattr(m, n).__name__ == '_fallback_' + n for n in m.__all__[1:]]"
        for known in ({"python": site}, {"packages": "triton"}):
            folder = with_math(tmp_path / f"{backend}{len(str(known))}", gpu=gpu, **known)
            assert evaluate([folder, site], expression, setup) == [True] * 27


@pytest.mark.parametrize(
    "body",
    [
        "    inner = 1\n",
        '    text = """\nphantom = 1\n"""\n',
        "    return [\n1,\n]\n",
        "# note\n    inner = 1\n",
    ],
)
def test_a_functions_body_neither_hides_nor_adds_a_name(tmp_path, body):
    source = (
        f"@wrap\ndef first(\n    x,\n):\n{body}\nlast = 2\ndef second():\n{body}def short(): pass"
    )
    found = defined_names(write(tmp_path, {"m.py": source}), "m")
    assert found == {"first", "last", "second", "short"}


@pytest.mark.parametrize("target", ["sm_90", "gfx942"])
def test_all_functions_compile_ahead_of_time(tmp_path, target):
    site = extra(f"triton-{NEWEST}")
    sizes = math_check(with_math(tmp_path, gpu=target, python=site), [site], "compile", target)
    assert [name.split()[0] for name, size in sizes.items() if size] == list(MATH_FUNCTIONS)


def test_every_fallback_matches_float64_in_tritons_interpreter(tmp_path):
    path = [extra(f"triton-{NEWEST}"), extra("torch")]
    errors = math_check(with_math(tmp_path, gpu="none"), path, "cpu", env={"TRITON_INTERPRET": 1})
    wrong = {name: error for name, error in errors.items() if error[0] > 1}
    assert (wrong, len(errors)) == ({}, 51)


def test_prefer_native_and_no_patching(tmp_path):
    site = extra(f"triton-{NEWEST}")
    setup = """
        from triton.language.extra.cuda import libdevice
        before = dict(vars(libdevice))
        from demo._hwmath import prefer_native
        def cbrt(x): ...
        def mine(x): ...
    """
    expression = "[prefer_native(cbrt) is libdevice.cbrt, prefer_native(mine) is mine, vars(libdevice) == before]"
    assert (
        evaluate([with_math(tmp_path, gpu="9.0", python=site), site], expression, setup)
        == [True] * 3
    )


@pytest.mark.field_case(18)
def test_triton_is_not_usable_on_an_arch_that_its_ptxas_lacks(facts):
    site = extra("triton-3.3.1")
    found = facts(python=site, gpu="10.0 10.3")
    assert found["WHY"]["TRITON_USABLE"] == "the ptxas of Triton 3.3.1 does not know sm_103"
    assert [each["TRITON_USABLE"] for each in found["BY_ARCH"].values()] == [True, False]


@pytest.mark.parametrize(
    ("gpu", "usable", "tma", "blackwell"),
    [
        ("6.1", False, False, False),
        ("8.0", True, False, False),
        ("10.3", True, True, True),
        ("12.0", True, True, False),
        ("gfx942", True, False, False),
        ("ascend", False, False, False),
        ("none", False, False, False),
    ],
)
def test_capabilities_follow_the_gpu(facts, gpu, usable, tma, blackwell):
    found = facts(python=extra(f"triton-{NEWEST}"), gpu=gpu)
    assert [found[f"TRITON_{name}"] for name in ("USABLE", "TMA", "DATACENTER_BLACKWELL_TMA")] == [
        usable,
        tma,
        blackwell,
    ]


def test_the_cache_key_follows_tritons_files_and_the_arch(facts):
    def key(version, gpu):
        return facts(python=extra(f"triton-{version}"), gpu=gpu)["TRITON_CACHE_KEY"]

    assert key(NEWEST, "9.0") == key(NEWEST, "h100")
    assert len({key(NEWEST, "9.0"), key(NEWEST, "8.0"), key("3.3.1", "9.0")}) == 3


def test_one_install_of_a_project_that_depends_on_triton(tmp_path, pip, environment):
    options = (
        MATH
        + '\ndispatch.op = [{ use = "demo.kernel:op", when = "TRITON_USABLE" }, { use = "math:tanh" }]'
    )
    kernel = {"demo/kernel.py": "from ._hwmath import tanh as op"}
    folder = project(tmp_path / "p", options, kernel, 'dependencies = ["triton"]')
    pip(environment, "install", "-f", extra("triton-wheels"), folder, env={"HWCONFIG_GPU": "9.0"})
    found = evaluate(environment / SITE, "op.__module__", "from demo._hwdispatch import op")
    assert found == "triton.language.extra.cuda.libdevice"
