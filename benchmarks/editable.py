"""What an editable reinstall of the example costs, with and without a kept build folder."""

from common import BACKEND, ROOT, SCRATCH, copy_example, medians, python, run_parts


def reinstall():
    project = copy_example("fastops")
    code = f"import {BACKEND} as b; b.build_editable({str(SCRATCH / 'editable')!r})"
    settings = {"PYTHONPATH": ROOT, "HWCONFIG_GPU": "none", "HWCONFIG_VARIANTS": "all"}
    compiles = {}

    def build(name, **more):
        log = python(code, cwd=project, **settings, **more)
        compiles[name] = log.count(" -c csrc/")

    def after_a_change():
        with (project / "csrc/module.c").open("a") as source:
            source.write("\n")
        build("one source changed")

    times = medians(
        5,
        **{
            "nothing kept": lambda: build("nothing kept", HWCONFIG_BUILD_DIR="none"),
            "one source changed": after_a_change,
            "no change": lambda: build("no change"),
        },
    )
    for name, seconds in times.items():
        share = seconds / times["nothing kept"]
        print(f"{name}: {compiles[name]} compiles, {seconds:.2f} s, {share:.0%}")


run_parts(reinstall)
