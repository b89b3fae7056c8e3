"""An adaptive wheel, built without a look at the GPU, on a real one."""

import pytest
from support import build, evaluate, example


@pytest.fixture(scope="module")
def site(real_gpu, tmp_path_factory):
    folder = example("adaptive", tmp_path_factory.mktemp("adaptive") / "p")
    return build(folder, target="portable").site


def test_a_child_forked_after_the_first_import_runs_the_best_kernel(site):
    setup = """
        import os, array, reducer
        if not os.fork():
            os._exit(7 if reducer.total(array.array("f", range(1000))) == 499500 else 1)
        status = os.waitstatus_to_exitcode(os.wait()[1])
        import torch
        is_hopper = torch.cuda.get_device_capability()[0] == 9
    """
    expression = "[status, is_hopper, reducer._hwdispatch.total.__module__]"
    status, is_hopper, module = evaluate(site, expression, setup)
    assert (status, module) == (7, "reducer._hopper" if is_hopper else "reducer._cuda")


def test_torch_compile_traces_constants_and_ops(site):
    setup = """
        import torch
        from reducer import _hwconfig, _hwdispatch, _hwruntime
        @torch.compile(fullgraph=True)
        def layer(x):
            x = _hwdispatch.for_device(x.device).compact(x * _hwconfig.THREADS).float()
            threads = _hwruntime.constants_for(x.device).THREADS
            return _hwdispatch.compact(x / threads * _hwruntime.device_info(0)["warp_size"])
        result = layer(torch.ones(4, device="cuda"))
    """
    assert evaluate(site, "[result.tolist(), str(result.dtype)]", setup) == [
        [32] * 4,
        "torch.bfloat16",
    ]
