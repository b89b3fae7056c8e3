"""hwconfig precompile, with real Tritons in environments that have no hwconfig, and no driver."""

import json
import os
import re
import shutil
import sys
from pathlib import Path

import pytest
from support import DATA, SITE, build, evaluate, extra, need, project, run, venv, write

from hwconfig.probe.packages.interpreter import describe_interpreter
from hwconfig.runtime.fit import triton_cache
from hwconfig.runtime.gpu import cuda

KERNELS = """
    import time
    import triton
    import triton.language as tl

    class Pointer:
        def __init__(self, dtype=tl.float32, address=4096):
            self.dtype, self.address = dtype, address

        def data_ptr(self):
            return self.address

    def measure(call, quantiles):
        start = time.perf_counter()
        call()
        return [time.perf_counter() - start] * 3

    CONFIGS = [triton.Config({"BLOCK": block}) for block in (16, 32, 64)]

    @triton.autotune(CONFIGS, key=["count"], do_bench=measure, cache_results=True)
    @triton.heuristics({"EVEN": lambda args: args["count"] % args["BLOCK"] == 0})
    @triton.jit
    def fill(out, count, BLOCK: tl.constexpr, EVEN: tl.constexpr):
        tl.static_assert(BLOCK < 64)
        tl.store(out + tl.arange(0, BLOCK), 1.0, mask=tl.arange(0, BLOCK) < count)

    @triton.jit
    def mark(out, TAG: tl.constexpr):
        tl.static_assert(TAG >= 0, "no negative tags")
        tl.store(out, TAG)

    def warm(device):
        print("the function prints")
        fill[lambda meta: (triton.cdiv(48, meta["BLOCK"]),)](Pointer(), 48)
        # What a library does differently for each GPU is followed.
        driver = triton.runtime.driver.active
        mark[(1,)](Pointer(), int(driver.get_current_target().arch == 90))
"""

# Triton's own driver class, on the stand-in for libcuda. That of 3.6 would ask torch these things.
REPLAY = """
    import os, triton, kernels
    from triton.backends.nvidia import driver as nvidia
    if triton.__version__.startswith("3.6"):
        active = object.__new__(nvidia.CudaDriver)
        active.utils, active.launcher_cls = nvidia.CudaUtils(), nvidia.CudaLauncher
        active.get_current_device = active.get_current_stream = lambda *device: 0
        active.get_device_capability = lambda device: divmod(int(os.environ["FAKE_CUDA_SM"]), 10)
        triton.runtime.driver.set_active(active)
    hits = []
    triton.knobs.compilation.listener = lambda cache_hit, **rest: hits.append(cache_hit)
    kernels.warm("cuda")
"""


def environment_with(folder, *extras):
    paths = "\n".join(str(extra(name)) for name in extras)
    write(venv(folder) / SITE, {"extras.pth": paths, "kernels.py": KERNELS})
    return folder


@pytest.fixture(scope="module")
def newest(tmp_path_factory):
    need("gcc")
    return environment_with(tmp_path_factory.mktemp("newest"), "triton-3.9.0")


@pytest.fixture(scope="module")
def driver(tmp_path_factory):
    """The folder of a libcuda.so.1 that accepts launches."""
    need("gcc")
    folder = tmp_path_factory.mktemp("driver")
    header = (extra("triton-3.9.0") / "triton/backends/nvidia/include/cuda.h").read_text()
    names = sorted(set(re.findall(r"\bcu[A-Z]\w+", header)))
    rest = [f'int {name}(void) __attribute__((weak, alias("succeed")));' for name in names]
    write(folder, {"rest.c": "\n".join(["int succeed(void) { return 0; }", *rest])})
    sources = [DATA / "libcuda_launches.c", folder / "rest.c"]
    run("gcc", "-shared", "-fPIC", *sources, "-o", folder / "libcuda.so.1")
    return folder


def printed_variables(output):
    return dict(re.findall(r"^  (TRITON_\w+)=(.*)$", output.out, re.MULTILINE))


def replay(environment, driver, sm, variables, expression="hits"):
    """Runs the function in a new process that has no compiler, and no `file` either."""
    env = {**variables, "LD_LIBRARY_PATH": driver, "FAKE_CUDA_SM": sm, "PATH": "/nowhere"}
    return evaluate([], expression, REPLAY, env, python=environment / "bin/python")


def faults(environment, version, archs, variables):
    python = describe_interpreter(str(environment / "bin/python"), os.environ).report()
    return triton_cache.triton_faults({**variables, "PATH": "/nowhere"}, version, archs, python)


