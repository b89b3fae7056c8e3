"""Reducing rules to the conditions that runtime/fit/conditions.py evaluates.

A package can then check its rules on another machine with no parser and no hardware table. A term
that cannot be measured there is unknown, which never fails the check. `runs.*`, TORCH_GPU_USABLE
and Triton's capabilities follow that machine's GPU and driver, but assume the packages that were
frozen. The check reports a changed package separately.
"""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property

from ..data.cpu import CPU_ARCHS, cpu_arch
from ..data.vendors import VENDORS
from ..rules import syntax, values
from ..rules.names import Kind, Reference, reference
from ..rules.syntax import AnyArch, Not, Rule, Term
from ..rules.versions import bounds
from ..runtime.fit.measures import MEASURED_TERMS, Bound, Row, package_row
from ..runtime.gpu.coverage import oldest_driver
from ..runtime.gpu.torch_support import torch_toolkit
from ..runtime.schema import Condition
from ..runtime.versions import cuda_number
from ..target import archs
from ..target.model import Driver, Gpu, vendor_of
from ..target.variants import BASELINE, ladder
from .apple import names_apple
from .evaluate import RuleEvaluator
from .terms import vendors_asked
from .torch import torch_build

_TABULATED_VENDORS = ("nvidia", "amd")

#: The constants that need no table of archs. The fit check sees only those of the CPU's features
#: that rules name, so it cannot tell what describes the CPU as a whole.
_DIRECT: dict[str, Condition] = {
    "HAS_GPU": ("vendor",),
    "GPU_VENDOR": ("vendor",),
    "CPU_ARCH": ("fixed", True),
    **dict.fromkeys(["CPU_NAME", "CPU_FEATURES", "CPU_VARIANT"], ("fixed", None)),
}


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

    def reduce_for_compiling(self, text: str) -> Condition:
        """The same for a rule that decides what is compiled, which may not see a Mac's GPU."""
        condition = self.reduce(text)
        return condition if self._names_apple else ("without_apple", condition)

    @cached_property
    def _names_apple(self) -> bool:
        return names_apple(self._spec)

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
        is_own = used.kind in (Kind.OWN, Kind.VALUE)
        if used.kind is Kind.PROBE or (is_own and name in self._target.stated.constants):
            return "fixed", self._evaluator.overall(str(term), within).value
        if used.kind is Kind.HAS:  # the check reports a package of another version by itself
            package = name.partition(".")[0]
            was_there = self._target.packages.by_name[package].present
            frozen = self._evaluator.overall(str(term), within).value if was_there else None
            return "all", ("package", package), ("fixed", frozen)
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
                return "measure", package_row(name), *bounds(term, used.compare)
            return "package", name
        if used.kind is Kind.RUNS:
            return "all", ("package", name), self._table(term, used, within)
        if row := MEASURED_TERMS.get(used.term):
            if row[0] == "build":
                return "fixed", self._evaluator.overall(str(term), within).value
            return _measure(row, bounds(term, used.compare))
        if name in VENDORS:
            return "vendor", name
        if name in _DIRECT:
            return _DIRECT[name]
        if name == "PACKAGES":
            return "any", *(("package", each) for each in self._spec.detect)
        table = self._table(term, used, within)
        if used.kind is Kind.GPU and len(vendors := vendors_asked(name)) == 1:
            return "all", table, ("vendor", *vendors)  # the table lacks other vendors' archs
        return table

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
        if name == BASELINE:
            return "fixed", True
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
            evaluator = self._with(Gpu(present=True, vendor=vendor))
            if gpu.vendor == vendor:
                return dict.fromkeys(
                    archs.in_order([*gpu.archs, *archs.known_archs(vendor)]), evaluator
                )
            found.update(dict.fromkeys(archs.known_archs(vendor), evaluator))
        return found

    @cached_property
    def _without_gpu(self) -> RuleEvaluator:
        return self._with(Gpu(present=False))

    def _with(self, gpu: Gpu, driver: int | None = None) -> RuleEvaluator:
        return self._evaluator.about(replace(self._target, gpu=gpu, driver=Driver(cuda=driver)))

    def _table(self, term: Term, used: Reference, within: str | None) -> Condition:
        """A term's truth on each arch, and the oldest driver under which it is true there."""
        text = str(term)
        if (text, within) in self._tables:
            return self._tables[text, within]
        by_truth: dict[bool | None, list[str]] = {True: [], False: [], None: []}
        for arch, evaluator in self._by_arch.items():
            by_truth[evaluator.rule(text, arch, within).value].append(arch)
        no_gpu = self._without_gpu.overall(text, within).value
        parts: list[Condition] = [
            ("archs", " ".join(by_truth[True]), " ".join(by_truth[None]), no_gpu)
        ]

        left = [arch for arch in (*by_truth[True], *by_truth[None]) if vendor_of(arch) == "nvidia"]
        for oldest in self._drivers_that_matter(used):
            older = self._under(oldest - 1)
            lost = [arch for arch in left if older.rule(text, arch, within).value is False]
            if lost:
                parts.append(("driver", oldest, " ".join(lost)))
                left = [arch for arch in left if arch not in lost]
        self._tables[text, within] = ("all", *parts) if parts[1:] else parts[0]
        return self._tables[text, within]

    def _drivers_that_matter(self, used: Reference) -> list[int]:
        """The oldest driver for each toolkit that built some code behind a term, newest first."""
        packages = self._target.packages
        toolkits: list[int | None] = []
        if used.kind is Kind.RUNS and used.name in packages.modules:
            for file in packages.modules[used.name].files:
                toolkits += [file.cuda, file.ptx_toolkit]
        elif used.kind is Kind.BUILTIN and used.name.startswith(("TORCH_", "TRITON_")):
            toolkits.append(torch_toolkit(torch_build(self._target) or {}))
            toolkits += packages.triton.ptxas_cuda.values() if packages.triton else ()
        drivers = set()
        for toolkit in filter(None, toolkits):
            drivers.update([oldest_driver(toolkit), oldest_driver(toolkit, is_ptx=True)])
        return sorted(drivers, reverse=True)

    def _under(self, driver: int) -> RuleEvaluator:
        if driver not in self._under_driver:
            self._under_driver[driver] = self._with(Gpu(present=True, vendor="nvidia"), driver)
        return self._under_driver[driver]


def _measure(row: Row, wanted: list[Bound]) -> Condition:
    condition = ("measure", row, *wanted)
    for operator, release, _ in wanted:
        if row[1] == "cuda_driver" and operator == ">=":  # its message names both versions
            return "all", ("driver", cuda_number(*release), ""), condition
    return condition
