"""Triton's facts, against real Triton wheels."""

import pytest
from support import EXTRAS, SITE, evaluate, extra, project, write

from hwconfig.probe.packages.source import defined_names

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


@pytest.mark.parametrize("version", VERSIONS)
def test_the_frozen_facts_equal_what_importing_gives(facts, version):
    site = extra(f"triton-{version}")
    imported, found = (
        evaluate([site, extra("torch")], "facts", IMPORTED),
        facts(python=site, gpu="9.0"),
    )
    assert {name: found[name] for name in imported} == imported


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


@pytest.mark.field_case(18)
def test_triton_is_not_usable_on_an_arch_that_its_ptxas_lacks(facts):
    site = extra("triton-3.3.1")
    found = facts(python=site, gpu="10.0 10.3")
    assert (
        found["WHY"]["TRITON_USABLE"]
        == "the ptxas of Triton 3.3.1 does not know sm_103. Install a Triton that supports sm_103"
    )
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