@pytest.mark.parametrize(
    ("version", "helpers"), [("3.6.0", "3 C helpers"), ("3.9.0", "1 C helper")]
)
def test_a_second_process_finds_every_kernel_for_two_archs(tmp_path, cli, driver, version, helpers):
    environment = environment_with(tmp_path / "env", f"triton-{version}")
    arguments = ["kernels:warm", "--cache", "cache", "--python", environment]
    output = cli("precompile", *arguments, "--gpu", "a100,h100")

    for gpu in ("sm_80 (A100)", "sm_90 (H100)"):
        assert (
            f"{gpu}, Triton {version}: 3 kernels and {helpers}\n"
            "  kernels.fill  2 compiled, 1 config rejected by the compiler\n"
            "  kernels.mark  1 compiled\n"
        ) in output.out
    assert "the function prints" not in output.out
    assert not list(tmp_path.glob("cache/*/*.autotune.json"))

    variables = printed_variables(output)
    assert variables["TRITON_CACHE_DIR"] == str(tmp_path / "cache")
    for sm in (80, 90):
        assert replay(environment, driver, sm, variables) == [True] * 3
    assert faults(environment, version, ["sm_80", "sm_90"], variables) == []
    assert "for another GPU" in faults(environment, version, ["sm_89"], variables)[0][0]


def test_a_moved_folder_is_reported_and_then_adopted(tmp_path, cli, newest, driver, monkeypatch):
    # The driver is in no usual folder, but it is where it was when precompiling.
    monkeypatch.setenv("TRITON_LIBCUDA_PATH", str(driver))
    arguments = ["precompile", "kernels:warm", "--python", newest, "--gpu", "h100", "--cache"]
    cli(*arguments, "first")
    moved = {"TRITON_CACHE_DIR": str(shutil.copytree(tmp_path / "first", tmp_path / "second"))}

    def doctor(cache, status):
        with monkeypatch.context() as patch:
            patch.setenv("TRITON_CACHE_DIR", str(tmp_path / cache))
            patch.setenv("PATH", "/nowhere")
            return cli("doctor", "--python", newest, "--gpu", "h100", status=status).out

    assert "Triton needs a C compiler" in doctor("empty", status=1)
    assert "is in the wrong place" in doctor("second", status=1)

    assert "kernels.mark  0 compiled, 1 already there" in cli(*arguments, "second").out
    shutil.rmtree(tmp_path / "first")
    assert "triton 3.9.0" in doctor("second", status=0)
    assert replay(newest, driver, 90, moved) == [True] * 3

    path = tmp_path / "second" / triton_cache.PRECOMPILED_MANIFEST
    path.write_text(json.dumps({**json.loads(path.read_text()), "using_torch_compile": ["a:b"]}))
    assert "torch.compile is used by a:b" in doctor("second", status=0)


def test_tune_keeps_what_it_measured(tmp_path, cli, newest, driver, monkeypatch):
    monkeypatch.setenv("LD_LIBRARY_PATH", str(driver))
    monkeypatch.setenv("FAKE_CUDA_SM", "90")
    arguments = ["precompile", "kernels:warm", "--python", newest, "--cache", "cache", "--tune"]
    assert "this machine has sm_90" in cli(*arguments, "--gpu", "a100", status=2).err
    assert not (tmp_path / "cache").exists()

    output = cli(*arguments)
    assert "Tuned on Stand-in: 1 autotuner result\n\n" in output.out
    [stored] = tmp_path.glob("cache/*/fill.autotune.json")
    timings = [timing[0] for _, timing in json.loads(stored.read_text())["configs_timings"]]
    assert 0 < timings[0] != timings[1] < timings[2] == float("inf")
    # Only the best config is loaded.
    variables = printed_variables(output)
    assert variables["TRITON_CACHE_AUTOTUNING"] == "1"
    before = set(tmp_path.glob("cache/**/*"))
    assert replay(newest, driver, 90, variables) == [True] * 2
    assert set(tmp_path.glob("cache/**/*")) == before  # so the folder may be read-only

    # A function that only works on the GPU is still served.
    write(tmp_path, {"faulty.py": FAULTY})
    arguments[1] = "faulty:counts_registers"
    assert "kernels were compiled one at a time" in cli(*arguments).err


