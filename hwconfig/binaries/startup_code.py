"""Finds the instructions that run when a binary is loaded or imported, before any CPU check.

No other code of the binary has run by then, so only a check in the start-up code itself can guard
them. If a function cannot know the result of a check, all that it holds and calls is unguarded. If
it may know the result, any branch may be the guard, so only the instructions on every path through
the function are unguarded. Calls through pointers are not followed.
"""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

from .elf import INIT_ARRAY
from .references import References
from .x86_features import features_needed

# The names of other libraries' ways to ask the CPU: libgcc's, glibc's, torch's, cpuinfo's,
# cpu_features', Arrow's, FFmpeg's, OpenCV's, OpenSSL's and Highway's. All are in lower case.
_ASKING_SYMBOL = re.compile(
    r"cpu_?(capab|info|flags|feat|model|supports|has|detect)|x86_get_cpu|_rtld_global_ro"
    r"|getx86info|hardwaresupport|ia32cap|hwy\d+(getchosentarget|supportedtargets)"
)

Users = dict[str, set[int]]  # the functions that use each feature

_INIT_TAG = 12  # of the dynamic section
_DEEPEST_CALL = 32
_FRAMELESS_SIZE = 256  # the most that is read of a function whose size is not known
_ANSWER_SIZE = 64  # how far past an address that is handed on an answer may be stored


class _Step(NamedTuple):
    """An instruction that needs a feature, or that changes the flow of control."""

    address: int
    features: frozenset[str]
    callee: int  # a function in this file that it calls or jumps to, or 0
    jump: int  # where in this function it may go, or 0
    goes_on: bool  # the next instruction may follow it
    leaves: bool  # it may end the function


@dataclass
class _Function:
    steps: list[_Step] = field(default_factory=list)
    refers_to: set[int] = field(default_factory=set)  # the functions that it calls or hands on
    variables: set[int] = field(default_factory=set)  # the addresses that it names
    may_write: set[int] = field(default_factory=set)  # those, and the bytes that follow them
    may_ask: bool = False


@cache
def asks_cpu(symbol: str) -> bool:
    """Whether a symbol that a file imports is a way to ask the CPU."""
    return bool(_ASKING_SYMBOL.search(symbol.lower()))  # re.IGNORECASE is much slower


def constructors(references: References) -> list[int]:
    """The functions that the dynamic linker runs when it loads the file."""
    elf = references.elf
    found = references.dynamic_values(_INIT_TAG)
    for section in [*elf.of_kind(INIT_ARRAY), *elf.named(".ctors")]:
        for index, (stored,) in enumerate(elf.rows(section, "Q")):
            # Some linkers leave the table empty, and give its addresses only as relocations.
            found.append(stored or references.pointer_at(section.address + 8 * index))
    return list(filter(references.is_code, found))


