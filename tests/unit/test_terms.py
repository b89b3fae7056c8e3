"""The planner and the fit check give one answer for every term that a rule can use.

The terms come from the tables that define them, so a new one is tested as soon as it is added.
"""

import itertools
import operator
from collections import defaultdict
from dataclasses import replace

import pytest
from binaries import EXTENSION, cuda, install
from support import extra, need, project, write

import hwconfig
from hwconfig.data.constants import CONSTANTS, Measure
from hwconfig.data.cpu import CPU_ARCHS
from hwconfig.plan import evaluator_for, plan_build, plan_constants
from hwconfig.plan.model import Binary, Build
from hwconfig.plan.needs import as_machine, plan_needs
from hwconfig.plan.record import Record
from hwconfig.plan.reducer import Reducer
from hwconfig.project.pyproject import read_spec
from hwconfig.project.spec import Candidate, Extension
from hwconfig.rules import names, syntax
from hwconfig.runtime.fit.conditions import Conditions
from hwconfig.runtime.fit.machine_checks import MACHINE_CHECKS, machine_findings
from hwconfig.runtime.fit.measures import MEASURED_TERMS, as_release, package_row, read_measure
from hwconfig.runtime.versions import hip_number
from hwconfig.settings.gpu_setting import parse_gpu
from hwconfig.settings.variables import Setting
from hwconfig.target import archs
from hwconfig.target.model import Answer, Cpu, Driver, Gpu, Overrides, Target
from hwconfig.target.toolchain import Toolchain
from hwconfig.target.variants import all_variants

OPTIONS = """
    detect = ["fi"]
    constants.OWN = "runs.fi and any(gpu.tma)"
    constants.SIZE = [{ value = 2, when = "gpu.cuda" }, { value = 0 }]
    constants.PROBED = { probe = "demo._probes:probed" }
"""
TORCH = "2.11.0+cu130"
PLAIN, AVX2 = Binary("baseline"), Binary("avx2", ("avx2",))
EXTENSIONS = {
    "demo._avx2": (Extension(), Build((AVX2,))),
    "demo._cuda": (Extension(), Build((PLAIN,), ("sm_80", "compute_90"))),
    "demo._hip": (Extension(), Build((PLAIN,), ("gfx942",))),
    "demo._optional": (Extension(gpu_optional=True), Build((PLAIN,), ("sm_90a",))),
    "demo._when": (Extension(when="gpu.sm>=9.0"), Build((PLAIN,), ("compute_80",))),
    "demo._torch": (Extension(torch=True), Build((PLAIN,), ("compute_75",), TORCH)),
    "demo._stable": (Extension(torch=True, torch_range=">=2.10"), Build((PLAIN,), (), TORCH)),
    "demo._skipped": (Extension(), Build(why="it was left out")),
}
OPERATORS = {
    "==": operator.eq,
    "!=": operator.ne,
    ">=": operator.ge,
    "<=": operator.le,
    ">": operator.gt,
    "<": operator.lt,
}

#: The fit check does not see the CPU as a whole, so it must say that these are unknown.
UNSEEN = {"CPU_NAME", "CPU_FEATURES", "CPU_VARIANT"}
#: No machine can make these both true and false.
NEVER_BOTH = {
    *UNSEEN,
    *("CPU_ARCH", "cpu.baseline", "built.demo._skipped", "PROBED"),
    *("nvcc", "hipcc", "NVCC_VERSION", "HIPCC_VERSION"),
}


def torch_files(site, version, cuda=None, hip=None, codes="", abi=None):
    install(site, "torch")
    flags = ";".join(f"-gencode;arch=compute_75,code={code}" for code in codes.split())
    files = {
        "version.py": f"__version__ = {version!r}\ncuda = {cuda!r}\nhip = {hip!r}",
        "include/ATen/cuda/CUDAConfig.h": f'#define NVCC_FLAGS_EXTRA "{flags};"',
    }
    if abi is not None:
        files["lib/libc10.so"] = "_ZN3c105ErrorC2ENS_14SourceLocationE" + "NSt7__cxx11" * abi
    write(site / "torch", files)


def with_triton(site, version):
    for each in extra(f"triton-{version}").glob("triton*"):
        (site / each.name).symlink_to(each)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return project(
        tmp_path_factory.mktemp("terms") / "p",
        OPTIONS,
        {"demo/_probes.py": "def probed(): return 2"},
    )


@pytest.fixture(scope="module")
def spec(folder):
    return replace(read_spec(folder), extensions={k: v[0] for k, v in EXTENSIONS.items()})


