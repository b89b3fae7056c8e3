"""Functions for `hwconfig precompile`, which the GPU tests use too.

As a program, it calls one on the GPU, saves its results, and prints what happened as JSON.
"""

import importlib
import json
import sys
import time

import torch
import triton

IMPORTS = {
    "fastops": "fastops.triton_ops",
    "liger": "liger_kernel.transformers.rms_norm",
    "gla": "fla.ops.gla",
}


def fastops(device):
    """Run with HWCONFIG_DISABLE=fastops._cuda, so that dispatch comes to the Triton candidate."""
    import fastops

    results = []
    for dtype in (torch.bfloat16, torch.float32):
        x = torch.randn(512, 4096, device=device, dtype=dtype)
        results.append(fastops.rmsnorm(x, torch.randn(4096, device=device, dtype=dtype)))
    return results


def liger(device):
    from liger_kernel.transformers.rms_norm import LigerRMSNorm

    norm = LigerRMSNorm(4096).to(device, torch.bfloat16)
    x = torch.randn(2048, 4096, device=device, dtype=torch.bfloat16, requires_grad=True)
    y = norm(x)
    y.backward(torch.randn_like(y))
    return [y, x.grad, norm.weight.grad]


def gla(device):
    from fla.ops.gla import chunk_gla

    q, k, v, g = torch.randn(4, 2, 1024, 4, 128, device=device, dtype=torch.bfloat16)
    return chunk_gla(q, k, v, torch.nn.functional.logsigmoid(g), output_final_state=True)


def main(name, results_path):
    hits = []
    triton.knobs.compilation.listener = lambda cache_hit, **rest: hits.append(cache_hit)
    importlib.import_module(IMPORTS[name])
    torch.manual_seed(0)
    torch.zeros(1, device="cuda").item()
    start = time.perf_counter()
    results = globals()[name](torch.device("cuda", 0))
    torch.cuda.synchronize()
    seconds = time.perf_counter() - start
    torch.save([result.detach().cpu() for result in results], results_path)
    print(json.dumps({"seconds": seconds, "hits": sum(hits), "misses": hits.count(False)}))


if __name__ == "__main__":
    main(*sys.argv[1:])
