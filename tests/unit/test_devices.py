"""Ops and constants for one device, also under torch.compile."""

import pytest
from support import A100, H200, evaluate, extra, project

import hwconfig

RTX4090 = "NVIDIA GeForce RTX 4090|8|9|128|101376|75497472"
L4 = "NVIDIA L4|8|9|58|101376|50331648"

OPTIONS = """
    constants.FP8 = "gpu.fp8"
    constants.WIDE = "gpu.sm_count>=100"
    dispatch.op = [
      { use = "demo.ops:hopper", when = "gpu.wgmma" },
      { use = "demo.ops:wide", when = "gpu.fp8 and WIDE" },
      { use = "demo.ops:ada", when = "gpu.fp8" },
      { use = "demo.ops:gpu", when = "HAS_GPU" },
      { use = "demo.ops:cpu" },
    ]
    dispatch.ops = [{ use = "demo.ops", when = "HAS_GPU" }]
"""
OPS = "".join(
    f"def {name}(x=0): return x + {number}\n"
    for number, name in enumerate(["cpu", "gpu", "ada", "wide", "hopper"])
)
IMPORTS = "from demo import _hwconfig as c, _hwdispatch as d, _hwruntime as r\n"


@pytest.fixture(params=["", "adaptive = true"], ids=["frozen", "adaptive"])
def rendered(request, tmp_path):
    def render(**settings):
        folder = project(tmp_path / "p", request.param + OPTIONS, {"demo/ops.py": OPS})
        hwconfig.configure(folder, **settings).write(folder / "demo")
        return folder

    return render


def test_each_device_has_its_own_ops_and_constants(rendered, gpus):
    gpus(H200, A100, RTX4090, L4)
    expression = (
        "[[d.for_device(n).op.__name__, r.constants_for(n).SM_ARCH, r.constants_for(n).FP8]"
        " for n in (0, 'cuda:1', 2, 3, 'cuda', 'cpu')]"
    )
    assert evaluate(rendered(), expression, IMPORTS) == [
        ["hopper", 90, True],
        ["gpu", 80, False],
        ["wide", 89, True],
        ["ada", 89, True],
        ["hopper", 90, True],
        ["cpu", None, False],
    ]


def test_for_arch_serves_an_arch_that_was_not_compiled(rendered, gpus):
    gpus(RTX4090)
    assert evaluate(rendered(gpu="8.0 9.0a"), "d.for_arch('sm_89').op.__name__", IMPORTS) in (
        "ada",
        "wide",  # an adaptive package knows the card's size
    )


def test_a_whole_module_as_a_candidate(rendered, gpus):
    gpus(H200)
    setup = (
        IMPORTS + "try: d.for_device('cpu').ops.cpu\nexcept NotImplementedError as e: why = str(e)"
    )
    name, why = evaluate(rendered(), "[d.ops.__name__, why]", setup)
    assert (name, why.splitlines()[0]) == ("demo.ops", "ops has no implementation here.")


def test_all_of_it_can_first_be_used_inside_torch_compile(rendered, gpus):
    gpus(H200)
    setup = f"""
        import torch
        {IMPORTS}
        @torch.compile(fullgraph=True, backend="eager")
        def layer(x):
            x = d.op(x) if c.FP8 else x
            x = d.for_arch("sm_80").op(x)
            x = d.for_device(x.device).op(x) + d.for_device(0).op(x)
            return x + r.device_info(0)["sm_count"] + r.constants_for(0).SM_ARCH + r.constants_for(x.device).FP8
    """
    found = evaluate([rendered(), extra("torch")], "layer(torch.zeros(1)).item()", setup)
    assert found == 5 + 9 + 132 + 90


def test_a_device_that_is_not_one_is_refused_in_words(rendered, gpus):
    gpus(H200)
    setup = IMPORTS + "try: r.device_info(None)\nexcept TypeError as e: why = str(e)"
    assert evaluate(rendered(), "[why, r.device_info('cuda:0')['arch']]", setup) == [
        "expected an ordinal or a torch.device, and got None",
        "sm_90",
    ]
