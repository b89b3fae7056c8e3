"""What running another back end through hwconfig costs. Install hatchling and scikit-build-core first."""

import shutil

from common import ROOT, SCRATCH, build_command, copy_example, medians, run, run_parts


def in_turns(rounds, project, backend, **variables):
    options = {"cwd": project, "PYTHONPATH": ROOT, "CCACHE_DISABLE": 1, **variables}
    ours, plain = build_command(SCRATCH / "a"), build_command(SCRATCH / "b", backend)
    return medians(rounds, ours=lambda: run(*ours, **options), plain=lambda: run(*plain, **options))


def pure():
    project = copy_example("minimal")
    options = project / "pyproject.toml"
    heading = "[tool.hwconfig]"
    options.write_text(
        options.read_text().replace(heading, f'{heading}\nbackend = "hatchling.build"')
    )
    times = in_turns(15, project, "hatchling.build")
    print(
        f"hatchling alone: {times['plain']:.3f} s; hwconfig adds {times['ours'] - times['plain']:.3f} s"
    )


def variants():
    """The example, as it is and with 8 C++ sources that each take seconds to compile."""
    for sources in (0, 8):
        project = copy_example("cmake")
        for number in range(sources):
            code = f'#include <regex>\nbool f{number}(const char *s) {{ return std::regex_match(s, std::regex("a")); }}'
            (project / f"more{number}.cpp").write_text(code)
        with (project / "CMakeLists.txt").open("a") as file:
            file.write(
                "enable_language(CXX)\nfile(GLOB more *.cpp)\ntarget_sources(dots PRIVATE ${more})\n"
            )
        settings = {"HWCONFIG_TARGET": "portable", "HWCONFIG_VARIANTS": "avx2,baseline"}
        times = in_turns(1 if sources else 5, project, "scikit_build_core.build", **settings)
        print(
            f"{sources + 1} sources: a plain build takes {times['plain']:.1f} s, and 2 variants take"
            f" {times['ours'] / times['plain'] / 2:.2f} times as long as 2 of those"
        )
        shutil.rmtree(project)


run_parts(pure, variants)
