"""The build, `audit` and `doctor` agree on generated binaries, and with what happens under qemu.

TEST_BINARIES sets how many are generated, and TEST_SEED which ones. With -s, the counts are shown.
"""

import os
import random
import shutil
from collections import Counter
from typing import NamedTuple

import pytest
from support import need, need_x86, run, write

from hwconfig import HwconfigError
from hwconfig.builder.assemble import assemble
from hwconfig.builder.finished import BuiltVariant, Finished
from hwconfig.pipeline import plan_without_compilers
from hwconfig.probe.build_environment import BuildEnvironment
from hwconfig.project.spec import Extension, Spec
from hwconfig.settings.variables import from_keywords

KERNEL = "{ for (int i = 0; i < 64; i++) numbers[i] = numbers[i] * 3 + 1; }"
CALLS = "void work(void) {{ if ({}) fast(); }}"
#: Each defines work(), which may call fast(). With the last, nothing checks the CPU for fast().
GUARDS = {
    "cpuid": "#include <cpuid.h>\nstatic int has(void) { unsigned a, b, c, d;"
    " __cpuid(1, a, b, c, d); return c >> 28 & 1; }\n" + CALLS.format("has()"),
    "builtin": CALLS.format('(__builtin_cpu_init(), __builtin_cpu_supports("avx2"))'),
    "glibc": "#include <sys/platform/x86.h>\n" + CALLS.format("CPU_FEATURE_ACTIVE(AVX2)"),
    "GetX86Info": "int GetX86Info(void);\n" + CALLS.format("GetX86Info()"),
    "target_clones": '__attribute__((target_clones("avx2", "default")))'
    f" static void cloned(void) {KERNEL}\nvoid work(void) {{ cloned(); }}",
    "ifunc": "static void slow(void) {}\nstatic void *choose(void) { __builtin_cpu_init();"
    ' return __builtin_cpu_supports("avx2") ? fast : slow; }\n'
    'static void chosen(void) __attribute__((ifunc("choose")));\nvoid work(void) { chosen(); }',
    "libstdc++": "unsigned seed(void);\nvoid work(void) { seed(); }",
    "none": "void work(void) { fast(); }",
}
ASKING_GUARDS = ("cpuid", "builtin", "glibc", "GetX86Info")
PLACES = ("PyInit", "constructor", "export", "helper", "helper's constructor", "data's constructor")
LEAKS = ("vpaddd %ymm0, %ymm0, %ymm0", "vpxord %zmm0, %zmm0, %zmm0", "pdep %eax, %eax, %eax")

#: Stands in for Python, which is slow under qemu: it loads each file, and calls what is there.
HOST = """
#include <dlfcn.h>
int main(int count, char **files) {
    const char *names[] = {"PyInit__k", "run"};
    for (int i = 1; i < count; i++) {
        void *library = dlopen(files[i], RTLD_NOW), (*function)(void);
        if (!library) return 1;
        for (int n = 0; n < 2; n++) if ((function = dlsym(library, names[n]))) function();
    }
}
"""


class Case(NamedTuple):
    guard: str
    place: str
    leak: str  # an instruction that runs after work(), whatever the CPU has
    compiler: str
    flags: tuple[str, ...]

    @property
    def is_undecidable(self):
        """It asks the CPU, and leaks in code that neither loading nor importing runs."""
        return (
            bool(self.leak) and self.guard in ASKING_GUARDS and self.place in ("export", "helper")
        )


def generate(count, seed):
    generator = random.Random(seed)
    for number in range(count):
        yield Case(
            guard=list(GUARDS)[number % len(GUARDS)],
            place=generator.choice(PLACES),
            leak=generator.choice(LEAKS) * (generator.random() < 0.5),
            compiler=generator.choice(["gcc", "clang"]),
            flags=(generator.choice(["-O0", "-O2", "-O3"]), *["-s"] * generator.randrange(2)),
        )


@pytest.fixture
def outside(tmp_path):
    """The host, and what the binaries take from outside their package."""
    need_x86()
    need("gcc", "g++", "clang", "qemu-x86_64")
    sources = {
        "host.c": HOST,
        "info.c": 'int GetX86Info(void) { return __builtin_cpu_supports("avx2"); }',
        "seed.cpp": '#include <random>\nextern "C" unsigned seed() { return std::random_device()(); }',
    }
    folder = write(tmp_path / "outside", sources)
    run("gcc", "host.c", "-o", "host", cwd=folder)
    run("gcc", "-shared", "-fPIC", "info.c", "-o", "libinfo.so", cwd=folder)
    run("g++", "-c", "-fPIC", "seed.cpp", cwd=folder)
    return folder