class StartupCode:
    """Reads up to `budget` bytes of the functions that `entries` lead to, nearest first."""

    def __init__(self, references: References, entries: Iterable[int], budget: int) -> None:
        self._references = references
        self._functions: dict[int, _Function] = {}
        self._results: dict[tuple[int, bool], Users] = {}
        queue = list(entries)
        for address in queue:
            if address not in self._functions and budget > 0:
                start, size = references.index.around(address) or (address, 0)
                self._functions[address] = (
                    self._read(address, size) if start == address else _Function()
                )
                queue += sorted(self._functions[address].refers_to)
                budget -= size or _FRAMELESS_SIZE
        self._is_complete = self._functions.keys() >= set(queue)
        self._informed = self._find_informed()

    def unchecked(self, entries: Iterable[int]) -> Users:
        """Returns the features that these functions use without checking the CPU first."""
        found: Users = {}
        for entry in entries:
            # A function that was not read may have asked the CPU for any other.
            _merge(found, self._run(entry, may_know=not self._is_complete, depth=0))
            if entry in self._functions and entry not in self._informed:
                for step in self._functions[entry].steps:
                    _merge(found, {feature: {entry} for feature in step.features})
        return found

    def _read(self, start: int, size: int) -> _Function:
        from iced_x86 import Code, Decoder, FlowControl, MemorySizeExt, Mnemonic

        function = _Function()
        body = self._references.bytes_at(start, size or _FRAMELESS_SIZE)
        calls = (FlowControl.CALL, FlowControl.INDIRECT_CALL)
        goes_on = (FlowControl.NEXT, FlowControl.CONDITIONAL_BRANCH, *calls)
        for instruction in Decoder(64, body or b"\xc3", ip=start):
            code, flow = instruction.code, instruction.flow_control
            features = features_needed(code)
            target: int | str | None = None
            if instruction.is_ip_rel_memory_operand:
                operand = instruction.ip_rel_memory_address
                target = self._references.follow(operand)
                width = MemorySizeExt.size(instruction.memory_size)
                is_handed_on = target != operand or instruction.mnemonic == Mnemonic.LEA
                self._note(function, target, _ANSWER_SIZE if is_handed_on else width)
            if code == Code.CPUID:
                function.may_ask = True
            if flow == FlowControl.NEXT:
                if features:
                    function.steps.append(_Step(instruction.ip, features, 0, 0, True, False))
                continue

            jump = instruction.near_branch_target
            if jump and (flow in calls or not start <= jump < start + size):
                target, jump = self._references.follow(jump), 0
                self._note(function, target, 0)
            callee = target if isinstance(target, int) and target in function.refers_to else 0
            if flow == FlowControl.INDIRECT_CALL and not callee and not isinstance(target, str):
                function.may_ask = True  # a call through a pointer may lead anywhere
            leaves = flow not in calls and not jump
            step = _Step(instruction.ip, features, callee, jump, flow in goes_on, leaves)
            function.steps.append(step)
            if code == Code.INVALID or (not size and not step.goes_on):
                break
        return function

    def _note(self, function: _Function, target: int | str, size: int) -> None:
        if isinstance(target, str):
            function.may_ask |= asks_cpu(target)
        elif self._references.is_code(target):
            function.refers_to.add(target)
        elif self._references.is_variable(target):
            function.variables.add(target)
            function.may_write.update(range(target, target + size))

    def _find_informed(self) -> set[int]:
        """Finds the functions that may know a CPU check's result, from a call or a variable."""
        informed: set[int] = set()
        answers: set[int] = set()
        added = {address for address, each in self._functions.items() if each.may_ask}
        while added:
            informed |= added
            for address in added:
                # It may store the answer itself, or call a function that does.
                for each in {address, *self._functions[address].refers_to} & self._functions.keys():
                    answers |= self._functions[each].may_write
            added = {
                address
                for address, each in self._functions.items()
                if address not in informed and (each.refers_to & added or each.variables & answers)
            }
        return informed

    def _run(self, address: int, may_know: bool, depth: int) -> Users:
        """`may_know` says that the caller may have passed on the result of a CPU check."""
        may_know = may_know or address in self._informed
        if (address, may_know) in self._results:
            return self._results[address, may_know]
        found = self._results[address, may_know] = {}
        if address not in self._functions or depth > _DEEPEST_CALL:
            return found
        steps = self._functions[address].steps
        users: Users = {}
        places: Users = {}
        for number, step in enumerate(steps):
            used = {feature: {address} for feature in step.features}
            if step.callee:
                _merge(used, self._run(step.callee, may_know, depth + 1))
            _merge(users, used)
            _merge(places, {feature: {number} for feature in used})
        for feature in users:
            if not (may_know and _can_avoid(steps, places[feature])):
                found[feature] = users[feature]
        return found


def _can_avoid(steps: list[_Step], avoided: Collection[int]) -> bool:
    """Whether some path through a function passes none of the steps with these numbers."""
    addresses = [step.address for step in steps]
    seen = set()
    queue = [0]
    for number in queue:
        if number >= len(steps):
            return True
        if number in seen:
            continue
        seen.add(number)
        step = steps[number]
        if number in avoided:
            if step.leaves and step.goes_on:  # a conditional jump to another function
                queue.append(number + 1)
            continue
        if step.leaves:
            return True
        if step.goes_on:
            queue.append(number + 1)
        if step.jump:
            queue.append(bisect_left(addresses, step.jump))
    return False


def _merge(users: Users, more: Users) -> None:
    for feature, functions in more.items():
        users.setdefault(feature, set()).update(functions)
