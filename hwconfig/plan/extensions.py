"""What becomes of each extension: skipped, or built for some variants and some GPU code."""

from __future__ import annotations

from dataclasses import dataclass, field

from ..errors import HwconfigError
from ..rules.names import involves, reach, references
from ..rules.truth import Outcome, all_of, known
from ..target import archs
from ..target.toolchain import Nvcc
from .cpu import CpuPlanner
from .evaluate import RuleEvaluator
from .facts import without_archs
from .gpu import best_code
from .model import Build


@dataclass
class ExtensionPlanner:
    cpu: CpuPlanner
    code: tuple[str, ...]
    nvcc: Nvcc | None
    stops: list[HwconfigError] = field(default_factory=list)

    def __call__(self, evaluator: RuleEvaluator, name: str) -> Build:
        extension, gpu = evaluator.spec.extensions[name], evaluator.target.gpu
        used = references(extension.when, evaluator.spec)
        # Sources that are not in view are taken to be GPU code if the rule asks for a GPU.
        on_gpu = bool(extension.vendors) or (
            extension.vendors is None and involves("gpu", used, evaluator.spec)
        )
        scope = archs.in_order([*gpu.archs, *(map(archs.arch_of, self.code) if on_gpu else ())])
        outcomes = {arch: self._wanted(evaluator, name, arch) for arch in scope or [None]}
        if undecided := next((each for each in outcomes.values() if each.value is None), None):
            self.stops.append(
                HwconfigError(
                    f"cannot tell whether to build {name}: {undecided.reason}.",
                    f"Settle it with {undecided.remedy}.",
                )
            )
            return Build(why=undecided.reason)
        if not any(each.value for each in outcomes.values()):
            return Build(why="; ".join(dict.fromkeys(each.reason for each in outcomes.values())))

        binaries = (
            self.cpu.variants(extension.variants) if extension.variants else (self.cpu.plain(),)
        )
        if not binaries:
            why = f"the target runs none of its variants ({', '.join(extension.variants)})"
            hint = "Add baseline to its variants, give it a `when`, or state another HWCONFIG_CPU."
            self.stops.append(HwconfigError(f"cannot build {name}: {why}.", hint))
            return Build(why=why)
        wanted = [arch for arch, outcome in outcomes.items() if arch and outcome.value and on_gpu]
        named = {each.name for each in reach(used, evaluator.spec) if each.kind == "gpu"}
        return Build(binaries, self._code(wanted, gpu.archs, named & archs.specific_features()))

    def _wanted(self, evaluator: RuleEvaluator, name: str, arch: str | None) -> Outcome:
        extension, gpu = evaluator.spec.extensions[name], evaluator.target.gpu
        parts = [evaluator.rule(extension.when, arch) if extension.when else known(True, "always")]
        if extension.vendors and not (arch and gpu.vendor in extension.vendors):
            parts.append(without_archs(gpu, *extension.vendors))
        return all_of(parts)

    def _code(
        self, wanted: list[str], hardware: tuple[str, ...], named: set[str]
    ) -> tuple[str, ...]:
        code = set()
        for each in self.code:
            arch = archs.arch_of(each)
            if arch in wanted:
                # Plain targets, and so plain PTX, cannot hold an arch-specific instruction.
                specific = named & archs.features_of(arch) and not archs.suffix_of(each)
                code.add(archs.native_code(arch) if specific else each)
        # A GPU may have been served only by code that the rule or the feature has just ruled out.
        left = [arch for arch in hardware if arch in wanted and not archs.covers(code, arch)]
        return archs.in_order([*code, *(best_code(arch, self.nvcc) for arch in left)])
