"""What becomes of each extension: skipped, or built for some variants and some GPU code."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property

from ..errors import HwconfigError
from ..project.spec import Extension, Spec
from ..rules.names import Kind, references
from ..rules.truth import Outcome, all_of, known
from ..rules.usage import Usage
from ..target import archs
from ..target.model import Gpu, Target
from ..target.toolchain import Nvcc
from .cpu import CpuPlanner
from .evaluate import RuleEvaluator
from .facts import without_archs
from .gpu import archs_served, best_code
from .model import Binary, Build, Compiled


class ExtensionPlanner:
    """`compiled` holds all but the extensions. `stops` and `notes` grow as those are decided."""

    def __init__(
        self, target: Target, spec: Spec, compiled: Compiled, cpu: CpuPlanner, nvcc: Nvcc | None
    ) -> None:
        self.stops: list[HwconfigError] = []
        self.notes: list[str] = []
        self._target = target
        self._spec = spec
        self._code = compiled.code
        self._cpu = cpu
        self._nvcc = nvcc
        self._is_open = spec.adaptive
        self._usage = Usage(spec)
        self._builds: dict[str, Build] = {}
        self._evaluator = RuleEvaluator(
            target, spec, compiled, build=self.build, usage=self._usage, provisional=self._is_open
        )

    def build(self, name: str) -> Build:
        """One extension's rule may ask about another, so each is decided when first needed."""
        if name not in self._builds:
            self._builds[name] = self._decide(name, self._spec.extensions[name])
        return self._builds[name]

    def _decide(self, name: str, extension: Extension) -> Build:
        if extension.undeclared:
            return Build(why="setup.py does not declare it in this build")
        outcomes = self._outcomes(extension)
        for outcome in outcomes.values():
            if outcome.value is None:
                self._stop_undecided(name, outcome)
                return Build(why=outcome.reason)
        if not any(outcome.value for outcome in outcomes.values()):
            reasons = dict.fromkeys(outcome.reason for outcome in outcomes.values())
            return Build(why="; ".join(reasons))

        binaries = self._binaries(extension)
        if not binaries:
            why = f"the target runs none of its variants ({', '.join(extension.variants)})"
            hint = "Add baseline to its variants, give it a `when`, or state another HWCONFIG_CPU."
            self.stops.append(HwconfigError(f"cannot build {name}: {why}.", hint))
            return Build(why=why)
        wanted = [arch for arch, outcome in outcomes.items() if arch and outcome.value]
        if not self._has_gpu_code(extension):
            held = self._patterns_that_hold(name, extension, wanted)
            return Build(binaries, sources=dict.fromkeys(held, ()))
        if not wanted and extension.gpu_optional and self._target.gpu.present is None:
            self.notes.append(f"{name} is built without its GPU sources, since no GPU is stated")
        if extension.sources:
            return self._by_source(name, extension, binaries, wanted)
        return Build(binaries, self._code_for(wanted, extension.when))

    def _by_source(
        self, name: str, extension: Extension, binaries: tuple[Binary, ...], wanted: list[str]
    ) -> Build:
        """The build of an extension whose `sources` are each for some of its archs."""
        sources = {}
        for pattern, on in self._patterns_that_hold(name, extension, wanted).items():
            sources[pattern] = self._code_for(on, extension.when, extension.sources[pattern])
        code = {each for codes in sources.values() for each in codes}
        if not extension.only_patterns:
            code.update(self._code_for(wanted, extension.when))
        elif not code and not extension.gpu_optional:
            return Build(why=f"none of its `sources` is for {', '.join(wanted)}")
        # A device link takes one target for each arch, and the `a` target also links plain code.
        code = {each for each in code if archs.is_ptx(each) or f"{each}a" not in code}

        left_out = {}
        toolkit = self._evaluator.compiled.toolkit
        for arch in archs.known_archs(self._target.gpu.vendor or ""):
            if not archs.covers(code, arch, toolkit):
                continue
            for pattern, rule in extension.sources.items():
                is_meant = self._evaluator.rule(rule, arch).value
                if is_meant and not archs.covers(sources.get(pattern, ()), arch, toolkit):
                    left_out[arch] = pattern
        return Build(binaries, archs.in_order(code), sources=sources, left_out=left_out)

    def _patterns_that_hold(
        self, name: str, extension: Extension, wanted: list[str]
    ) -> dict[str, list[str]]:
        """Those of its `sources` that are compiled, each with the archs on which its rule holds."""
        held: dict[str, list[str]] = {}
        scope: list[str | None] = [*wanted] or [None]
        for pattern, rule in extension.sources.items():
            for arch in scope:
                outcome = self._condition(self._evaluator, rule, arch)
                if outcome.value is None:
                    self._stop_undecided(f"{pattern} of {name}", outcome)
                elif outcome.value:
                    held.setdefault(pattern, []).extend(filter(None, [arch]))
        return held

    def _has_gpu_code(self, extension: Extension) -> bool:
        if extension.vendors is None:
            # Sources that are not in view are taken to be GPU code if the options ask for a GPU.
            used = references(extension.when, self._spec)
            return extension.gpu_optional or self._usage.involves(Kind.GPU, used)
        if extension.gpu_optional and self._target.gpu.vendor:
            return self._target.gpu.vendor in extension.vendors
        return bool(extension.vendors)

    def _outcomes(self, extension: Extension) -> dict[str | None, Outcome]:
        """Whether it is wanted, on each arch or, under None, on a target that lists none."""
        gpu = self._target.gpu
        if not self._has_gpu_code(extension):
            if self._is_open and self._target.stated.portable:
                return {None: self._condition(self._on_any_gpu, extension.when, None)}
            scope = gpu.archs
        else:
            scope = archs_served(gpu, self._code)
        outcomes: dict[str | None, Outcome] = {}
        for arch in scope or [None]:
            parts = [self._condition(self._evaluator, extension.when, arch)]
            suits_vendor = not extension.vendors or gpu.vendor in extension.vendors
            if not arch or not suits_vendor:
                parts += self._without_code(extension)
            outcomes[arch] = all_of(parts)
        return outcomes

    @cached_property
    def _on_any_gpu(self) -> RuleEvaluator:
        """The archs of a portable adaptive build say what to compile, not where it will run."""
        gpu = Gpu(present=None, why="the package finds it at import")
        return self._evaluator.about(replace(self._target, gpu=gpu))

    def _condition(self, evaluator: RuleEvaluator, rule: str | None, arch: str | None) -> Outcome:
        if rule is None:
            return known(True, "always")
        outcome = evaluator.rule(rule, arch)
        if outcome.value is None and (self._is_open or evaluator.awaits_compiler(outcome)):
            return known(True, "it may be needed")
        if outcome.value is None:
            now = evaluator.as_installed_now().rule(rule, arch)
            if now.value is not None:
                self.notes.append(
                    f"{rule!r} is decided by the packages that are installed now; if the same"
                    " command changes those, build again"
                )
                return now
        return outcome

    def _without_code(self, extension: Extension) -> list[Outcome]:
        """What it means for an extension that there is no arch to compile its GPU sources for."""
        target = self._target
        vendors = extension.vendors
        # An adaptive build tolerates an unknown GPU, but the project's own steps would guess one.
        if vendors is None and self._is_open and target.gpu.present is None:
            used = references(extension.when, self._spec)
            if self._usage.involves(Kind.GPU, used):
                vendors = frozenset(["nvidia", "amd"])
        if not vendors:
            return []
        outcome = without_archs(target.gpu, *vendors)
        if extension.gpu_optional:
            left_unstated = target.gpu.present is None and target.stated.portable
            if outcome.value is False or left_unstated:
                return []
        return [outcome]

    def _stop_undecided(self, name: str, outcome: Outcome) -> None:
        remedy = f"To resolve this, use {outcome.remedy}."
        if self._is_open:  # so its `when` is not the cause
            remedy = (
                "List the GPU code to compile as `archs` in [tool.hwconfig], or in HWCONFIG_GPU."
            )
        problem = f"cannot tell whether to build {name}: {outcome.reason}."
        self.stops.append(HwconfigError(problem, remedy))

    def _binaries(self, extension: Extension) -> tuple[Binary, ...]:
        if extension.variants:
            return self._cpu.variants(extension.variants)
        return (self._cpu.plain(),)

    def _code_for(self, wanted: list[str], *rules: str | None) -> tuple[str, ...]:
        named = self._usage.gpu_terms(used for r in rules for used in references(r, self._spec))
        specific = named & archs.specific_features()
        code = set()
        for each in self._code:
            if set(archs.archs_of(each)).isdisjoint(wanted):
                continue
            arch = archs.arch_of(each)
            if specific & archs.features_of(arch) and not archs.suffix_of(each):
                # Plain targets, and so plain PTX, cannot hold an arch-specific instruction.
                code.add(archs.native_code(arch))
            else:
                code.add(each)
        # A GPU may have been served only by code that the rule or the feature has just ruled out.
        added = []
        for arch in self._target.gpu.archs:
            if arch in wanted and not archs.covers(code, arch, self._evaluator.compiled.toolkit):
                added.append(best_code(arch, self._nvcc))
        return archs.in_order([*code, *added])
