"""precompile on torch code that reads tensors' values, or that uses torch.compile."""

import json
import re

import pytest
from support import SITE, extra, need, venv, write

from hwconfig.runtime.fit.triton_cache import PRECOMPILED_MANIFEST

MODEL = """
    import torch, triton
    import triton.language as tl

    @triton.jit
    def scale(out, count):
        tl.store(out, count)

    def batch(device):
        labels = torch.arange(40, device=device).view(2, 20)
        labels[0, 12:] = -100
        return labels

    def reads(device):
        labels = batch(device)
        mask = labels != -100
        lengths = torch.tensor([3, 0, 2], device=device)
        labels[1, [0, 2]] += 1
        rows = torch.zeros(3, dtype=torch.int32, device=device)
        torch.cumsum(lengths, 0, out=rows)
        return [
            mask.sum().item(), bool(mask.all()), f"{mask.float().mean():.2f}", rows.tolist(),
            labels[mask].tolist(), mask.nonzero().cpu().tolist(), labels.unique().tolist(),
            labels.masked_select(mask).shape, torch.where(mask)[1].tolist(),
            lengths.repeat_interleave(lengths).tolist(), lengths.bincount().tolist(),
            torch.equal(labels, labels.clone()), list(range(lengths[0])),
            torch.empty(3).copy_(lengths).tolist(), lengths.new_tensor([7]).item(),
            labels.t().reshape(-1).to(torch.int16).tolist(),
        ]

    class Loss(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            return x.sum()

        @staticmethod
        def backward(context, gradient):
            scale[(1,)](gradient, (batch(gradient.device) >= 0).sum().item())  # in backward
            assert torch.equal(gradient, torch.tensor(1.0, device=gradient.device))
            return gradient.expand(4)

    @torch.compile
    def never_called(x):
        return x

    @torch.compile(dynamic=True)
    def double(x):
        return x * 2

    def warm(device):
        assert reads(device) == reads("cpu"), (reads(device), reads("cpu"))
        assert batch(device).nonzero().is_cuda
        Loss.apply(torch.empty(4, device=device, requires_grad=True)).backward()

        counts = torch.zeros(1, dtype=torch.int32, device=device)
        scale[(1,)](counts, 5)
        assert counts.item() > 1  # a kernel's output
        huge = torch.randn(2**40, device=device)
        assert torch.isfinite(huge).all() and not huge.isnan().any() and huge[5].item()
        experts = torch.empty(256, 8, device=device).topk(2).indices
        assert all(experts.flatten().bincount(minlength=8).tolist())
        try:
            huge.nonzero()
        except BaseException as error:
            assert "too many to stand in for" in str(error)
        else:
            raise AssertionError("it read them all")

        torch.compile(lambda x: x, backend="eager")(double(counts))
        torch.compile(torch.nn.ReLU())(counts)
"""


@pytest.fixture
def arguments(tmp_path):
    need("gcc")
    paths = f"{extra('triton-3.9.0')}\n{extra('torch')}"
    write(venv(tmp_path / "env") / SITE, {"extras.pth": paths})
    write(tmp_path, {"model.py": MODEL})
    return ["--python", tmp_path / "env", "--cache", "cache", "--gpu", "h100"]


def test_reads_get_stand_ins_and_torch_compile_gets_a_warning(tmp_path, cli, arguments):
    output = cli("precompile", "model:warm", *arguments, "--keep-going")
    assert "model.scale  2 compiled" in output.out

    # The batch has 32 labels, so the backward pass gets the kernel for a multiple of 16.
    found = set()
    for path in tmp_path.glob("cache/*/scale.ttir"):
        pattern = r"ptr<(\w+)>.*%count: i32( \{tt.divisibility)?"
        dtype, divisible = re.search(pattern, path.read_text()).groups()
        found.add((dtype, bool(divisible)))
    assert found == {("f32", True), ("i32", False)}

    def note_for(comment):
        lines = (tmp_path / "model.py").read_text().splitlines()
        [number] = [number for number, line in enumerate(lines, 1) if line.endswith(comment)]
        return re.findall(rf"note: {tmp_path}/model.py:{number} (.*)", output.err)

    assert note_for("# in backward") == ["read a tensor, and got values computed on the CPU."]
    assert note_for("# a kernel's output") == ["read a tensor, and got made-up values."]

    assert (
        "hwconfig: warning: model:warm uses torch.compile (in model.double, "
        "torch.nn.modules.activation.ReLU). Inductor's kernels are not precompiled, and need a C "
        "compiler at run time."
    ) in output.err
    manifest = json.loads((tmp_path / "cache" / PRECOMPILED_MANIFEST).read_text())
    assert manifest["using_torch_compile"] == ["model:warm"]
