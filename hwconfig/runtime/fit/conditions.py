"""Whether what a package assumes still holds on a machine.

The build reduces each rule to a condition, so that no parser and no table need ship:

    ("all", *parts), ("any", *parts), ("not", part)
    ("any_gpu", part)                  it holds for at least one of the machine's GPUs
    ("without_apple", part)            the part, with a Mac taken to have no GPU
    ("term", text, part)               the part, with the words that the author wrote
    ("named", name)                    one of the author's constants
    ("cases", otherwise, *cases)       each case is a condition, and the truth that it gives
    ("fixed", truth)                   no other machine changes it
    ("cpu_arch", *names), ("cpu", *features), ("vendor", *names), ("package", name)
    ("built", extension)
    ("archs", true, unknown, no_gpu)   the archs for which it is so, and its truth with no GPU
    ("driver", oldest, archs)          the CUDA driver is not older, on these archs or on all
    ("measure", row, *bounds)          a row of MEASURED_TERMS, and the comparisons with it
"""

from __future__ import annotations

from ..schema import Condition, Machine, Needs
from .measures import (
    TRUTH_WORDS,
    Answer,
    Bound,
    OneGpu,
    Row,
    gpu_code_works,
    has_vendor,
    lacks_sources,
    measure_holds,
    torch_works,
)


class Conditions:
    """Answers for one package on one machine."""

    def __init__(self, needs: Needs, machine: Machine) -> None:
        self.needs, self.machine = needs, machine
        self.archs: list[str] = sorted({each["arch"] for each in machine["gpu"]["devices"]})
        self._answers: dict[tuple[str, int], Answer] = {}

    def overall(self, condition: Condition) -> Answer:
        return _combined([self.on(gpu, condition) for gpu in self._scope()], decided_by=False)

    def on(self, gpu: OneGpu, condition: Condition) -> Answer:
        kind, *arguments = condition
        answer: Answer = getattr(self, f"_{kind}")(gpu, *arguments)
        return answer

    def lacking(self, features: str) -> list[str]:
        """Which of these space-separated features the CPU is known to lack."""
        known = self.machine["cpu_features"]
        return [name for name in features.split() if known.get(name) is False]

    def _scope(self) -> list[OneGpu]:
        return [*self.machine["gpu"]["devices"]] or [None]

    def _all(self, gpu: OneGpu, *parts: Condition) -> Answer:
        return _combined([self.on(gpu, part) for part in parts], decided_by=False)

    def _any(self, gpu: OneGpu, *parts: Condition) -> Answer:
        return _combined([self.on(gpu, part) for part in parts], decided_by=True)

    def _not(self, gpu: OneGpu, part: Condition) -> Answer:
        value, reason = self.on(gpu, part)
        if value is None:
            return None, reason
        return not value, reason

    def _any_gpu(self, gpu: OneGpu, part: Condition) -> Answer:
        key = ("any_gpu", id(part))
        if key not in self._answers:  # or nesting would take exponential time
            answers = [self.on(each, part) for each in self._scope()]
            self._answers[key] = _combined(answers, decided_by=True)
        return self._answers[key]

    def _without_apple(self, gpu: OneGpu, part: Condition) -> Answer:
        if self.machine["gpu"]["vendor"] != "apple":
            return self.on(gpu, part)
        return Conditions(self.needs, machine_without_gpu(self.machine)).on(gpu, part)

    def _cases(self, gpu: OneGpu, otherwise: bool, *cases: tuple[Condition, bool]) -> Answer:
        reason = "no case is true"
        for when, truth in cases:
            holds, reason = self.on(gpu, when)
            if holds is None:
                return None, reason
            if holds:
                return truth, reason
        return otherwise, reason

    def _term(self, gpu: OneGpu, text: str, part: Condition) -> Answer:
        value, reason = self.on(gpu, part)
        return value, f"{text} is {TRUTH_WORDS[value]}: {reason}"

    def _named(self, gpu: OneGpu, name: str) -> Answer:
        if (name, id(gpu)) not in self._answers:
            self._answers[name, id(gpu)] = self.on(gpu, self.needs["named"][name])
        return self._answers[name, id(gpu)]

    def _fixed(self, gpu: OneGpu, value: bool | None) -> Answer:
        return value, "it was so when the package was frozen"

    def _cpu_arch(self, gpu: OneGpu, *names: str) -> Answer:
        return self.machine["cpu_arch"] in names, f"the CPU is {self.machine['cpu_arch']}"

    def _cpu(self, gpu: OneGpu, *features: str) -> Answer:
        lacking = self.lacking(" ".join(features))
        if lacking:
            return False, f"the CPU lacks {', '.join(lacking)}"
        if all(name in self.machine["cpu_features"] for name in features):
            return True, "the CPU has it"
        return None, "the CPU is unknown"

    def _vendor(self, gpu: OneGpu, *names: str) -> Answer:
        return has_vendor(self.machine, *names)

    def _package(self, gpu: OneGpu, name: str) -> Answer:
        present, _ = self.machine["packages"][name]
        return present, "it is installed" if present else "it is not installed"

    def _built(self, gpu: OneGpu, name: str) -> Answer:
        extension = self.needs["extensions"].get(name)
        if extension is None:
            return False, self.needs["skipped"][name]
        loader, toolkit = extension["loader"], self.needs["gpu"]["toolkit"]
        code, torch = loader["code"], loader["torch"]
        if all(self.lacking(features) for _, _, features in loader["binaries"]):
            return False, "the CPU runs none of its variants"
        if not torch_works(torch, loader["torch_range"], code, self.machine):
            return False, f"it was built for torch {torch}"
        works = gpu_code_works(code, extension["gpu_optional"], toolkit, self.machine, gpu)
        if works[0] and gpu and gpu["arch"] in extension["left_out"]:
            return False, lacks_sources(extension["left_out"][gpu["arch"]], gpu["arch"])
        wanted = self.on(gpu, extension["when"]) if extension["when"] else works
        return _combined([works, wanted], decided_by=False)

    def _archs(self, gpu: OneGpu, true: str, unknown: str, no_gpu: bool | None) -> Answer:
        if gpu is None:
            if self.machine["gpu"]["present"] is False:
                return no_gpu, self.machine["gpu"]["why"]
            return None, "the GPU's arch is unknown"
        arch = gpu["arch"]
        if arch in unknown.split() or arch not in self.needs["tabulated"].split():
            return None, f"it is not known for {arch}"
        return arch in true.split(), f"the GPU is {arch}"

    def _driver(self, gpu: OneGpu, oldest: int, archs: str) -> Answer:
        driver = self.machine["cuda_driver"]
        if gpu and driver and driver < oldest and (not archs or gpu["arch"] in archs.split()):
            return False, f"that relies on CUDA driver version {oldest}, and this is {driver}"
        return True, f"the CUDA driver is {driver or 'not known'}"

    def _measure(self, gpu: OneGpu, row: Row, *bounds: Bound) -> Answer:
        return measure_holds(row, self.machine, gpu, bounds)


def machine_without_gpu(machine: Machine) -> Machine:
    """A Mac, to a build that makes no use of its GPU."""
    why = "the build makes no use of Apple's GPU"
    return {**machine, "gpu": {**machine["gpu"], "present": False, "vendor": None, "why": why}}


def _combined(answers: list[Answer], decided_by: bool) -> Answer:
    """`or` if one true answer decides, and `and` if one false answer does."""
    for wanted in (decided_by, None):
        for answer in answers:
            if answer[0] is wanted:
                return answer
    return answers[0]