def test_amd_and_an_autotuner_with_a_store_of_its_own(tmp_path, cli, newest):
    own = """
        import triton, kernels

        class Storing(triton.runtime.Autotuner):
            def run(self, *args, **kwargs):
                self.nargs = dict(zip(self.arg_names, args))
                try:
                    timings = [self._bench(*args, config=each, **kwargs) for each in self.configs]
                except Exception:
                    timings = "failed"
                with open("stored", "w") as file:
                    print(timings, file=file)

        def warm(device):
            properties = triton.runtime.driver.active.utils.get_device_properties(0)
            assert properties["warpSize"] == 64 and properties["multiprocessor_count"]
            configs = [triton.Config({"TAG": tag}) for tag in (1, 2)]
            Storing(kernels.mark, ["out", "TAG"], configs, [], None, None)[(1,)](kernels.Pointer())
    """
    write(tmp_path, {"own.py": own})
    output = cli("precompile", "own:warm", "--python", newest, "--cache", "c", "--gpu", "gfx942")
    assert "gfx942, Triton 3.9.0: 2 kernels" in output.out
    assert "read the GPU's sm_count, which the target does not give for gfx942" in output.err
    assert len(list(tmp_path.glob("c/*/mark.hsaco"))) == 2
    assert not (tmp_path / "stored").exists()


def test_code_that_asks_the_driver_itself_finds_the_target(tmp_path, cli, newest):
    asks = f"""
        import ast, runpy, subprocess, sys, kernels

        def warm(device):
            here = runpy.run_path({cuda.__file__!r})["cuda_report"]([])
            child = subprocess.check_output([sys.executable, {cuda.__file__!r}], text=True)
            assert here == ast.literal_eval(child.strip()) and here["version"] == 12080
            [gpu] = here["devices"]
            assert (gpu["name"], gpu["arch"], gpu["sm_count"]) == ("NVIDIA H200", "sm_90", 132)
            kernels.mark[(1,)](kernels.Pointer(), 1)
    """
    write(tmp_path, {"asks.py": asks})
    arguments = ["--python", newest, "--cache", "cache", "--gpu", "h200", "--cuda-driver", "12.8"]
    assert "kernels.mark  1 compiled" in cli("precompile", "asks:warm", *arguments).out
    assert "hwconfig-libcuda" not in (tmp_path / "cache/hwconfig-precompiled.json").read_text()


WITH_TORCH = """
    import torch
    from kernels import mark

    class Step(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            return x * 2

        @staticmethod
        def backward(context, gradient):
            assert gradient.device.type == "cuda"
            sm_count = torch.cuda.get_device_properties(gradient.device).multi_processor_count
            mark[(1,)](torch.empty(1, device=gradient.device), sm_count)
            return gradient

    @torch.library.custom_op("demo::op", mutates_args=(), device_types="cuda")
    def op(x: torch.Tensor) -> torch.Tensor:
        out = torch.empty(x.shape, device=x.device, dtype=torch.float16)
        mark[(1,)](out, 2)
        return out

    op.register_fake(lambda x: torch.empty_like(x, dtype=torch.float16))

    def warm(device):
        assert torch.cuda.is_available() and torch.cuda.get_device_capability() == (9, 0)
        assert torch.cuda.get_device_name() == "NVIDIA H200"
        x = torch.randn(2**40, device=device, generator=torch.Generator(device).manual_seed(0))
        with torch.device(device):
            made = [x, torch.ones(1)]
        made += [torch.ones(1).cuda(), torch.ones(1).to("cuda:0"), torch.nn.Linear(1, 1).to(device).weight]
        assert all(each.is_cuda and each.device == device for each in made)
        with torch.cuda.device(x.device), torch.cuda.stream(torch.cuda.Stream()):
            mark[(1,)](x[1:], 1)
        op(x)
        Step.apply(x.requires_grad_()).sum().backward()
        torch.optim.AdamW([x]).step()
        torch.cuda.synchronize()
        torch.accelerator.synchronize()

        x = torch.ones(3, device=device)
        for read in (x[0].item, x.tolist, x.cpu, x.numpy, x.nonzero, lambda: bool(x[0]), lambda: x[x > 0]):
            try:
                read()
            except BaseException as error:
                assert "needs a tensor's real values" in str(error), error
            else:
                raise AssertionError(read)

    def reads_a_value(device):
        try:
            torch.ones(1, device=device).item()
        except Exception:
            pass
"""


def test_torch_code_sees_a_gpu_but_no_values(tmp_path, cli):
    need("gcc")
    environment = environment_with(tmp_path / "env", "triton-3.9.0", "torch")
    write(tmp_path, {"model.py": WITH_TORCH})
    arguments = ["--python", environment, "--cache", "cache", "--gpu", "h200"]
    assert "kernels.mark  3 compiled" in cli("precompile", "model:warm", *arguments).out
    # An unaligned view, the custom op's own output, and the H200's SM count in the backward pass.
    found = set()
    for path in tmp_path.glob("cache/*/mark.ttir"):
        pattern = r"ptr<(\w+)>( \{tt.divisibility)?.*constant (\S+)"
        dtype, aligned, tag = re.search(pattern, path.read_text(), re.DOTALL).groups()
        found.add((dtype, bool(aligned), float(tag)))
    assert found == {("f32", False, 1), ("f16", True, 2), ("f32", True, 132)}

    message = cli("precompile", "model:reads_a_value", *arguments, status=2).err
    assert "model:reads_a_value needs a real GPU: `item` needs a tensor's real values." in message
    assert "torch.ones(1, device=device).item()" in message
    assert "Pass --keep-going to go on with stand-in values." in message


