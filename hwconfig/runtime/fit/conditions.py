"""Whether what a package assumes still holds on a machine.

The build reduces each rule to a condition, so that no parser and no table need ship:

    ("all", *parts), ("any", *parts), ("not", part)
    ("any_gpu", part)                  it holds for at least one of the machine's GPUs
    ("term", text, part)               the part, with the words that the author wrote
    ("named", name)                    one of the author's constants
    ("cases", otherwise, *cases)       each case is a condition, and the truth that it gives
    ("fixed", truth)                   no other machine changes it
    ("cpu_arch", *names), ("cpu", *features), ("vendor", name), ("package", name)
    ("built", extension)
    ("archs", true, unknown, no_gpu)   the archs for which it is so, and its truth with no GPU
    ("compare", measure, *bounds)      each bound is an operator, a release and a wildcard flag
"""

from __future__ import annotations

from ..gpu.coverage import covers
from ..versions import (
    compare,
    cuda_number,
    cuda_release,
    hip_release,
    release_of,
    same_version,
    torch_fits,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ..schema import Condition, ExtensionNeeds, LoaderData, Machine, Needs

    #: True, false or unknown, and the reason.
    Answer = tuple[bool | None, str]
    #: One of the machine's GPUs; None for a machine that lists none.
    Gpu = dict[str, Any] | None

_TRUTH_WORDS = {True: "true", False: "false", None: "unknown"}


class Conditions:
    """Answers for one package on one machine."""

    def __init__(self, needs: Needs, machine: Machine) -> None:
        self.needs, self.machine = needs, machine
        self.archs: list[str] = sorted({each["arch"] for each in machine["gpu"]["devices"]})
        self._answers: dict[tuple[str, int], Answer] = {}

    def overall(self, condition: Condition) -> Answer:
        return _combined([self.on(gpu, condition) for gpu in self._scope()], decided_by=False)

    def on(self, gpu: Gpu, condition: Condition) -> Answer:
        kind, *arguments = condition
        answer: Answer = getattr(self, f"_{kind}")(gpu, *arguments)
        return answer

    def lacking(self, features: str) -> list[str]:
        """Which of these space-separated features the CPU is known to lack."""
        known = self.machine["cpu_features"]
        return [name for name in features.split() if known.get(name) is False]

    def runs(self, code: tuple[str, ...], arch: str, any_driver: bool = False) -> bool:
        gpu = self.needs["gpu"]
        driver = None if any_driver else self.machine["cuda_driver"]
        return covers(code, arch, gpu["toolkit"], driver)

    def lacks_code_for(self, extension: ExtensionNeeds, arch: str) -> bool:
        """Whether an extension has GPU code that it needs on an arch, and cannot run there."""
        code = extension["loader"]["code"]
        if not code or self.runs(code, arch):
            return False
        same_vendor = code[0].startswith("gfx") == arch.startswith("gfx")
        return same_vendor or not extension["gpu_optional"]

    def torch_fits(self, extension: LoaderData) -> bool:
        built_for = extension["torch"]
        present, version = self.machine["packages"]["torch"]
        if built_for is None:
            return True
        if version is None:
            return present is not False
        # A version that was only stated may lack its local tag.
        if self.machine["torch"] is None and same_version(built_for, version):
            return True
        return torch_fits(built_for, version, extension["torch_range"], bool(extension["code"]))

    def _scope(self) -> list[Gpu]:
        return [*self.machine["gpu"]["devices"]] or [None]

    def _all(self, gpu: Gpu, *parts: Condition) -> Answer:
        return _combined([self.on(gpu, part) for part in parts], decided_by=False)

    def _any(self, gpu: Gpu, *parts: Condition) -> Answer:
        return _combined([self.on(gpu, part) for part in parts], decided_by=True)

    def _not(self, gpu: Gpu, part: Condition) -> Answer:
        value, reason = self.on(gpu, part)
        if value is None:
            return None, reason
        return not value, reason

    def _any_gpu(self, gpu: Gpu, part: Condition) -> Answer:
        key = ("any_gpu", id(part))
        if key not in self._answers:  # or nesting would take exponential time
            answers = [self.on(each, part) for each in self._scope()]
            self._answers[key] = _combined(answers, decided_by=True)
        return self._answers[key]

    def _cases(self, gpu: Gpu, otherwise: bool, *cases: tuple[Condition, bool]) -> Answer:
        reason = "no case is true"
        for when, truth in cases:
            holds, reason = self.on(gpu, when)
            if holds is None:
                return None, reason
            if holds:
                return truth, reason
        return otherwise, reason

    def _term(self, gpu: Gpu, text: str, part: Condition) -> Answer:
        value, reason = self.on(gpu, part)
        return value, f"{text} is {_TRUTH_WORDS[value]}: {reason}"

    def _named(self, gpu: Gpu, name: str) -> Answer:
        if (name, id(gpu)) not in self._answers:
            self._answers[name, id(gpu)] = self.on(gpu, self.needs["named"][name])
        return self._answers[name, id(gpu)]

    def _fixed(self, gpu: Gpu, value: bool | None) -> Answer:
        return value, "it was so when the package was frozen"

    def _cpu_arch(self, gpu: Gpu, *names: str) -> Answer:
        return self.machine["cpu_arch"] in names, f"the CPU is {self.machine['cpu_arch']}"

    def _cpu(self, gpu: Gpu, *features: str) -> Answer:
        lacking = self.lacking(" ".join(features))
        if lacking:
            return False, f"the CPU lacks {', '.join(lacking)}"
        if all(name in self.machine["cpu_features"] for name in features):
            return True, "the CPU has it"
        return None, "the CPU is unknown"

    def _vendor(self, gpu: Gpu, name: str) -> Answer:
        if self.machine["gpu"]["vendor"] == name:
            return True, f"the GPU is {name}'s"
        return self._without_arch()

    def _package(self, gpu: Gpu, name: str) -> Answer:
        present, _ = self.machine["packages"][name]
        return present, "it is installed" if present else "it is not installed"

    def _built(self, gpu: Gpu, name: str) -> Answer:
        extension = self.needs["extensions"].get(name)
        if extension is None:
            return False, self.needs["skipped"][name]
        loader = extension["loader"]
        if gpu and self.lacks_code_for(extension, gpu["arch"]):
            return False, f"its code ({', '.join(loader['code'])}) does not run on {gpu['arch']}"
        if loader["code"] and not extension["gpu_optional"] and gpu is None:
            return self._archs(None, "", "", no_gpu=False)
        if all(self.lacking(features) for _, _, features in loader["binaries"]):
            return False, "the CPU runs none of its variants"
        if not self.torch_fits(loader):
            return False, f"it was built for torch {loader['torch']}"
        if extension["when"]:
            return self.on(gpu, extension["when"])
        return True, "it is built"

    def _archs(self, gpu: Gpu, true: str, unknown: str, no_gpu: bool | None) -> Answer:
        if gpu is None:
            if self.machine["gpu"]["present"] is False:
                return no_gpu, self.machine["gpu"]["why"]
            return None, "the GPU's arch is unknown"
        arch = gpu["arch"]
        if arch in unknown.split() or arch not in self.needs["tabulated"].split():
            return None, f"it is not known for {arch}"
        return arch in true.split(), f"the GPU is {arch}"

    def _compare(
        self, gpu: Gpu, measure: str, *bounds: tuple[str, tuple[int, ...], bool]
    ) -> Answer:
        exists, found, reason = self._measure(gpu, *measure.split(":"))
        if found is None:
            if exists is False:
                return False, reason
            return None, reason
        for operator, wanted, wildcard in bounds:
            # HIP's third part is a build number: 6.2.41134 is HIP 6.2.
            is_short_hip = measure == "hip_driver" and len(wanted) < 3
            if compare(found[:2] if is_short_hip else found, operator, wanted, wildcard):
                continue
            if measure == "cuda_driver" and operator == ">=":
                oldest, driver = cuda_number(*wanted), self.machine["cuda_driver"]
                reason = f"that relies on CUDA driver version {oldest}, and this is {driver}"
            return False, reason
        return True, reason

    def _measure(
        self, gpu: Gpu, kind: str, name: str = ""
    ) -> tuple[bool | None, tuple[int, ...] | None, str]:
        """Whether there is such a thing here, its size or release if that is known, and words."""
        machine, vendor = self.machine, self.machine["gpu"]["vendor"]
        found: tuple[int, ...] | None
        if kind == "package":
            present, version = machine["packages"][name]
            reason = f"{name} is {version}" if present else "it is not installed"
            return present, release_of(version or ""), reason
        if kind == "major_and_minor":
            present, found, reason = self._measure(gpu, "package", name)
            return present, found and found[:2], reason
        if kind == "torch" and machine["torch"]:
            version = machine["torch"][name]
            return bool(version), release_of(version or ""), f"torch's {name} is {version}"
        if kind == "torch":
            return machine["packages"]["torch"][0], None, "torch is not installed"
        if kind == "cuda_driver" and vendor == "nvidia":
            driver = machine["cuda_driver"]
            found = cuda_release(driver) if driver else None
            return True, found, f"the CUDA driver's version is {driver}"
        if kind == "hip_driver" and vendor == "amd":
            driver = machine["hip_driver"]
            found = hip_release(driver) if driver else None
            return True, found, f"the HIP driver's version is {driver}"
        if kind == "sm" and vendor == "nvidia" and gpu:
            return True, divmod(int(gpu["arch"][3:]), 10), f"the GPU is {gpu['arch']}"
        if kind == "device" and gpu and gpu.get(name):
            return True, (gpu[name],), f"{gpu['arch']} has {gpu[name]}"
        has_gpu = machine["gpu"]["present"]
        if (kind == "sm" and vendor == "nvidia") or (kind == "device" and has_gpu):
            return True, None, "that is not known of this GPU"
        exists, reason = self._without_arch()
        return exists, None, reason

    def _without_arch(self) -> Answer:
        """The answer to a question about a vendor whose GPU this machine is not known to have."""
        gpu = self.machine["gpu"]
        if gpu["present"]:
            return False, f"the GPU is {gpu['vendor']}'s"
        return gpu["present"], gpu["why"]


def _combined(answers: list[Answer], decided_by: bool) -> Answer:
    """`or` if one true answer decides, and `and` if one false answer does."""
    for wanted in (decided_by, None):
        for answer in answers:
            if answer[0] is wanted:
                return answer
    return answers[0]