def compile_case(case, folder, outside):
    """Writes the module _k.so, and for some places the library libk.so."""

    def compile_text(name, text, *flags):
        command = [case.compiler, "-shared", "-fPIC", *case.flags, "-xc", "-", "-xnone", *flags]
        run(*command, "-o", folder / name, stdin=text)

    lines = ["float numbers[64];"]
    if case.guard not in ("target_clones", "libstdc++"):
        lines.append(f'__attribute__((target("avx2"), noinline)) static void fast(void) {KERNEL}')
    lines += [
        GUARDS[case.guard],
        f'__attribute__((noinline)) static void after(void) {{ __asm__("{case.leak}"); }}',
    ]
    body = "{ work(); after(); return 0; }"
    init = "void *PyInit__k(void) { return 0; }"
    links = []
    if case.guard == "GetX86Info":
        links = [f"-L{outside}", "-linfo", f"-Wl,-rpath,{outside}"]
    if case.guard == "libstdc++":
        links = [outside / "seed.o", "-l:libstdc++.a", "-Wl,--exclude-libs,ALL"]

    if case.place == "PyInit":
        lines.append(f"void *PyInit__k(void) {body}")
    elif case.place.endswith("constructor"):
        lines.append(f"__attribute__((constructor)) static int start(void) {body}")
    else:
        lines.append(f"int run(void) {body}")
    folder.mkdir(parents=True)
    if case.place in ("PyInit", "constructor", "export"):
        compile_text("_k.so", "\n".join(lines) + init * (case.place != "PyInit"), *links)
        return
    compile_text("libk.so", "\n".join(lines), *links, "-Wl,-soname,libk.so")
    uses = ["-Wl,--no-as-needed,-rpath,$ORIGIN", folder / "libk.so"]
    compile_text("_k.so", init, *uses * case.place.startswith("helper"))


def build_verdict(case, name, folder, site):
    """Builds the package for Nehalem, and installs it even if it has to waive the check."""
    libraries = {path.name: path for path in folder.glob("libk.so")}
    is_helper = case.place.startswith("helper")
    variant = BuiltVariant(folder / "_k.so", libraries if is_helper else {})
    data = {f"{name}/{file}": path for file, path in libraries.items() if not is_helper}
    finished = Finished(extensions={f"{name}._k": {"baseline": variant}}, others=data)
    extensions = {f"{name}._k": Extension(variants=("baseline",))}
    spec = Spec(package=name, name=name, extensions=extensions)

    def build(**waiver):
        settings = from_keywords({"target": "portable", "gpu": "none", **waiver})
        plan = plan_without_compilers(BuildEnvironment.open(settings), spec, False)
        return assemble(plan, finished)

    try:
        package = build()
        verdict = "runs"
        assert "is trusted" in " ".join(package.plan.notes)
    except HwconfigError:
        package, verdict = build(allow="cpu-leak"), "fails"
    files = {path: source.read_bytes() for path, source in data.items()}
    install(site, name, {f"{name}/__init__.py": b"", **files, **package.files})
    return verdict


def install(site, name, files):
    record = "".join(f"{path},,\n" for path in files)
    info = f"{name}-1.0.dist-info"
    write(site, {f"{info}/METADATA": f"Name: {name}\nVersion: 1.0\n", f"{info}/RECORD": record})
    (site / name).mkdir()
    for path, data in files.items():
        (site / path).write_bytes(data)


def test_the_three_verdicts_agree_and_match_qemu(tmp_path, outside, cli, environment, site):
    count, seed = int(os.getenv("TEST_BINARIES", "16")), int(os.getenv("TEST_SEED", "0"))
    cases = {f"p{number}": case for number, case in enumerate(generate(count, seed))}
    built, dies = {}, {}
    for name, case in cases.items():
        folder = tmp_path / "built" / name
        compile_case(case, folder, outside)
        files = sorted(folder.iterdir())
        command = ["qemu-x86_64", "-cpu", "Nehalem", outside / "host", *files]
        status = run("sh", "-c", 'ulimit -c 0; exec "$@"', "sh", *command, status=None).returncode
        assert status in (0, -4), case  # -4 is SIGILL
        dies[name] = status != 0
        built[name] = build_verdict(case, name, folder, site)
        # The same binaries, as another build system would ship them.
        install(site, f"{name}raw", {f"{name}raw/{each.name}": each.read_bytes() for each in files})
        shutil.rmtree(folder)

    target = ["--json", "--cpu", "nehalem", "--gpu", "none"]
    rows = cli("doctor", "--python", environment, *target, status=None).json["packages"]
    diagnosed = {row["name"]: row["verdict"] for row in rows}
    audited = {}
    for file in cli("audit", site, *target, status=None).json["files"]:
        audited.setdefault(file["file"].split("/")[1], []).append(file["verdict"])

    counts, wrong = Counter(), []
    for name, case in cases.items():
        verdicts = [built[name]]
        for package in (name, f"{name}raw"):
            worst = min(audited[package], key=["fails", "unknown", "probably", "runs"].index)
            verdicts += [worst, diagnosed.get(package, "runs")]
        expected = "fails" if dies[name] and not case.is_undecidable else "runs"
        if set(verdicts) != {expected}:
            wrong.append((name, case, dies[name], verdicts))
        counts["dies" if dies[name] else "works", built[name]] += 1
    print(dict(counts))
    assert wrong == []
