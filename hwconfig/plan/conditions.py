"""Reducing rules to the conditions that the fit check takes. runtime/conditions.py lists them."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property

from ..data.constants import CONSTANTS, Measure
from ..data.cpu import CPU_ARCHS, cpu_arch
from ..data.gpu import DRIVER_RELEASES
from ..data.vendors import VENDORS
from ..rules import syntax, values, versions
from ..rules.names import Kind, Reference, reference
from ..rules.syntax import AnyArch, Not, Rule, Term
from ..runtime.schema import Condition
from ..target import archs
from ..target.driver import parse_cuda
from ..target.model import Gpu, vendor_of
from ..target.variants import ladder
from .evaluate import RuleEvaluator

#: What runtime/conditions.py calls each thing that a machine has a size or a version of.
_MEASURES = {
    "sm": "sm",
    "driver": "cuda_driver",
    "smem": "device:shared_memory_per_block_optin",
    "sm_count": "device:sm_count",
    "memory": "device:memory",
    "warp_size": "device:warp_size",
    "SM_ARCH": "sm",
    "CUDA_DRIVER_VERSION": "cuda_driver",
    "HIP_DRIVER_VERSION": "hip_driver",
    "TORCH_VERSION": "package:torch",
    "TORCH_CUDA": "torch:cuda",
    "TORCH_HIP": "torch:hip",
    "TRITON_VERSION": "package:triton",
    "TRITON_VERSION_INFO": "major_and_minor:triton",
}
_TABULATED_VENDORS = ("nvidia", "amd")


class Reducer:
    """Collects what the conditions that it made refer to, in `named` and `cpu_features`."""

    def __init__(self, evaluator: RuleEvaluator) -> None:
        self._evaluator = evaluator
        self._spec, self._target = evaluator.spec, evaluator.target
        self._tables: dict[tuple[str, str | None], Condition] = {}
        self._under_driver: dict[int, RuleEvaluator] = {}
        self.named: dict[str, Condition] = {}
        self.cpu_features: set[str] = set()

    def reduce(self, text: str, within: str | None = None) -> Condition:
        return self._rule(syntax.parse(text), within)

    @property
    def tabulated(self) -> tuple[str, ...]:
        """The archs for which the conditions have an answer."""
        return tuple(self._by_arch) if self._tables else ()

    def _rule(self, rule: Rule, within: str | None) -> Condition:
        if isinstance(rule, Term):
            return "term", str(rule), self._term(rule, reference(rule, self._spec, within), within)
        if isinstance(rule, Not):
            return "not", self._rule(rule.rule, within)
        if isinstance(rule, AnyArch):
            return "any_gpu", self._rule(rule.rule, within)
        kind = "all" if rule.word == "and" else "any"
        return kind, *(self._rule(each, within) for each in rule.rules)

    def _term(self, term: Term, used: Reference, within: str | None) -> Condition:
        name = used.name
        if used.kind is Kind.OWN:
            return self._named(name, self._spec.constants[name], within=name)
        if used.kind is Kind.VALUE:
            return self._cases(term, name)
        if used.kind is Kind.BUILT:
            return "built", name
        if used.kind is Kind.CPU:
            return self._cpu(name)
        if used.kind is Kind.PACKAGE:
            if term.comparisons:
                return _comparison(f"package:{name}", term, used)
            return "package", name
        if used.kind is Kind.RUNS:
            return "all", ("package", name), self._table(term, within)
        if name in _MEASURES:
            return _comparison(_MEASURES[name], term, used)
        if name in VENDORS:
            return "vendor", name
        if used.kind is Kind.GPU:
            return self._table(term, within)
        if CONSTANTS[name].gpu:
            return self._with_driver(term, within)
        return "fixed", self._evaluator.overall(str(term), within).value

    def _named(self, key: str, text: str, within: str) -> Condition:
        if key not in self.named:
            self.named[key] = self.reduce(text, within)
        return "named", key

    def _cases(self, term: Term, name: str) -> Condition:
        cases = []
        for index, case in enumerate(self._spec.values[name]):
            when: Condition = ("fixed", True)
            if case.when is not None:
                when = self._named(f"{name}[{index}]", case.when, within=name)
            cases.append((when, values.satisfies(case.value, term)))
        return "cases", values.satisfies(None, term), *cases

    def _cpu(self, name: str) -> Condition:
        """`name` is an arch, a feature or a variant. A package may be for any arch."""
        if name in CPU_ARCHS:
            return "cpu_arch", name, *CPU_ARCHS[name].aliases
        tables = [cpu_arch(self._target.cpu.arch)]
        if self._evaluator.any_cpu:
            tables = list(CPU_ARCHS.values())
        choices: list[Condition] = []
        for table in tables:
            variants = ladder(table.name, self._spec.variants)
            if feature := table.spelling(name):
                features = table.closure([feature]).difference(table.baseline)
            elif name in variants:
                features = variants[name].features
            else:
                continue
            self.cpu_features.update(features)
            arch = ("cpu_arch", table.name, *table.aliases)
            choices.append(("all", ("cpu", *sorted(features)), arch))
        return ("any", *choices) if choices else ("fixed", False)

    @cached_property
    def _by_arch(self) -> dict[str, RuleEvaluator]:
        """For each arch that the package may meet, an evaluator that knows its vendor."""
        gpu, found = self._target.gpu, {}
        for vendor in _TABULATED_VENDORS:
            if gpu.vendor == vendor:
                names = archs.in_order([*gpu.archs, *archs.known_archs(vendor)])
                return dict.fromkeys(names, self._evaluator)
            evaluator = self._with(Gpu(present=True, vendor=vendor))
            found.update(dict.fromkeys(archs.known_archs(vendor), evaluator))
        return found

    @cached_property
    def _without_gpu(self) -> RuleEvaluator:
        return self._with(Gpu(present=False))

    def _with(self, gpu: Gpu) -> RuleEvaluator:
        return self._evaluator.about(replace(self._target, gpu=gpu))

    def _table(self, term: Term, within: str | None) -> Condition:
        text = str(term)
        if (text, within) not in self._tables:
            by_truth: dict[bool | None, list[str]] = {True: [], False: [], None: []}
            for arch, evaluator in self._by_arch.items():
                by_truth[evaluator.rule(text, arch, within).value].append(arch)
            no_gpu = self._without_gpu.overall(text, within).value
            true, unknown = " ".join(by_truth[True]), " ".join(by_truth[None])
            self._tables[text, within] = ("archs", true, unknown, no_gpu)
        return self._tables[text, within]

    def _with_driver(self, term: Term, within: str | None) -> Condition:
        """A constant such as TRITON_USABLE, which an older driver than the target's can undo."""
        table, text = self._table(term, within), str(term)
        if "nvidia" not in map(vendor_of, self._target.gpu.archs):
            return table
        if not self._evaluator.overall(text, within).value:
            return table
        known = sorted(filter(None, map(parse_cuda, DRIVER_RELEASES)))
        low, high = 0, len(known)
        while low < high:  # a newer driver never takes anything away
            middle = (low + high) // 2
            if self._under(known[middle]).overall(text, within).value is False:
                low = middle + 1
            else:
                high = middle
        if low in (0, len(known)):
            return table
        oldest = min(known[low], self._target.driver.cuda or known[low])
        bound = (">=", versions.as_release(oldest, Measure.CUDA), False)
        return "all", table, ("compare", "cuda_driver", bound)

    def _under(self, driver: int) -> RuleEvaluator:
        if driver not in self._under_driver:
            target = replace(self._target, driver=replace(self._target.driver, cuda=driver))
            self._under_driver[driver] = self._evaluator.about(target)
        return self._under_driver[driver]


def _comparison(measure: str, term: Term, used: Reference) -> Condition:
    """With no bounds, it asks only whether there is such a thing."""
    bounds = []
    for each in term.comparisons:
        wanted = versions.bound(each, used.compare or Measure.VERSION)
        wildcard = each.value.endswith(".*")
        bounds.append((each.operator, wanted, wildcard))
    return "compare", measure, *bounds
