"""What is verified after linking. Small real binaries go straight to the assembly of a package."""

import json
import sysconfig

import pytest
from support import evaluate, need, need_x86, run, write

from hwconfig import HwconfigError, render
from hwconfig.binaries import x86
from hwconfig.builder.assemble import assemble
from hwconfig.builder.finished import BuiltVariant, Finished, may_need_cpu_check
from hwconfig.data.cpu import cpu_arch
from hwconfig.pipeline import plan_without_compilers
from hwconfig.probe.build_environment import BuildEnvironment
from hwconfig.project.spec import Extension, Spec
from hwconfig.settings.variables import from_keywords

INIT = "void *PyInit__k(void) { return 0; }\n"
SCALE = "void scale(float *a) { for (int i = 0; i < 64; i++) a[i] *= 3; }\n"
FAST = '__attribute__((target("avx"))) void fast(float *a) { a[0] *= 3; }\n'
BUILTIN = FAST + 'void pick(float *a) { if (__builtin_cpu_supports("avx")) fast(a); }\n'
CPUID = """
    #include <cpuid.h>
    int has_avx(void) { unsigned a, b, c, d; __cpuid(1, a, b, c, d); return c >> 28 & 1; }
"""
GLIBC = (
    "#include <sys/platform/x86.h>\n"
    + FAST
    + "void pick(float *a) { if (CPU_FEATURE_ACTIVE(AVX)) fast(a); }"
)
CLONES = """
    __attribute__((target_clones("avx", "default"))) void twice(float *a) { a[0] *= 2; }
    void call(float *a) { twice(a); }
"""
IFUNC = """
    __attribute__((target("avx"), noinline)) void inner(float *a) { a[0] *= 3; }
    static void best(float *a) { inner(a); inner(a); }
    static void plain(float *a) { a[0] *= 9; }
    static void *choose(void) { __builtin_cpu_init(); return __builtin_cpu_supports("avx") ? best : plain; }
    void nine(float *a) __attribute__((ifunc("choose")));
"""
RANDOM = '#include <random>\nextern "C" unsigned seed() { return std::random_device()(); }\n'
BASELINE_ONLY = Extension(variants=("baseline",))


@pytest.fixture(autouse=True)
def _tools():
    need_x86()
    need("gcc")


@pytest.fixture
def cc(tmp_path):
    """Compiles a text. Each file gets a folder of its own, as each variant's build does."""

    def compile_text(text, *flags, name="_k.so", suffix=".c"):
        folder = tmp_path / f"built{len(list(tmp_path.glob('built*')))}"
        source = write(folder, {f"source{suffix}": text}) / f"source{suffix}"
        compiler = "gcc" if suffix == ".c" else "g++"
        run(compiler, "-O2", "-shared", "-fPIC", source, *flags, "-o", folder / name)
        return folder / name

    return compile_text


def plan_for(extension=BASELINE_ONLY, requires=None, **settings):
    settings = {
        "gpu": "none",
        **(settings if "cpu" in settings else {"target": "portable", **settings}),
    }
    spec = Spec(package="demo", name="demo", requires=requires, extensions={"demo._k": extension})
    return plan_without_compilers(BuildEnvironment.open(from_keywords(settings)), spec, False)