@pytest.fixture(scope="module")
def environments(folder):
    """What the probe finds in several environments, and what is known where they are stated."""
    need("gcc")
    new, old, rocm, cpu, empty = (
        folder.parent / name for name in ("new", "old", "rocm", "cpu", "empty")
    )
    torch_files(new, TORCH, "13.0", codes="sm_75 sm_80 sm_90 sm_100 sm_120", abi=True)
    with_triton(new, "3.9.0")
    kernels = cuda("sm_80", "compute_90", ptx=(8, 7)) + "void PyInit__k(void) {}"
    install(new, "fi", {f"fi/_k{EXTENSION}": kernels})
    torch_files(old, "2.7.1+cu128", "12.8", codes="sm_70 sm_80 compute_90", abi=False)
    with_triton(old, "3.3.1")
    torch_files(rocm, "2.11.0+rocm6.4", hip="6.4.43484")
    with_triton(rocm, "3.6.0")
    torch_files(cpu, "2.13.0a0+cpu")
    install(empty, "unrelated")
    settings = [{"python": site} for site in (new, old, rocm, cpu, empty)]
    for stated in ("torch,triton,fi", "torch==2.11,triton==3,fi==2.0rc1", "torch==2.9.0+cu128"):
        settings.append({"python": empty, "packages": stated})
    settings.append({"target": "portable"})
    return [
        hwconfig.configure(folder, gpu="none", **each)._plan.target.packages for each in settings
    ]


def stated_gpu(text):
    return parse_gpu(Setting("gpu", text, "a test"))


def hardware():
    """GPUs with their drivers. Each vendor, and each of AMD's families, occurs."""
    for text in ("v100", "t4", "a100,h100", "8.7", "h100", "b200", "rtx5090", "nvidia"):
        for cuda_driver in (None, 11080, 12040, 12080, 13000):
            yield stated_gpu(text), Driver(cuda=cuda_driver)
    yield stated_gpu("mi300x"), Driver(hip=hip_number(6, 2, 41134))
    for text in ("gfx1100", "gfx950", "amd", "intel", "ascend", "arm", "none"):
        yield stated_gpu(text), Driver()
    yield stated_gpu("none"), Driver(cuda=12080)
    yield Gpu(None, why="it was not asked"), Driver()
    yield Gpu(None, why="it was not asked"), Driver(cuda=12080)
    (device,) = stated_gpu("h100").devices
    yield Gpu(True, "nvidia", (replace(device, memory=2**36),)), Driver(cuda=13020)


