"""The one fit check, through `hwconfig check` and through `_hwruntime.py`."""

import json
import random
import sys

import pytest
from support import A100, H200, RTX5090, fake_nvcc, fake_package, project, run, write

import hwconfig
from hwconfig.plan import evaluator_for, plan_build
from hwconfig.plan.needs import as_machine, plan_needs
from hwconfig.plan.record import Record
from hwconfig.plan.reducer import Reducer
from hwconfig.project.pyproject import read_spec
from hwconfig.runtime.fit.conditions import Conditions
from hwconfig.runtime.versions import torch_fits

A10 = "NVIDIA A10G|8|6|80|101376|6291456"
T4 = "Tesla T4|7|5|40|65536|4194304"
FUTURE = "NVIDIA X1|13|0|200|232448|62914560"

TERMS = [
    *("gpu.cuda", "gpu.rocm", "gpu.tma", "gpu.wgmma", "gpu.bf16", "gpu.sm>=8.6", "gpu.sm==12.*"),
    *("gpu.driver>=12.8", "gpu.driver<13.0", "gpu.smem>=150000", "HAS_GPU", "SM_ARCH<9.0"),
    *("cpu.avx2", "cpu.avx512f", "cpu.x86_64", "fi", "fi>=2", "any(gpu.tma)"),
]


def random_rule(chance, depth=2):
    if not depth or chance.random() < 0.3:
        return chance.choice(["", "", "not "]) + chance.choice(TERMS)
    word = chance.choice([" and ", " or "])
    return "(" + word.join(random_rule(chance, depth - 1) for _ in range(2)) + ")"


def verdicts(package, environment, cli):
    """Whether each of the two checks finds that the package fits."""
    startup = run(environment / "bin/python", package / "_hwruntime.py", status=None)
    assert "Traceback" not in startup.stderr
    report = cli("check", package, "--python", environment, "--json", status=None)
    return report.json["fits"], startup.returncode == 0, report.out + startup.stderr


def install_fi(site, version):
    run("rm", "-rf", *site.glob("fi*"))
    if version:
        fake_package(site, "fi", version)


def test_both_checks_agree_over_a_grid(tmp_path, cli, gpus, environment, site, monkeypatch):
    monkeypatch.setenv("CUDA_HOME", str(fake_nvcc(tmp_path / "cuda", "12.9", [75, 80, 90, 120])))
    chance, seen = random.Random(11), []
    for number in range(12):
        options = f"""
            detect = ["fi"]
            constants.A = "{random_rule(chance)}"
            constants.B = [{{ value = 2, when = "{random_rule(chance)}" }}, {{ value = 1 }}]
            extensions."demo._k".when = "{chance.choice(["gpu.sm>=9.0", "gpu.cuda"])}"
            dispatch.op = [{{ use = "demo._k:op", when = "A or B>=2" }}, {{ use = "math:sqrt" }}]
        """
        folder = project(tmp_path / f"p{number}", options, extensions={"_k": ["k.cu"]})
        install_fi(site, chance.choice([None, "2.0"]))
        gpu = chance.choice(["none", "7.5+PTX", "8.0", "8.0 9.0", "8.0 9.0a 12.0+PTX", "h100"])
        settings = {"gpu": gpu, "cpu": "native", "cuda_driver": "12.9", "python": environment}
        hwconfig.configure(folder, **settings).write(folder / "demo")
        for _ in range(6):
            cards = chance.choice(
                [[], [T4], [A100], [A10], [H200], [RTX5090], [FUTURE], [A100, H200]]
            )
            gpus(*cards, version=chance.choice([12040, 12090, 12090, 13000]))
            if chance.random() < 0.2:
                install_fi(site, chance.choice([None, "1.0", "2.0"]))
            command, startup, words = verdicts(folder / "demo", environment, cli)
            assert command == startup, (options, gpu, cards, words)
            seen.append(command)
    assert min(seen.count(True), seen.count(False)) >= 15


def test_a_condition_is_true_exactly_where_its_rule_is(tmp_path, environment):
    chance = random.Random(5)
    rules = [random_rule(chance) for _ in range(60)]
    folder = project(tmp_path / "p", 'detect = ["fi"]')
    machines = [
        {"gpu": gpu, "cpu": cpu, "cuda_driver": driver, "packages": packages}
        for gpu in ("none", "t4", "a100,h100", "rtx5090", "mi300x")
        for cpu, driver, packages in (("haswell", "12.4", "-fi"), ("icelake", "13.0", "fi==2.1"))
    ]
    targets = [hwconfig.configure(folder, python=environment, **each)._plan for each in machines]
    built = hwconfig.configure(folder, target="portable")._plan
    spec = read_spec(folder)
    reducer = Reducer(evaluator_for(built.target, spec, built.compiled))
    conditions = [reducer.reduce(rule) for rule in rules]
    needs = plan_needs(plan_build(built.target, spec, built.toolchain), Record(spec))
    needs.update(tabulated=" ".join(reducer.tabulated), cpu_features=" ".join(reducer.cpu_features))
    for plan in targets:
        evaluator = evaluator_for(plan.target, spec, plan.compiled)
        machine = Conditions(needs, as_machine(plan.target, needs))
        expected = {rule: evaluator.overall(rule).value for rule in rules}
        found = {
            rule: machine.overall(each)[0] for rule, each in zip(rules, conditions, strict=True)
        }
        assert found == expected, plan.target.gpu


