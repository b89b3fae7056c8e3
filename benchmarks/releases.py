"""This checkout beside an earlier one, in turns: python releases.py CHECKOUT [X86_LIBRARY]

With HWCONFIG_PYTHON naming an environment that has torch and Triton, the hook reads those too, and
`doctor` examines it.
"""

import os
import sys
from pathlib import Path

from common import ROOT, SCRATCH, build, build_command, copy_example, medians, run, startup_share

CHECKOUTS = {"earlier": Path(sys.argv[1]).resolve(), "now": ROOT}
ROUNDS = 9


def report(what, seconds, unit="s", scale=1):
    earlier, now = (seconds[name] * scale for name in CHECKOUTS)
    print(f"{what}: {earlier:.3f} {unit} earlier, {now:.3f} {unit} now, {now / earlier:.2f} times")


def in_turns(command, cwd=None, **others):
    """`command` gives the words to run for a checkout's name."""
    contenders = {
        name: lambda name=name: run(*command(name), cwd=cwd, PYTHONPATH=CHECKOUTS[name])
        for name in CHECKOUTS
    }
    return medians(ROUNDS, **contenders, **others)


project = copy_example("minimal")
plain = build_command(SCRATCH / "plain", "setuptools.build_meta")
seconds = in_turns(
    lambda name: build_command(SCRATCH / name), project, plain=lambda: run(*plain, cwd=project)
)
report("a pure project's build", seconds)
report("  what the hook adds", {name: seconds[name] - seconds["plain"] for name in CHECKOUTS})

sites = {
    name: build(
        copy_example("fastops"), checkout=checkout, HWCONFIG_GPU="none", HWCONFIG_VARIANTS="all"
    )
    for name, checkout in CHECKOUTS.items()
}
for name, site in sites.items():
    (site / "fastops/__init__.py").write_text("")
    (SCRATCH / f"as_{name}").symlink_to(site / "fastops")
empty, seconds = startup_share(
    SCRATCH, rounds=40, **{name: f"as_{name}._cpu" for name in CHECKOUTS}
)
report("a guarded import, with the binary's own loading", seconds, "ms", 1e3)
print(f"  an empty Python starts in {empty * 1e3:.1f} ms")

versions = iter(range(1000))  # so that each freeze has something to write
hwconfig = [sys.executable, "-m", "hwconfig"]
report(
    "freeze",
    in_turns(
        lambda name: [
            *hwconfig,
            "freeze",
            sites[name] / "fastops",
            f"--packages=flashinfer=={next(versions)}",
        ]
    ),
)
for library in sys.argv[2:]:
    report(
        f"audit of {Path(library).name}",
        in_turns(
            lambda _, library=library: [
                *hwconfig,
                "audit",
                library,
                "--cpu",
                "sapphirerapids",
                "--gpu",
                "none",
            ]
        ),
    )

if "HWCONFIG_PYTHON" in os.environ:
    report("doctor", in_turns(lambda _: [*hwconfig, "doctor", "--cpu", "haswell", "--gpu", "none"]))
