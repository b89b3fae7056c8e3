"""Evaluating rules against a Target, one GPU arch at a time."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from ..data.cpu import CPU_ARCHS, cpu_arch
from ..data.vendors import VENDORS
from ..project.spec import Spec
from ..rules import syntax, versions
from ..rules.names import Reference, reference
from ..rules.syntax import Not, Rule, Term
from ..rules.truth import Outcome, all_of, any_of, known, negate, unknown
from ..target import archs
from ..target.driver import cuda_name, cuda_release
from ..target.model import Target
from ..target.variants import ladder
from . import facts
from .facts import Fact
from .model import Build
from .torch import torch_facts
from .triton import triton_facts


class RuleEvaluator:
    """Answers questions about one target. An arch of None means a target that lists none."""

    def __init__(
        self,
        target: Target,
        spec: Spec,
        toolkit: int | None,
        decide: Callable[[RuleEvaluator, str], Build],
    ) -> None:
        self.target, self.spec, self.toolkit = target, spec, toolkit
        self._decide = decide
        self._shared = {**facts.cpu_facts(target, spec), **facts.package_facts(target)}
        self._facts: dict[tuple[str, ...], dict[str, Fact]] = {}
        self._builds: dict[str, Build] = {}
        self._named: dict[tuple[Reference, str | None], Outcome] = {}

    def facts(self, scope: tuple[str, ...]) -> dict[str, Fact]:
        if scope not in self._facts:
            on_gpu = {
                **facts.gpu_facts(self.target, scope),
                **torch_facts(self.target, scope),
                **triton_facts(self.target, scope),
            }
            self._facts[scope] = {**self._shared, **on_gpu}
        return self._facts[scope]

    def build(self, name: str) -> Build:
        if name not in self._builds:
            self._builds[name] = self._decide(self, name)
        return self._builds[name]

    def about(self, target: Target) -> RuleEvaluator:
        """A evaluator of the same builds on another machine."""
        return RuleEvaluator(target, self.spec, self.toolkit, lambda _, name: self.build(name))

    def overall(self, text: str, within: str | None = None) -> Outcome:
        return all_of(self.rule(text, arch, within) for arch in self.target.gpu.archs or [None])

    def rule(self, text: str, arch: str | None, within: str | None = None) -> Outcome:
        return self._rule(syntax.parse(text), arch, within)

    def _rule(self, rule: Rule, arch: str | None, within: str | None) -> Outcome:
        if isinstance(rule, Term):
            return self._term(rule, reference(rule, self.spec, within), arch).labelled(str(rule))
        if isinstance(rule, Not):
            return negate(self._rule(rule.rule, arch, within))
        join = all_of if rule.word == "and" else any_of
        return join([self._rule(each, arch, within) for each in rule.rules])

    def _term(self, term: Term, used: Reference, arch: str | None) -> Outcome:
        if used.kind in ("own", "built"):
            if (used, arch) not in self._named:
                self._named[used, arch] = (
                    self.rule(self.spec.constants[used.name], arch, used.name)
                    if used.kind == "own"
                    else self._built(used.name, arch)
                )
            return self._named[used, arch]
        if used.kind == "cpu":
            return self._cpu(used.name)
        if used.kind == "gpu":
            return self._gpu(term, used.name, arch)
        if used.kind == "package":
            return self._package(term, used.name)
        return self._compare(term, self.facts((arch,) if arch else ())[used.name], used.compare)

    def _compare(self, term: Term, fact: Fact, kind: str | None) -> Outcome:
        if not term.comparisons or kind is None or fact.value is None:
            return fact.outcome
        found: versions.Release | None
        if kind == "sm":
            found = divmod(fact.value, 10)
        elif kind == "cuda":
            found = cuda_release(fact.value)
        else:
            found = (
                fact.value if isinstance(fact.value, tuple) else versions.release(str(fact.value))
            )
        if found is None:
            return unknown(f"{fact.value!r} is not a version", "HWCONFIG_PACKAGES")
        holds = versions.meets(found, term.comparisons, kind)
        return replace(fact.outcome, value=holds, if_installed=holds)

    def _package(self, term: Term, name: str) -> Outcome:
        package = self.target.packages.by_name[name]
        present = facts.presence(name, package)
        if not term.comparisons or package.present is False:
            return present
        if package.version is None:
            why = package.why or "none is recorded"
            return unknown(f"its version is not known: {why}", f"HWCONFIG_PACKAGES={name}==VERSION")
        present = replace(present, reason=f"{name} is {package.version}")
        return self._compare(term, Fact(package.version, present), "version")

    def _cpu(self, name: str) -> Outcome:
        cpu, own = self.target.cpu, cpu_arch(self.target.cpu.arch)
        variants = ladder(cpu.arch, self.spec.variants)
        if name in CPU_ARCHS or not (own.spelling(name) or name in variants):
            return known(name == cpu.arch, f"the CPU is {cpu.arch}")
        feature = own.spelling(name)
        needs = frozenset([feature]) if feature else variants[name].features
        missing = needs - (cpu.features or frozenset()) - frozenset(own.baseline)
        if missing and cpu.features is None:
            return unknown(f"the CPU is {cpu.source}", facts.REMEDY_CPU)
        if missing:
            return known(False, f"the CPU lacks {', '.join(sorted(missing))}")
        return known(True, "the CPU has it")

    def _gpu(self, term: Term, name: str, arch: str | None) -> Outcome:
        gpu, scope = self.target.gpu, (arch,) if arch else ()
        if name in VENDORS:
            return (
                known(True, f"the GPU is {name}'s")
                if gpu.vendor == name
                else facts.without_archs(gpu)
            )
        if name == "sm":
            return self._compare(term, self.facts(scope)["SM_ARCH"], "sm")
        if name == "driver":
            if gpu.vendor != "nvidia":
                return facts.without_archs(gpu)
            driver = facts.driver_fact(self.target, "nvidia")
            if driver.value:
                driver = facts.fact(
                    driver.value, f"the driver is for CUDA {cuda_name(driver.value)}"
                )
            return self._compare(term, driver, "cuda")
        if arch is None:
            vendors = {"smem": VENDORS}.get(name, ["amd" if "gfx" in name else "nvidia"])
            return facts.without_archs(gpu, *vendors)
        if name == "smem":
            sizes = [each.shared_memory_per_block_optin for each in facts.devices_of(gpu, arch)]
            if None in sizes:
                return unknown(f"the shared memory of {arch} is not known", "HWCONFIG_TARGET")
            least = min(size or 0 for size in sizes)
            return self._compare(term, facts.fact(least, f"{arch} has {least} bytes"), "bytes")
        has = name == arch if name.startswith("gfx") else archs.has_feature(arch, name)
        if has is None:
            return unknown(f"{arch} is newer than hwconfig's tables", "a newer hwconfig")
        return known(has, f"the GPU is {arch}")

    def _built(self, name: str, arch: str | None) -> Outcome:
        """Whether the extension exists and would work, on this arch and this CPU."""
        build, target = self.build(name), self.target
        if not build.binaries:
            return known(False, build.why)
        parts = [known(True, "it is built")]
        if when := self.spec.extensions[name].when:
            parts.append(self.rule(when, arch))
        if build.code and arch:
            runs = archs.covers(build.code, arch, self.toolkit, target.driver.cuda)
            if not runs:
                parts.append(
                    known(False, f"its code ({', '.join(build.code)}) does not run on {arch}")
                )
        elif build.code:
            parts.append(facts.without_archs(target.gpu, "nvidia", "amd"))
        features = target.cpu.features
        if features is not None and not any(
            features.issuperset(b.features) for b in build.binaries
        ):
            parts.append(known(False, "the CPU runs none of its variants"))
        torch = target.packages.torch
        if build.torch and torch and torch.version != build.torch:
            parts.append(known(False, f"it was built for torch {build.torch}, not {torch.version}"))
        return all_of(parts)