def test_code_that_a_rule_leaves_out_is_not_missed(tmp_path, cli, gpus, environment, monkeypatch):
    monkeypatch.setenv("CUDA_HOME", str(fake_nvcc(tmp_path / "cuda", "12.9", [80, 90])))
    options = 'extensions."demo._k".when = "gpu.sm>=9.0"'
    folder = project(tmp_path / "p", options, extensions={"_k": ["k.cu"]})
    hwconfig.configure(folder, gpu="8.0 9.0", python=environment).write(folder / "demo")
    gpus(A10)
    assert verdicts(folder / "demo", environment, cli)[:2] == (True, True)


def fake_torch(site, version, cuda):
    fake_package(site, "torch", version.partition("+")[0])
    write(site, {"torch/version.py": f"__version__ = {version!r}\ncuda = {cuda!r}"})


def test_torch_under_another_local_tag_is_refused(tmp_path, cli, gpus, environment, site):
    gpus(H200)
    fake_torch(site, "2.11.0+cu130", "13.0")
    folder = project(tmp_path / "p")
    hwconfig.configure(folder, python=environment).write(folder / "demo")
    assert verdicts(folder / "demo", environment, cli)[:2] == (True, True)
    fake_torch(site, "2.11.0+cu128", "12.8")
    command, startup, words = verdicts(folder / "demo", environment, cli)
    assert (command, startup) == (False, False)
    assert "frozen with torch 2.11.0+cu130, and this is 2.11.0+cu128" in words


@pytest.mark.parametrize(
    ("found", "accepted", "has_gpu_code", "fits"),
    [
        ("2.11.0+cu130", None, True, True),
        ("2.11.0+cu128", None, True, False),
        ("2.11.0+cpu", None, False, True),
        ("2.11.1+cu130", None, False, False),
        ("2.13.0a0+git1", ">=2.10", True, True),
        ("2.9.1", ">=2.10", False, False),
        ("3.0.0", ">=2.10, <3", False, False),
    ],
)
def test_which_torch_an_extension_accepts(found, accepted, has_gpu_code, fits):
    assert torch_fits("2.11.0+cu130", found, accepted, has_gpu_code) is fits


@pytest.mark.parametrize(("metadata", "fits"), [('dependencies = ["torch"]', False), ("", True)])
def test_a_torch_that_cannot_use_the_gpu(tmp_path, cli, gpus, environment, site, metadata, fits):
    """It is a problem for a project that uses torch, and fails a strict check of any."""
    gpus(H200)
    fake_torch(site, "2.13.0+cpu", None)
    folder = project(tmp_path / "p", metadata=metadata)
    hwconfig.configure(folder, python=environment).write(folder / "demo")
    command, startup, words = verdicts(folder / "demo", environment, cli)
    assert (command, startup, "TORCH_GPU_USABLE" in words) == (fits, fits, True)
    cli("check", folder / "demo", "--python", environment, "--strict", status=1)
    run(environment / "bin/python", folder / "demo/_hwruntime.py", "--strict", status=1)


def test_an_older_driver_makes_a_usable_torch_unusable(tmp_path, cli, gpus, environment, site):
    gpus(H200)
    fake_torch(site, "2.13.0+cu130", "13.0")
    folder = project(tmp_path / "p")
    hwconfig.configure(folder, python=environment).write(folder / "demo")
    gpus(H200, version=12080)
    assert verdicts(folder / "demo", environment, cli)[:2] == (False, False)


def test_a_record_opens_with_keys_that_are_not_known_and_a_profile_does_not(tmp_path, cli, error):
    hwconfig.configure(project(tmp_path / "p")).write(tmp_path / "p/demo")
    path = tmp_path / "p/demo/_hwconfig.json"
    record = json.loads(path.read_text())
    assert "open" not in record  # a later field, at its default
    record["later"] = record["target"]["gpu"]["later"] = [1]
    path.write_text(json.dumps(record))
    cli("check", path.parent)
    write(tmp_path, {"node.json": json.dumps({**cli("probe").json, "later": 1})})
    assert "'later' is not a known key" in error(target="node.json")


def test_a_pure_portable_wheel_fits_any_cpu(tmp_path, cli):
    folder = project(tmp_path / "p", 'constants.X = "cpu.x86_64"')
    hwconfig.configure(folder, target="portable").write(folder / "demo")
    cli("check", folder / "demo", "--cpu", "neoverse_v2")
    on_arm = "import platform; platform.machine = lambda: 'aarch64'; import demo._hwruntime as r"
    run(sys.executable, "-c", f"{on_arm}; assert r.check() == []", cwd=folder)


def test_a_rule_on_tritons_major_and_minor_fits_where_it_was_frozen(
    tmp_path, cli, environment, site
):
    fake_package(site, "triton", "3.3.1")
    folder = project(tmp_path / "p", 'constants.OLD = "TRITON_VERSION_INFO==3.3"')
    configuration = hwconfig.configure(folder, python=environment)
    assert configuration.constants["OLD"] is True
    configuration.write(folder / "demo")
    assert verdicts(folder / "demo", environment, cli)[:2] == (True, True)


@pytest.mark.parametrize(("options", "status"), [("", 1), ("gpu = false", 0)])
def test_only_a_package_that_asks_about_gpus_carries_their_detection(
    tmp_path, gpus, options, status
):
    folder = project(tmp_path / "p", options)
    hwconfig.configure(folder, gpu="none", packages="-torch,-triton").write(tmp_path / "out")
    assert ("def detect_gpu(" in (tmp_path / "out/_hwcheck.py").read_text()) == bool(status)
    gpus(H200)
    run(sys.executable, tmp_path / "out/_hwruntime.py", "--strict", status=status)
