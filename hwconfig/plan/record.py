"""The record that an installed package keeps in _hwconfig.json.

The record holds a plan's inputs and what was compiled, which is all that `show`, `check` and
`freeze` need. The same record gives the same bytes in every generated file. The C compiler is part
of the record, because it limits CFLAGS.
"""

from __future__ import annotations

from dataclasses import dataclass, field

from ..project.spec import Spec
from ..rules.validation import validate
from ..target import codec
from ..target.model import Target
from ..target.toolchain import Toolchain
from .model import Compiled


@dataclass(frozen=True)
class Record:
    spec: Spec
    target: Target | None = None  # None if the package was left unfrozen
    toolchain: Toolchain = field(default_factory=Toolchain)
    compiled: Compiled | None = None
    fingerprint: str = ""
    # What was written besides the usual files, relative to the folder that holds the package.
    files: tuple[str, ...] = ()
    # The binary of each extension's variants, by its name within its own folder.
    binaries: dict[str, dict[str, str]] = field(default_factory=dict)
    editable: bool = False
    unfrozen: str = ""  # why there is no target
    # The digest of each binary's code as the build verified it, by its path as in `files`.
    verified: dict[str, str] = field(default_factory=dict, metadata=codec.ADDED)
    # The package is adaptive and has not been frozen, so an import decides its constants.
    open: bool = field(default=False, metadata=codec.ADDED)

    def __post_init__(self) -> None:
        if self.target and not self.target.packages.by_name.keys() >= set(self.spec.detect):
            raise ValueError("target.packages lacks some of spec.detect.")
        if self.compiled and self.compiled.extensions.keys() != self.spec.extensions.keys():
            raise ValueError("compiled.extensions does not match spec.extensions.")
        if any(_leaves_folder(file) for file in self.files):
            raise ValueError("files names a path outside the package's folder.")
        if any(_leaves_folder(template.output) for template in self.spec.templates):
            raise ValueError("a template's output lies outside the package.")
        if bool(self.target) != bool(self.compiled):
            raise ValueError("it has only one of target and compiled.")


def _leaves_folder(path: str) -> bool:
    return path.startswith("/") or ".." in path.split("/")


def parse_record(text: str, what: str) -> Record:
    record = codec.loads(Record, text, f"the record {what}", "Reinstall the package.", strict=False)
    validate(record.spec, f"the record {what}")
    return record
