"""The folder in which CMake or Meson builds each variant, with the launchers for its compilers."""

from __future__ import annotations

import json
import os
import shlex
import shutil
import sys
from pathlib import Path

from hwconfig.builder.compiler_flags import baseline
from hwconfig.builder.context import BuildContext
from hwconfig.data.cpu import cpu_arch
from hwconfig.errors import HwconfigError
from hwconfig.plan.model import Binary
from hwconfig.render.exports import variant_defines
from hwconfig.target.cflags import cpu_flag_pattern
from hwconfig.verdicts.cpu_code import first_few

from . import launcher

_HOST_SOURCES = (".c", ".cc", ".cpp", ".cxx")


class Workplace:
    """Builds every variant at the same path, so that files with no CPU code come out identical."""

    def __init__(self, context: BuildContext, editable: bool) -> None:
        self._context = context
        # Unlike the scratch folder's, this name is the same each time, which ccache needs.
        self.root = context.folders.generated.parent.resolve() / (
            "editable" if editable else "wheel"
        )
        self.build = self.root / "build"
        self.cpu_launcher = self.root / "launch-cpu"
        self.gpu_launcher = self.root / "launch-gpu"
        self._gpu_objects = context.folders.scratch / "gpu-objects"
        self._gpu_objects.mkdir(exist_ok=True)
        self.root.mkdir(exist_ok=True)
        shutil.copyfile(launcher.__file__, self.root / "launcher.py")

    def set_up(self, binary: Binary) -> None:
        """Puts aside the last variant's build folder, and brings back this one's."""
        marker = self.root / "variant.txt"
        if self.build.exists() and marker.exists():
            self.build.rename(self.root / f"build.{marker.read_text(encoding='ascii')}")
        shutil.rmtree(self.build, ignore_errors=True)
        marker.write_text(binary.variant, encoding="ascii")
        earlier = self.root / f"build.{binary.variant}"
        if earlier.exists():
            earlier.rename(self.build)
        else:
            self._log(binary).unlink(missing_ok=True)

        plan = self._context.plan
        headers = [*self._context.python_headers, f"-I{self._context.folders.generated}"]
        defines = [f'HWCONFIG_VARIANT="{binary.variant}"', *variant_defines(binary)]
        self._write_launcher(
            self.cpu_launcher,
            for_gpu=False,
            flags=binary.flags,
            preprocessor=[*headers, *(f"-D{each}" for each in defines)],
            self_dispatch=any(each.self_dispatch for each in plan.spec.extensions.values()),
            log=str(self._log(binary)),
        )
        self._write_launcher(
            self.gpu_launcher,
            for_gpu=True,
            flags=baseline(plan).flags,
            preprocessor=[each for each in headers if each.startswith("-I")],
            objects=str(self._gpu_objects),
            build=str(self.build),
        )

    def has_compiled(self) -> bool:
        return bool(self._compiled_sources())

    def check_commands(self, binary: Binary) -> None:
        """Raises unless every C and C++ source was really compiled with the variant's flags."""
        log = self._log(binary)
        lines = log.read_text(encoding="ascii").splitlines() if log.exists() else []
        steered = {output: rest for output, *rest in map(json.loads, lines)}
        compiled = self._compiled_sources()
        for_cpu = {output: source for output, source in compiled.items() if source}
        missed = sorted(source for output, source in for_cpu.items() if output not in steered)
        if missed or not compiled:
            found = f"{first_few(missed)} did not get them" if missed else "no source was compiled"
            raise HwconfigError(
                f"cannot give the flags of the {binary.variant} variant to the compiler: {found}.",
                "hwconfig needs Meson, or CMake 3.19 or later with Ninja or Make.",
                "Do not set CMAKE_PROJECT_INCLUDE_BEFORE, or name compilers in a machine file.",
            )
        notes = self._context.notes
        for output, source in for_cpu.items():
            kept, left_out = steered[output]
            notes.left_out.update(left_out)
            if kept:
                notes.lines.add(f"{source} keeps {' '.join(kept)}")

    def _compiled_sources(self) -> dict[str, str]:
        """Each object that the build tool made, with the name of its source if that is C or C++."""
        listing = self.build / "compile_commands.json"
        found = {}
        for entry in json.loads(listing.read_bytes()) if listing.exists() else []:
            words = shlex.split(entry["command"])
            if "-o" not in words:
                continue
            output = Path(entry["directory"], words[words.index("-o") + 1])
            if output.exists():
                is_for_cpu = entry["file"].endswith(_HOST_SOURCES) and "-x" not in words
                found[os.path.realpath(output)] = Path(entry["file"]).name if is_for_cpu else ""
        return found

    def _log(self, binary: Binary) -> Path:
        return self.root / f"compiled.{binary.variant}.log"

    def _write_launcher(self, path: Path, **settings: object) -> None:
        settings["cpu_flag"] = cpu_flag_pattern(cpu_arch(self._context.plan.target.cpu.arch))
        path.with_suffix(".json").write_text(json.dumps(settings), encoding="ascii")
        python = os.path.realpath(sys.executable)  # an isolated build's own is soon deleted
        command = [python, "-I", "-S", self.root / "launcher.py", path.with_suffix(".json")]
        script = f'#!/bin/sh\nexec {shlex.join(map(str, command))} "$@"\n'
        path.write_bytes(os.fsencode(script))
        path.chmod(0o755)
