"""Evaluating rules against a Target, one model of GPU at a time."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from ..errors import quoted
from ..project.spec import Spec
from ..rules import syntax, values
from ..rules.names import Kind, Reference, reference
from ..rules.syntax import AnyArch, Not, Rule, Term
from ..rules.truth import UNCONDITIONAL, Outcome, all_of, any_of, known, negate, unknown
from ..rules.usage import Usage
from ..rules.values import Case
from ..rules.versions import bounds
from ..runtime.fit.measures import MEASURED_TERMS
from ..runtime.schema import Machine
from ..target.model import Device, Target
from . import facts, terms
from .apple import target_for_compiling
from .facts import Fact
from .model import Build, Compiled, Selection
from .torch import torch_facts
from .triton import triton_facts


def evaluator_for(target: Target, spec: Spec, compiled: Compiled) -> RuleEvaluator:
    """An evaluator for code that is already compiled."""
    evaluator = RuleEvaluator(
        target, spec, compiled, build=compiled.extensions.__getitem__, usage=Usage(spec)
    )
    builds = compiled.extensions.values()
    has_binaries = compiled.other_binaries or any(build.binaries for build in builds)
    if has_binaries or not facts.cpu_arch_is_open(target, spec) or _requires_arch(evaluator):
        return evaluator
    return replace(evaluator, any_cpu=True)


def _requires_arch(evaluator: RuleEvaluator) -> bool:
    """Whether `requires` tells CPU archs apart, which ties even pure Python to one."""
    target, rule = evaluator.target, evaluator.spec.requires
    if rule is None:
        return False
    answers = set()
    for arch in ("x86_64", "aarch64", target.cpu.arch):
        other = replace(target, cpu=replace(target.cpu, arch=arch))
        answers.add(evaluator.about(other).overall(rule).value)
    return len(answers) > 1


@dataclass(eq=False)
class RuleEvaluator:
    """Answers questions about one target.

    A scope is the GPU archs on which a rule must hold. It is empty for a target that lists none.
    """

    target: Target
    spec: Spec
    compiled: Compiled
    build: Callable[[str], Build]  # what becomes of an extension
    usage: Usage
    any_cpu: bool = False  # even the CPU's arch is unknown
    provisional: bool = False  # a case that was passed over as unknown may yet turn out true
    device: Device | None = None  # stands alone for its arch

    def __post_init__(self) -> None:
        self._facts: dict[tuple[str, ...], dict[str, Fact]] = {}
        self._devices: dict[tuple[str, ...], Sequence[Device | None]] = {}
        self._outcomes: dict[tuple[Kind, str, Device | None], Outcome] = {}
        self._selections: dict[tuple[str, Device | None], Selection] = {}
        self._operands_of_any: dict[tuple[Rule, str | None, Device | None], Outcome] = {}

    @cached_property
    def machine(self) -> Machine:
        return facts.machine_of(self.target)

    def about(self, target: Target) -> RuleEvaluator:
        """An evaluator of the same builds on another machine."""
        any_cpu = self.any_cpu and facts.cpu_arch_is_open(target, self.spec)
        return replace(self, target=target, any_cpu=any_cpu)

    def as_installed_now(self) -> RuleEvaluator:
        """An evaluator that ignores what the rest of the installer's command may bring.

        A constant can stay unknown, but whether to build something must be decided now.
        """
        packages = self.target.packages
        return self.about(replace(self.target, packages=packages.as_found or packages))

    def only(self, device: Device) -> RuleEvaluator:
        """An evaluator for which this device is the only one of its arch, except to `any()`."""
        return replace(self, device=device)

    def for_decisions(self, provisional: bool) -> RuleEvaluator:
        """An evaluator for `requires`, to which the CPU's arch is known.

        On a Mac, the requirement is met if it holds either with the GPU or without it.
        """
        evaluator = self
        if self.any_cpu or self.provisional != provisional:
            evaluator = replace(self, any_cpu=False, provisional=provisional)
        compiling = evaluator.for_compiling
        if compiling is not evaluator and self.spec.requires:
            return compiling if compiling.overall(self.spec.requires).value else evaluator
        return evaluator

    @cached_property
    def for_compiling(self) -> RuleEvaluator:
        """The evaluator of each extension's `when`. It differs from this one only on a Mac."""
        target = target_for_compiling(self.target, self.spec)
        return self if target is self.target else replace(self, target=target)

    def awaits_compiler(self, outcome: Outcome) -> bool:
        """Whether an outcome is unknown only because no compiler was looked for."""
        return outcome.value is None and outcome.remedy == facts.REMEDY_TOOLKIT

    def facts(self, scope: tuple[str, ...]) -> dict[str, Fact]:
        """The built-in constants that rules can use."""
        if scope not in self._facts:
            self._facts[scope] = {
                **self._facts_without_gpu,
                **facts.gpu_facts(self.target, scope),
                **torch_facts(self.target, scope),
                **triton_facts(self.target, scope),
            }
        return self._facts[scope]

    def devices(self, scope: tuple[str, ...]) -> Sequence[Device | None]:
        """The models of GPU in a scope. None stands in where there are none."""
        if scope not in self._devices:
            found: list[Device | None] = []
            for arch in scope:
                if self.device and self.device.arch == arch:
                    found.append(self.device)
                else:
                    found += facts.devices_of(self.target.gpu, arch)
            self._devices[scope] = found or [None]
        return self._devices[scope]

    def overall(self, text: str, within: str | None = None) -> Outcome:
        """A rule's outcome for the whole target. `within` is the constant that it defines."""
        return self.on(self.target.gpu.archs, text, within)

    def rule(self, text: str, arch: str | None, within: str | None = None) -> Outcome:
        """A rule's outcome on one arch, or with None on a target that lists none."""
        if arch is None:
            return self.on((), text, within)
        return self.on((arch,), text, within)

    def on(self, scope: tuple[str, ...], text: str, within: str | None = None) -> Outcome:
        rule = syntax.parse(text)
        return all_of([self._rule(rule, device, within) for device in self.devices(scope)])

    def constant(self, name: str, scope: tuple[str, ...]) -> Outcome:
        """The outcome of an author's constant that is a rule."""
        return all_of([self._named(Kind.OWN, name, device) for device in self.devices(scope)])

    def select(self, name: str, scope: tuple[str, ...]) -> Selection:
        """The case that gives an author's constant its value."""
        return self._given(name) or self._select(self.spec.values[name], self.devices(scope), name)

    def select_among(self, cases: Sequence[Case]) -> Selection:
        """The first of these cases that is true for the whole target."""
        return self._select(cases, self.devices(self.target.gpu.archs), None)

    @cached_property
    def _facts_without_gpu(self) -> dict[str, Fact]:
        return {
            **facts.cpu_facts(self.target, self.spec, self.any_cpu),
            **facts.measured_facts(self.target, self.machine),
            **facts.package_facts(self.target),
            **facts.toolkit_facts(self.compiled),
        }

    def _given(self, name: str) -> Selection | None:
        """A constant's value where no case decides it: it is set, or is a probe's."""
        if name in self.target.stated.constants:
            return Selection(Case(self.target.stated.constants[name].value), terms.IS_SET)
        if name not in self.spec.probes:
            return None
        value, outcome = terms.probe_answer(name, self.target, self.spec)
        return Selection(None if value is None else Case(value), outcome.reason)

    def _select(
        self, cases: Sequence[Case], devices: Sequence[Device | None], within: str | None
    ) -> Selection:
        passed_over: list[tuple[Case, Outcome]] = []
        for case in cases:
            outcome = UNCONDITIONAL
            if case.when is not None:
                rule = syntax.parse(case.when)
                outcome = all_of([self._rule(rule, device, within) for device in devices])
            if outcome.value:
                return Selection(case, outcome.reason, tuple(passed_over))
            passed_over.append((case, outcome))
        if self.for_compiling is not self:  # a case such as "not HAS_GPU" was meant for a Mac too
            return self.for_compiling._select(cases, devices, within)
        return Selection(None, "no case is true", tuple(passed_over))

    def _rule(self, rule: Rule, device: Device | None, within: str | None) -> Outcome:
        if isinstance(rule, Term):
            used = reference(rule, self.spec, within)
            return self._term(rule, used, device).labelled(str(rule))
        if isinstance(rule, Not):
            return negate(self._rule(rule.rule, device, within))
        if isinstance(rule, AnyArch):
            return self._any(rule.rule, device, within)
        parts = [self._rule(each, device, within) for each in rule.rules]
        if rule.word == "and":
            return all_of(parts)
        return any_of(parts)

    def _any(self, rule: Rule, device: Device | None, within: str | None) -> Outcome:
        """An arch that is asked about counts as one of the target's, so it gets its workarounds."""
        devices: list[Device | None] = list(self.target.gpu.devices)
        if device not in devices and (device or not devices):
            devices.append(device)
        parts = []
        for each in devices:
            key = (rule, within, each)
            if key not in self._operands_of_any:  # or nesting would take exponential time
                self._operands_of_any[key] = self._rule(rule, each, within)
            parts.append(self._operands_of_any[key])
        return any_of(parts)

    def _term(self, term: Term, used: Reference, device: Device | None) -> Outcome:
        if used.kind in (Kind.OWN, Kind.BUILT, Kind.RUNS):
            return self._named(used.kind, used.name, device)
        if used.kind is Kind.VALUE:
            return self._value(term, used.name, device)
        if used.kind is Kind.PROBE:
            return terms.probe_term(term, used.name, self.target, self.spec)
        if used.kind is Kind.HAS:
            return terms.has_term(used.name, self.target)
        if used.kind is Kind.CPU:
            return terms.cpu_term(used.name, self.target, self.spec, self.any_cpu)
        if used.kind is Kind.PACKAGE:
            return terms.package_term(term, used.name, self.target, self.machine)
        if row := MEASURED_TERMS.get(used.term):
            if row[0] == "build":
                return terms.toolkit_term(term, used, self._facts_without_gpu[used.name])
            wanted = bounds(term, used.compare)
            return facts.measured(row, wanted, self.target, self.machine, device)
        if used.kind is Kind.GPU:
            return terms.gpu_term(used.name, self.target, device)
        return self.facts((device.arch,) if device else ())[used.name].outcome

    def _named(self, kind: Kind, name: str, device: Device | None) -> Outcome:
        """A term that takes no comparison and is costly, worked out once."""
        key = (kind, name, device)
        if key not in self._outcomes:
            if kind is Kind.OWN and name in self.target.stated.constants:
                outcome = known(bool(self.target.stated.constants[name].value), terms.IS_SET)
            elif kind is Kind.OWN:
                outcome = self._rule(syntax.parse(self.spec.constants[name]), device, name)
            elif kind is Kind.BUILT:
                outcome = self._built(name, device)
            else:
                outcome = terms.runs_term(name, self.target, device)
            self._outcomes[key] = outcome
        return self._outcomes[key]

    def _value(self, term: Term, name: str, device: Device | None) -> Outcome:
        if (name, device) not in self._selections:
            found = self._given(name) or self._select(self.spec.values[name], [device], name)
            self._selections[name, device] = found
        selection = self._selections[name, device]
        holds = values.satisfies(selection.value, term)
        if selection.case is None or self.provisional:
            for case, outcome in selection.undecided:
                if values.satisfies(case.value, term) != holds:
                    return unknown(outcome.reason, outcome.remedy)
        return known(holds, f"{name} is {quoted(selection.value)}")

    def _built(self, name: str, device: Device | None) -> Outcome:
        """Whether the extension exists and would work, on this GPU and this CPU."""
        build, extension = self.build(name), self.spec.extensions[name]
        if not build.binaries:
            return known(False, build.why)
        target, machine = self.target, self.machine
        parts = [known(True, "it is built")]
        if extension.when:
            parts.append(self.for_compiling._rule(syntax.parse(extension.when), device, None))
        parts.append(
            terms.gpu_code_term(build, extension, self.compiled.toolkit, target, machine, device)
        )
        return all_of([*parts, *terms.obstacles_to(build, extension, target, machine)])