@pytest.fixture(scope="module")
def cpu_check(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hwcpu")
    source = write(folder, {"_hwcpu.c": render.cpu_check_source(plan_for())}) / "_hwcpu.c"
    include = f"-I{sysconfig.get_path('include')}"
    run("gcc", "-shared", "-fPIC", include, source, "-o", folder / "_hwcpu.so")
    return folder / "_hwcpu.so"


@pytest.fixture
def package(cpu_check):
    def make(binary, helpers=(), others=None, **options):
        plan = plan_for(**options)
        variant = plan.compiled.extensions["demo._k"].binaries[0].variant
        built = BuiltVariant(binary, {each.name: each for each in helpers})
        finished = Finished(
            extensions={"demo._k": {variant: built}},
            others=others or {},
            cpu_check=cpu_check if may_need_cpu_check(plan) else None,
        )
        return assemble(plan, finished)

    return make


@pytest.fixture
def stop(package):
    def message(*arguments, **options):
        with pytest.raises(HwconfigError) as caught:
            package(*arguments, **options)
        return str(caught.value)

    return message


def notes(package):
    return "\n".join(package.plan.notes)


def install(package, site):
    for path, data in {"demo/__init__.py": b"", **package.files}.items():
        (site / path).parent.mkdir(parents=True, exist_ok=True)
        (site / path).write_bytes(data)
    return site


def test_a_leak_stops_the_build_and_says_where_it_is(cc, stop, package):
    leaky = cc(INIT + SCALE, "-mavx")
    assert stop(leaky).splitlines() == [
        "the baseline variant of demo._k uses avx (in scale), which its loader does not check for and the target is not known to have.",
        "  Such code usually comes from -march=native or a -m flag: in a CMakeLists.txt, a Makefile or the project's own build steps, in CC or a compiler wrapper, or in a prebuilt library.",
        "  Remove the flag, or state a CPU that has these instructions in HWCONFIG_CPU.",
        "  If it asks the CPU before it runs that code, give it self_dispatch = true.",
        "  To build all the same, set HWCONFIG_ALLOW=cpu-leak.",
    ]
    assert "HWCONFIG_ALLOW waives cpu-leak" in notes(package(leaky, allow="cpu-leak"))
    assert "avx" not in notes(package(leaky, extension=Extension(self_dispatch=True)))
    assert "uses avx" in stop(leaky, cpu="nehalem")


def test_a_clean_binary_gets_no_note_and_no_cpu_check(cc, package):
    clean = package(cc(INIT + SCALE), cpu="haswell")
    assert "demo._k" not in notes(clean)
    assert clean.binaries == {"demo/_k.baseline.so"}


@pytest.mark.parametrize("instruction, feature", [("vzeroupper", "avx"), ("rdrand %eax", "rdrand")])
def test_the_check_is_widened_to_what_the_target_has(tmp_path, cc, package, instruction, feature):
    need("qemu-x86_64")
    leaky = cc(INIT + f'__attribute__((constructor)) void early(void) {{ asm("{instruction}"); }}')
    widened = package(leaky, cpu="haswell,+rdrand")
    assert feature in widened.plan.compiled.extensions["demo._k"].binaries[0].features
    setup = "try: import demo._k\nexcept ImportError as error: message = str(error)"
    nehalem = ["qemu-x86_64", "-cpu", "Nehalem"]
    message = evaluate(install(widened, tmp_path / "site"), "message", setup, prefix=nehalem)
    assert feature in message.partition("lacks")[2]


def test_the_cpu_check_agrees_with_the_kernel_on_every_feature(cpu_check):
    table = cpu_arch("x86_64")
    with open("/proc/cpuinfo") as file:
        listed = next(line for line in file if line.startswith("flags")).split()
    # A kernel lists only the features that it knows, and may refuse AMX.
    present = [n for n in [*table.features, *table.other_checks] if n in listed and "amx" not in n]
    asked = " ".join([*present, "3dnow" * ("3dnow" not in listed)])
    missing = evaluate(cpu_check.parent, f"_hwcpu.missing({asked!r})", "import _hwcpu")
    assert missing == "3dnow" * ("3dnow" not in listed)


@pytest.mark.parametrize("stripped", [(), ("-s",)])
@pytest.mark.parametrize("source", [BUILTIN, CPUID + FAST, GLIBC, CLONES, IFUNC])
def test_a_binary_that_dispatches_by_itself_gets_a_note(cc, package, source, stripped):
    assert "demo._k uses avx, and is trusted" in notes(package(cc(INIT + source, *stripped)))


@pytest.mark.parametrize("stripped", [(), ("-s",)])
def test_ifuncs_and_their_cpuid_excuse_only_their_own_functions(cc, stop, stripped):
    assert "uses avx (in fast)" in stop(cc(INIT + CLONES + FAST, *stripped))


def test_ifuncs_beside_a_question_of_its_own_excuse_all(cc, package):
    assert "is trusted" in notes(package(cc(INIT + CLONES + BUILTIN, "-s")))


@pytest.mark.parametrize("stripped", [(), ("-s",)])
def test_a_static_libstdcxx_is_no_leak_and_excuses_none(cc, package, stop, stripped):
    need("g++")
    objects = cc(RANDOM, "-c", name="random.o", suffix=".cpp")
    flags = [objects, "-l:libstdc++.a", "-Wl,--exclude-libs,ALL", *stripped]
    assert "rdseed, and is trusted" in notes(package(cc(INIT, *flags)))
    assert "uses avx (in fast)" in stop(cc(INIT + FAST, *flags))


@pytest.mark.parametrize("stripped", [(), ("-s",)])
def test_the_cuda_runtimes_cpuid_excuses_nothing(cc, stop, nvcc, stripped):
    use = "int cudaDeviceReset(void); int reset(void) { return cudaDeviceReset(); }\n"
    binary = cc(INIT + FAST + use, nvcc.parent.parent / "lib/libcudart_static.a", *stripped)
    assert "uses avx (in fast)" in stop(binary)


def test_asking_the_cpu_does_not_excuse_flags_on_the_whole_module(cc, stop, package):
    at_import = "float f; void *PyInit__k(void) { f *= 3; return 0; }\n"
    assert "uses avx (in PyInit__k)" in stop(cc(at_import + BUILTIN, "-mavx"))
    assert "is trusted" in notes(package(cc(INIT + BUILTIN, "-g", "-mtune=native")))
    assert "uses avx" in stop(cc(INIT + BUILTIN + SCALE, "-g", "-march=native"))


def test_asking_the_cpu_does_not_excuse_a_constructor(cc, stop, package):
    start = 'float f; __attribute__((constructor, target("avx"))) void start(void) { f *= 3; }\n'
    assert "uses avx (in start)" in stop(cc(INIT + BUILTIN + start))
    opened_later = cc(start, name="libfast.so")
    assert "is trusted" in notes(package(cc(INIT + BUILTIN), helpers=[opened_later]))


START = "__attribute__((constructor)) void start(void)"
WIDE = '__attribute__((noinline)) void wide(void) { asm("vpxord %zmm0, %zmm0, %zmm0"); }\n'
HAS_WIDE = '(__builtin_cpu_init(), __builtin_cpu_supports("avx512f"))'


@pytest.mark.parametrize("flags", [("-O0",), ("-s",)])
@pytest.mark.parametrize(
    "start",
    [
        START + '{ asm("vpxord %zmm0, %zmm0, %zmm0"); }',
        "int done; void later(void) { if (!done++) wide(); }" + START + "{ later(); }",
        "int n = 2;" + START + "{ for (int i = 0; i < n; i++) wide(); }",
        "int best;" + START + f"{{ if ({HAS_WIDE}) best = 1; wide(); }}",
        "static void *choose(void) { wide(); return wide; }"
        'void chosen(void) __attribute__((ifunc("choose"))); void (*kept)(void) = chosen;',
    ],
)
def test_a_library_that_dies_when_it_is_loaded_is_stopped(cc, stop, start, flags):
    data = {"demo/lib/libk.so": cc(BUILTIN + WIDE + start, *flags)}
    assert "demo/lib/libk.so uses avx512f (in " in stop(cc(INIT), others=data, cpu="haswell")


def test_the_linkers_init_function_is_a_constructor_too(cc, stop):
    data = {"demo/libk.so": cc(BUILTIN + WIDE, "-Wl,-init=wide")}
    assert "demo/libk.so uses avx512f (in wide)" in stop(cc(INIT), others=data)


@pytest.mark.parametrize("flags", [("-O0",), ("-s",)])
@pytest.mark.parametrize(
    "start",
    [
        START + f"{{ if ({HAS_WIDE}) wide(); }}",
        START + f'{{ if ({HAS_WIDE}) asm("vpxord %zmm0, %zmm0, %zmm0"); }}',
        "void set_up(int can) { if (can) wide(); }" + START + f"{{ set_up({HAS_WIDE}); }}",
        f"int can; __attribute__((constructor(200))) void ask(void) {{ can = {HAS_WIDE}; }}"
        + START
        + "{ if (can) wide(); }",
    ],
)
def test_a_constructor_may_ask_the_cpu_first(cc, package, start, flags):
    data = {"demo/libk.so": cc(WIDE + start, *flags)}
    assert "libk.so uses avx512f, and is trusted" in notes(package(cc(INIT), others=data))


def test_a_helper_library_is_held_to_the_loader_of_its_user(cc, package, stop):
    helper = cc(SCALE, "-mavx", "-Wl,-soname,libh.so", name="libh.so")
    calls = "void scale(float *); void call(float *a) { scale(a); }\n"
    user = cc(INIT + calls, helper)
    expected = "demo/libh.so, which the baseline variant of demo._k loads, uses avx (in scale)"
    assert stop(user, helpers=[helper]).startswith(expected)
    assert "uses avx" in stop(user, others={"demo/lib/libh.so": helper})
    widened = package(user, others={"demo/lib/libh.so": helper}, cpu="haswell")
    assert "avx" in widened.plan.compiled.extensions["demo._k"].binaries[0].features
    assert "is trusted" in notes(package(cc(INIT + calls + CPUID, helper), helpers=[helper]))


def test_a_module_that_asks_the_cpu_may_open_libraries_by_name(cc, package, stop):
    fast = cc(SCALE, "-mavx", "-Wl,-soname,libh.so.1", name="libh.so.1")
    opens = '#include <dlfcn.h>\nvoid *best(void) { return dlopen("libh.so.1", RTLD_NOW); }\n'
    data = {"demo/libh.so.1": fast}
    assert "is trusted" in notes(package(cc(INIT + CPUID), helpers=[fast]))
    assert "before it opens demo/libh.so.1" in notes(package(cc(INIT + CPUID + opens), others=data))
    assert "uses avx" in stop(cc(INIT + opens), others=data)
    assert "uses avx" in stop(cc(INIT + CPUID), others=data)
    linked = cc(INIT + CPUID, "-Wl,--no-as-needed", fast)
    assert "is trusted" in notes(package(linked, others={**data, "demo/libh.so": fast}))


def test_a_library_that_asks_the_cpu_must_load_on_any_unless_its_name_says_otherwise(
    cc, package, stop
):
    opens = "#include <dlfcn.h>\nvoid *best(char *name) { return dlopen(name, RTLD_NOW); }\n"
    module, library = cc(INIT + CPUID + opens), cc(BUILTIN + WIDE + START + "{ wide(); }")
    assert "uses avx512f (in wide)" in stop(module, others={"demo/libk.so": library})
    named = package(module, others={"demo/libk_avx512.so": library})
    assert "before it opens demo/libk_avx512.so" in notes(named)


def test_audit_agrees_with_the_build_on_which_files_cover_which(tmp_path, cli, cc, package):
    fast = cc(SCALE, "-mavx", "-Wl,-soname,libh.so.1", name="libh.so.1")
    opens = '#include <dlfcn.h>\nvoid *best(void) { return dlopen("libh.so.1", RTLD_NOW); }\n'
    data = {"demo/libh.so.1": fast}
    asks, linked = cc(INIT + CPUID), cc(INIT + CPUID, "-Wl,--no-as-needed", fast)
    cases = [
        (asks, [fast], {}, True),
        (asks, [], data, False),
        (cc(INIT + CPUID + opens), [], data, True),
        (cc(INIT + opens), [], data, False),
        (linked, [], {**data, "demo/libh.so": fast}, True),
    ]
    for number, (module, helpers, others, passes) in enumerate(cases):
        built = package(module, helpers, others, allow="cpu-leak")
        assert ("waives cpu-leak" not in notes(built)) == passes
        site = install(built, tmp_path / f"site{number}")
        for path, source in others.items():
            (site / path).write_bytes(source.read_bytes())
        cli("audit", site, "--cpu", "nehalem", "--gpu", "none", status=int(not passes))


def test_audit_holds_each_variants_helper_to_that_variants_loader(tmp_path, cli, cc, cpu_check):
    built = {}
    for variant, flags in (("avx2", ["-mavx2"]), ("baseline", [])):
        helper = cc(SCALE, *flags, "-Wl,-soname,libh.so", name="libh.so")
        built[variant] = BuiltVariant(cc(INIT, "-Wl,--no-as-needed", helper), {"libh.so": helper})
    plan = plan_for(Extension(variants=("avx2", "baseline")))
    found = assemble(plan, Finished(extensions={"demo._k": built}, cpu_check=cpu_check))
    cli("audit", install(found, tmp_path / "site"), "--cpu", "nehalem", "--gpu", "none")


def test_a_helper_that_asks_the_cpu_does_not_excuse_its_user(cc, stop):
    helper = cc(CPUID, "-Wl,-soname,libh.so", name="libh.so")
    user = cc(INIT + FAST + "int has_avx(void); int f(void) { return has_avx(); }", helper)
    assert "demo._k uses avx (in fast)" in stop(user, helpers=[helper])


def test_binaries_with_no_loader_are_held_to_the_target(cc, package, stop):
    module, data = cc(INIT), {"demo/data/tool": cc(SCALE, "-mavx")}
    assert stop(module, others=data).startswith("demo/data/tool uses avx (in scale), which the")
    native = package(module, others=data, cpu="haswell")
    assert "demo/data/tool uses avx, and no loader checks the CPU for it" in notes(native)
    assert "demo/data/tool" not in native.files


def test_package_data_that_cannot_be_examined_stops_nothing(tmp_path, cc, package):
    whole = cc(SCALE, "-mavx").read_bytes()
    contents = {
        "cut.so": whole[:3000],
        "arm.so": whole[:18] + (183).to_bytes(2, "little") + whole[20:],
        "windows.dll": b"MZ",
        "object.o": cc(SCALE, "-mavx", "-c").read_bytes(),
        "empty": b"",
    }
    for name, data in contents.items():
        (tmp_path / name).write_bytes(data)
    found = package(cc(INIT), others={f"demo/{name}": tmp_path / name for name in contents})
    assert [note for note in found.plan.notes if "examined" in note] == [
        "demo/arm.so was not examined: it is for aarch64",
        "demo/cut.so was not examined: it is truncated or corrupt",
        "the instructions in demo/windows.dll were not examined: only ELF files are read",
    ]


def test_with_no_decoder_a_note_says_what_was_not_examined(cc, package, monkeypatch):
    monkeypatch.setattr(x86, "available", lambda: False)
    found = notes(package(cc(INIT + SCALE, "-mavx")))
    assert "the instructions in demo._k were not examined: iced-x86 is not installed" in found


def test_nothing_excuses_a_leak_into_the_cpu_check_itself(cc):
    plan = plan_for(Extension(), cpu="haswell")
    built = {"demo._k": {"avx2": BuiltVariant(cc(INIT))}}
    with pytest.raises(HwconfigError, match=r"_hwcpu uses avx \(in fast\)"):
        assemble(plan, Finished(extensions=built, cpu_check=cc(CPUID + FAST)))


def test_requires_is_held_against_what_was_really_compiled():
    with pytest.raises(HwconfigError, match=r"(?s)requires 'built\._k'.*failed to compile"):
        assemble(plan_for(requires="built._k"), Finished(extensions={"demo._k": {}}))


def test_a_library_is_told_from_a_module_by_its_symbols(cc, package, stop):
    library = cc('const char *text = "PyInit__k";')
    plain = package(library, extension=Extension())
    assert plain.binaries == {"demo/_k.so"}
    assert "demo/_k.py" not in plain.files
    assert "demo._k is not a Python module" in notes(plain)
    declared = package(library, extension=Extension(library=True))
    assert "demo/_k.py" not in declared.files
    record = json.loads(declared.files["demo/_hwconfig.json"])
    assert record["binaries"] == {"demo._k": {"baseline": "_k.baseline.so"}}
    misnamed = stop(cc(INIT.replace("_k", "_other")))
    assert "defines the module _other, and no PyInit__k" in misnamed
    assert "HWCONFIG_ALLOW=unresolved-symbol" in misnamed


def test_many_plain_libraries_share_one_note(cc):
    names = [f"demo.lib{number}" for number in range(5)]
    spec = Spec(package="demo", name="demo", extensions=dict.fromkeys(names, Extension()))
    settings = from_keywords({"target": "portable", "gpu": "none"})
    plan = plan_without_compilers(BuildEnvironment.open(settings), spec, False)
    built = {}
    for name in names:
        built[name] = {"baseline": BuiltVariant(cc(SCALE, name=f"{name[5:]}.so"))}
    assert notes(assemble(plan, Finished(extensions=built))) == (
        "demo.lib0, demo.lib1, demo.lib2 and 2 more are not Python modules, so no loader checks"
        " the CPU for them"
    )


def test_a_symbol_that_may_come_from_elsewhere_is_only_a_note(cc, package):
    uses = """
        void PyErr_Clear(void), forgotten(void), optional(void) __attribute__((weak));
        int puts(const char *);
        void f(void) { PyErr_Clear(); forgotten(); optional(); puts(""); }
    """
    found = notes(package(cc(INIT + uses)))
    assert "demo._k needs forgotten, which none of its libraries defines" in found


def test_libraries_outside_the_package_are_searched_for_a_symbol(cc, package):
    library = cc("void given(void) {}", name="libgiven.so")
    uses = INIT + "void given(void), forgotten(void); void f(void) { given(); forgotten(); }"
    linking = (f"-L{library.parent}", "-lgiven")
    found = notes(package(cc(uses, *linking, f"-Wl,-rpath,{library.parent}")))
    assert "demo._k needs forgotten, which none of its libraries defines" in found
    assert "needs" not in notes(package(cc(uses, *linking)))


def test_a_missing_device_link_stops_the_build(tmp_path, cc, nvcc, stop, package):
    write(tmp_path, {"k.cu": "__global__ void kernel() {}"})
    run(nvcc, "-rdc=true", "-Xcompiler", "-fPIC", "-c", "k.cu")
    runtime = nvcc.parent.parent / "lib/libcudart_static.a"
    message = stop(cc(INIT, "k.o", runtime))
    assert "never device-linked, so nothing defines __cudaRegisterLinkedBinary" in message
    run(nvcc, "-dlink", "-Xcompiler", "-fPIC", f"-L{runtime.parent}", "k.o", "-o", "link.o")
    assert "demo._k" not in notes(package(cc(INIT, "k.o", "link.o", runtime, "-lstdc++")))


def test_gpu_code_that_cannot_be_read_is_a_note_and_not_a_missing_arch(cc, package, stop):
    hip = {"extension": Extension(vendors=frozenset(["amd"])), "gpu": "gfx90a"}
    bundle = '__attribute__((section(".hip_fatbin"))) const char bundle[64] = "CCOB\\x63";'
    assert "demo._k was not examined for gfx90a" in notes(package(cc(INIT + bundle), **hip))
    assert "holds code for no GPU" in stop(cc(INIT), **hip)


def test_each_variant_loads_its_own_chain_of_helpers(tmp_path, cc, cpu_check):
    origin = "-Wl,-rpath,$ORIGIN:$ORIGIN/lib"
    same = cc("int one(void) { return 1; }", "-Wl,-soname,libsame.so", name="libsame.so")
    versions = write(tmp_path, {"map": "V1 { global: *; };"}) / "map"
    built = {}
    for variant, number in (("avx2", 2), ("baseline", 1)):
        flags = ["-Wl,-soname,libdeep.so.1", f"-Wl,--version-script={versions}"]
        deep = cc(f"int deep(void) {{ return {number}; }}", *flags, name="libdeep.so.1")
        text = "int deep(void), one(void); int middle(void) { return deep() * one(); }"
        middle = cc(text, deep, same, origin, "-Wl,-soname,libmiddle.so", name="libmiddle.so")
        main = cc("int middle(void); int value(void) { return middle(); }", middle, origin)
        helpers = {"lib/libdeep.so.1": deep, "lib/libdeep.so": deep, "libsame.so": same}
        opened = cc(f"int plugin = {number};")
        built[variant] = BuiltVariant(main, {**helpers, "libmiddle.so": middle, "p.so": opened})
    plan = plan_for(Extension(variants=("avx2", "baseline"), library=True))
    found = assemble(plan, Finished(extensions={"demo._k": built}, cpu_check=cpu_check))
    assert {path.removeprefix("demo/") for path in found.binaries} == {
        *("_hwcpu.so", "_k.avx2.so", "_k.baseline.so", "libsame.so", "p.so"),
        *("libmiddle.so", "v01middle.so", "lib/libdeep.so", "lib/libdeep.so.1", "lib/v01deep.so.1"),
    }
    assert found.files["demo/p.so"] == built["baseline"].helpers["p.so"].read_bytes()
    assert [note.partition(" ")[0] for note in found.plan.notes if "differs" in note] == [
        "demo/p.so"
    ]
    site = install(found, tmp_path / "site")
    values = f"[ctypes.CDLL(f'{site}/demo/_k.{{v}}.so').value() for v in ('baseline', 'avx2')]"
    assert evaluate(site, values, "import ctypes", env={"LD_LIBRARY_PATH": site / "demo"}) == [1, 2]