def cpus(arch):
    table = CPU_ARCHS[arch]
    some = table.closure([*table.baseline, *list(table.features)[: len(table.features) // 3]])
    return [Cpu(arch, each) for each in (table.known, some, frozenset(table.baseline), None)]


def target_of(cpu, gpu, driver, packages):
    answers = {"PROBED": Answer(2), "has.fi.kernel": Answer(True)}
    return Target(cpu, gpu, driver, packages, stated=Overrides(cpu=cpu), answers=answers)


def frozen_on(target, spec):
    compiled = plan_build(target, replace(spec, constants={}, values={}), Toolchain()).compiled
    builds = {name: build for name, (_, build) in EXTENSIONS.items()}
    if target.cpu.arch != "x86_64":
        builds["demo._avx2"] = Build(why="it is for x86-64")
    compiled = replace(compiled, extensions=builds, toolkit=12080, hip_toolkit=hip_number(6, 2, 5))
    return plan_constants(target, spec, Toolchain(), compiled)


def reference_of(text, spec):
    return names.reference(syntax.parse(text), spec)


def vocabulary(spec):
    """Each name that a rule can use."""
    after_prefix = {
        "built": spec.extensions,
        "runs": spec.examined_modules,
        "gpu": [*sorted(names.GPU_NAMES), *archs.known_archs("amd")],
        "cpu": [*CPU_ARCHS, *all_variants({})],
    }
    for table in CPU_ARCHS.values():
        after_prefix["cpu"] += sorted(table.known)
    found = [f"{prefix}.{name}" for prefix in names.PREFIXES for name in after_prefix[prefix]]
    found += [name for name, row in CONSTANTS.items() if not row.result]
    found += [
        "has.fi.kernel",
        *names.TOOLKITS,
        *spec.detect,
        *spec.presence_constants,
        *spec.own_constants,
    ]
    return list(dict.fromkeys(found))


def test_the_vocabulary_has_every_kind_of_term(spec):
    used = [reference_of(name, spec) for name in vocabulary(spec)]
    assert {each.kind for each in used} == set(names.Kind)
    assert {each.term for each in used} >= MEASURED_TERMS.keys()


def comparisons(name, used, evaluator):
    """Rules with bounds at, below and above the machine's value, each with its right answer."""
    row = package_row(name) if used.kind is names.Kind.PACKAGE else MEASURED_TERMS[used.term]
    devices = evaluator.machine["gpu"]["devices"]
    if row[0] == "build":
        value = getattr(evaluator.compiled, row[1])
    else:
        value, _, _ = read_measure(row, evaluator.machine, devices[0] if devices else None)
    if used.compare is Measure.NAME:
        return dict.fromkeys(f"{name}{sign}*H100*" for sign in ("==", "!="))
    if value is None:
        whole = used.compare in (Measure.BYTES, Measure.COUNT)
        return dict.fromkeys(f"{name}{sign}{'12' if whole else '12.4'}" for sign in ("==", "!="))
    found, rules = as_release(value, row[2]), {}
    above = (*found[:-1], found[-1] + 1)
    below = (*found[:-1], found[-1] - 1) if found[-1] else (found[0] - 1, 9)
    for wanted in (below, found, above):
        for sign, holds in OPERATORS.items():
            rules[f"{name}{sign}{'.'.join(map(str, wanted))}"] = holds(found, wanted)
    if found[1:]:
        major, minor = found[:2]
        rules[f"{name}=={major}.*"] = rules[f"{name}~={major}.{minor}"] = True
        rules[f"{name}!={major}.*"] = rules[f"{name}~={major}.{minor + 1}"] = False
        rules[f"{name}=={major}.{minor}"] = used.compare is Measure.HIP or not any(found[2:])
    return dict.fromkeys(rules) if devices[1:] else rules


def rules_for(terms, evaluator):
    """Each term's rules, with the right answer where the test knows it by itself."""
    for name in terms:
        used = reference_of(name, evaluator.spec)
        if used.kind is not names.Kind.GPU or used.compare is None:
            yield name, name, None
        if used.kind in (names.Kind.VALUE, names.Kind.PROBE):
            yield from ((name, f"{name}{sign}2", None) for sign in OPERATORS)
        elif used.compare:
            for rule, right in comparisons(name, used, evaluator).items():
                yield name, rule, right


class Comparer:
    """Asks both, on other machines, about a package that was frozen on one."""

    def __init__(self, frozen):
        self.frozen, self.conditions = frozen, {}
        self.reducer = Reducer(evaluator_for(frozen.target, frozen.spec, frozen.compiled))
        self.needs = plan_needs(frozen, Record(frozen.spec))

    def answers(self, terms, target):
        evaluator = evaluator_for(target, self.frozen.spec, self.frozen.compiled)
        rules = list(rules_for(terms, evaluator))
        for _, rule, _ in rules:
            if rule not in self.conditions:
                self.conditions[rule] = self.reducer.reduce(rule)
        needs = {
            **self.needs,
            "named": self.reducer.named,
            "tabulated": " ".join(self.reducer.tabulated),
            "cpu_features": " ".join({*self.reducer.cpu_features, *AVX2.features}),
        }
        check = Conditions(needs, as_machine(target, needs))
        for name, rule, right in rules:
            planned = evaluator.overall(rule).value
            assert right in (None, planned), (rule, target)
            yield name, rule, planned, check.overall(self.conditions[rule])[0]

    def is_tabulated(self, rule):
        """Whether the condition rests on answers that were worked out when it was frozen."""
        return "'archs'" in repr(self.conditions[rule]) or rule in ("OWN", "has.fi.kernel")


def test_a_condition_has_the_truth_of_its_rule_on_any_machine(spec, environments):
    terms = [name for name in vocabulary(spec) if not name.startswith("cpu.")]
    on_packages = [
        name
        for name in terms
        if not name.startswith(("gpu.", "nvcc", "hipcc", "NVCC", "HIP", "CUDA", "SM_", "CPU_"))
    ]
    seen, wrong = defaultdict(set), {}
    some_cpu = itertools.cycle(cpus("x86_64"))
    for number, packages in enumerate(environments):
        # The first is frozen under a driver that is too old for it.
        gpu = Gpu(None, why="it was not asked") if number else stated_gpu("a100")
        frozen = frozen_on(target_of(next(some_cpu), gpu, Driver(cuda=12040), packages), spec)
        comparer = Comparer(frozen)
        for count, (gpu, driver) in enumerate(hardware()):
            target = target_of(next(some_cpu), gpu, driver, packages)
            has_row = set(gpu.archs) <= set(comparer.needs["tabulated"].split())
            has_row = has_row and (bool(gpu.archs) or (gpu.present is False and not gpu.vendor))
            asked = terms if number == 1 else on_packages
            if number > 2 and count % 3:
                continue
            for name, rule, planned, checked in comparer.answers(asked, target):
                seen[name].add(planned)
                may_not_know = name in UNSEEN or (not has_row and comparer.is_tabulated(rule))
                # A constant with values passes over an unknown case, and the fit check does not.
                may_not_know = may_not_know or (name in spec.values and gpu.present is None)
                if checked != planned and not (checked is None and may_not_know):
                    wrong.setdefault(
                        name, (rule, planned, checked, number, gpu.archs or gpu, driver)
                    )
    assert wrong == {}
    # A vendor or an AMD arch is one more row of a kind that the grid has.
    rows = {f"gpu.{name}" for name in (*names.VENDORS, *archs.known_archs("amd"))}
    assert {name for name in terms if not seen[name] >= {True, False}} - rows - NEVER_BOTH == set()


@pytest.mark.parametrize("arch", CPU_ARCHS)
def test_cpu_terms(spec, environments, arch):
    terms = [name for name in vocabulary(spec) if name.startswith("cpu.")]
    targets = [target_of(cpu, stated_gpu("none"), Driver(), environments[0]) for cpu in cpus(arch)]
    comparer = Comparer(frozen_on(targets[1], spec))
    for target in targets:
        for _, rule, planned, checked in comparer.answers(terms, target):
            assert checked == planned, (rule, target.cpu)


def test_a_change_of_packages_is_measured_or_else_reported(spec, environments):
    terms = [name for name in vocabulary(spec) if not name.startswith(("cpu.", "gpu.", "CPU_"))]
    here = [cpus("x86_64")[0], stated_gpu("h100"), Driver(cuda=13000)]
    for before in environments[:2]:
        comparer = Comparer(frozen_on(target_of(*here, before), spec))
        for now in environments[:5]:
            target = target_of(*here, now)
            for _, rule, planned, checked in comparer.answers(terms, target):
                assert checked == planned or comparer.is_tabulated(rule), (rule, before, now)
            findings = machine_findings(
                comparer.needs, as_machine(target, comparer.needs), MACHINE_CHECKS
            )
            assert any(each.subject == "torch" for each in findings) == (now is not before)


def test_a_package_fits_the_machine_that_it_was_frozen_on(spec, environments):
    machines = [each for count, each in enumerate(hardware()) if count % 4 == 3 or count > 38]
    some_cpu = itertools.cycle(cpus("x86_64") + cpus("aarch64"))
    for (gpu, driver), packages in zip(machines, itertools.cycle(environments)):
        target = target_of(next(some_cpu), gpu, driver, packages)
        evaluator = evaluator_for(target, spec, frozen_on(target, spec).compiled)
        constants = dict(spec.constants)
        for number, (_, rule, _) in enumerate(rules_for(vocabulary(spec), evaluator)):
            # Only a constant that is true assumes anything.
            constants[f"C{number}"] = rule if evaluator.overall(rule).value else f"not {rule}"
        plan = frozen_on(target, replace(spec, constants=constants))
        needs = plan_needs(plan, Record(plan.spec))
        assert len(needs["assumptions"]) > 100
        findings = machine_findings(needs, as_machine(target, needs), MACHINE_CHECKS)
        # The extensions were not made for each of these machines, nor was torch.
        expected = {*EXTENSIONS, "TORCH_GPU_USABLE"}
        assert [each.message for each in findings if each.subject not in expected] == []


def test_an_extension_for_an_absent_torch_is_not_counted_on_but_is_tried(spec, environments):
    spec = replace(spec, dispatch={"op": (Candidate("demo._stable:op"), Candidate("math:sin"))})
    target = target_of(cpus("x86_64")[0], stated_gpu("none"), Driver(), environments[4])
    plan = frozen_on(target, replace(spec, constants={"WORKS": "built.demo._stable"}))
    assert plan.constants["WORKS"] is False
    assert plan.constants["WHY"]["WORKS"].endswith("torch >=2.10, which is not installed")
    assert plan.constants["DISPATCH"] == {"op": ("demo._stable:op", "math:sin")}