FAULTY = """
    import os
    from kernels import Pointer, mark

    def raises(device):
        raise ValueError("no such model")

    def idle(device):
        pass

    def takes_nothing():
        pass

    def crashes(device):
        os.abort()

    def miscompiles(device):
        mark[(1,)](Pointer(), -1)

    def counts_registers(device):
        mark[(1,)](Pointer(), 1).n_regs
"""


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        ("faulty:raises", ["faulty:raises failed for sm_90:", "line 5, in raises", "ValueError: no such model"]),
        ("faulty:idle", ["faulty:idle launched no Triton kernel"]),
        ("faulty:takes_nothing", ["is not a function of one argument"]),
        ("faulty:crashes", ["crashed (Aborted) while precompiling faulty:crashes for sm_90"]),
        ("faulty:miscompiles", ["kernels.mark does not compile for sm_90", "no negative tags"]),
        ("faulty:counts_registers", ["needs a real GPU: it reads a loaded kernel's n_regs"]),
        ("faulty:absent", ["faulty has no function absent"]),
        ("absent.warm:warm", ["there is no module absent.warm in"]),
        ("faulty.py:idle", ["is not MODULE:FUNCTION"]),
        ("faulty", ["is not MODULE:FUNCTION"]),
    ],
)  # fmt: skip
def test_a_function_that_cannot_be_precompiled(tmp_path, cli, newest, function, expected):
    write(tmp_path, {"faulty.py": FAULTY})
    arguments = [function, "--python", newest, "--cache", "cache", "--gpu", "h100"]
    message = cli("precompile", *arguments, status=2).err
    for part in expected:
        assert part in message
    assert "precompile/worker" not in message
    assert "--keep-going" not in message
    assert not (tmp_path / "cache" / triton_cache.PRECOMPILED_MANIFEST).exists()


def test_an_environment_that_cannot_be_precompiled_for(tmp_path, cli, newest, monkeypatch):
    def message(python, gpu="h100", cache="cache"):
        arguments = ["kernels:warm", "--python", python, "--cache", cache, "--gpu", gpu]
        return cli("precompile", *arguments, status=2).err

    old = environment_with(tmp_path / "old", "triton-3.3.1")
    assert f"supports Triton 3.6 to 3.9, and {old} has Triton 3.3.1." in message(old)
    assert "Triton cannot be imported in" in message(venv(tmp_path / "empty"))
    for version, expected in [("3.2.0", "has Triton 3.2.0."), ("3.6.0", "install what it lacks")]:
        broken = venv(tmp_path / version)
        files = {
            "triton.py": "import absent",
            f"triton-{version}.dist-info/METADATA": f"Name: triton\nVersion: {version}\n",
        }
        write(broken / SITE, files)
        assert expected in message(broken)
    assert "has no Python that runs on this machine" in message(extra("triton-3.9.0"))
    assert "there is no GPU arch to precompile for" in message(newest, gpu="none")
    assert "is not a folder" in message(newest, cache=Path(sys.executable, "cache"))
    monkeypatch.setenv("CC", "/bin/false")
    assert "Triton needs a C compiler, and /bin/false fails" in message(newest)


def test_an_adaptive_package_dispatches_for_the_target_and_then_needs_no_compiler(
    tmp_path, cli, driver
):
    options = """
        adaptive = true
        [tool.hwconfig.dispatch]
        warm = [{ use = "kernels:warm", when = "TRITON_USABLE and gpu.sm>=9.0" }, { use = "builtins:id" }]
    """
    built = build(project(tmp_path / "p", options), target="portable")
    environment = environment_with(tmp_path / "env", "triton-3.9.0")
    shutil.copytree(built.site, environment / SITE, dirs_exist_ok=True)
    arguments = ["demo._hwdispatch:warm", "--python", environment, "--cache", "cache"]
    variables = printed_variables(cli("precompile", *arguments, "--gpu", "h100"))

    def problems(**more):
        env = {"LD_LIBRARY_PATH": driver, "FAKE_CUDA_SM": 90, "PATH": "/nowhere", **more}
        env["HWCONFIG_CACHE_DIR"] = tmp_path / "answers"
        setup = "from demo import _hwruntime"
        return evaluate([], "_hwruntime.check()", setup, env, python=environment / "bin/python")

    assert "Triton needs a C compiler" in problems(TRITON_CACHE_DIR=tmp_path / "empty")[0]
    assert problems(**variables) == []
