"""The math module, against real Triton wheels."""

import ast
import json
import os
import sys

import pytest
from support import ROOT, evaluate, extra, project, run, write

import hwconfig
from hwconfig.data.triton import MATH_FALLBACKS, MATH_FUNCTIONS, OTHER_LIBDEVICE_NAMES
from hwconfig.probe.packages.source import defined_names
from hwconfig.project.math_names import math_name_problem
from hwconfig.render.package import math_module

OLDEST, NEWEST = "triton-3.3.1", "triton-3.9.0"
UNKNOWN_GPU = {"target": "portable"}
LIBDEVICE = "triton.language.extra.{}.libdevice"

#: Defines code(kernel, backend), which gives its Triton IR, or the words of the error.
COMPILER = """
import triton, triton.language as tl
from triton.backends.compiler import GPUTarget
from demo import _hwmath

def code(kernel, backend):
    target = GPUTarget("cuda", 90, 32) if backend == "cuda" else GPUTarget("hip", "gfx942", 64)
    try:
        source = triton.compiler.ASTSource(kernel, {"x": "*fp32"})
        return triton.compile(source, target=target).asm["ttir"]
    except triton.CompilationError as error:
        return str(error.__cause__)
"""


def with_math(folder, names=True, **overrides):
    options = f"triton.math = {json.dumps(names)}"
    hwconfig.configure(project(folder, options), **overrides).write(folder / "demo")
    return folder


def math_check(folder, path, *arguments, env=None):
    env = {
        "PYTHONPATH": os.pathsep.join(map(str, [folder, *path])),
        "TRITON_CACHE_DIR": folder / "cache",
        "TRITON_ALWAYS_COMPILE": 1,
        "TRITON_DISABLE_LINE_INFO": 1,
        **(env or {}),
    }
    result = run(sys.executable, ROOT / "tests/math_check.py", *arguments, env=env)
    return json.loads(result.stdout.splitlines()[-1])


def in_kernels(folder, triton, kernels, expression):
    write(folder, {"kernels.py": COMPILER + kernels})
    env = {"TRITON_CACHE_DIR": folder / "cache"}
    return evaluate([folder, extra(triton)], expression, "from kernels import *", env=env)


@pytest.mark.parametrize(
    ("triton", "gpu", "backend", "seen"),
    [
        (NEWEST, "9.0", "cuda", True),
        (NEWEST, "gfx942", "hip", False),
        (OLDEST, "9.0", "cuda", False),
        (OLDEST, "gfx942", "hip", True),
    ],
)
def test_each_function_is_the_vendors_own_else_a_fallback(tmp_path, triton, gpu, backend, seen):
    site = extra(triton)
    stated = {"python": site} if seen else {"packages": "triton"}
    setup = f"""
        import {LIBDEVICE.format(backend)} as own
        before = dict(vars(own))
        from demo import _hwmath
        def is_right(name):
            if hasattr(own, name):
                return getattr(_hwmath, name) is getattr(own, name)
            return getattr(_hwmath, name).__name__ == "_fallback_" + name
        def copysign(x, y): ...
        def mine(x): ...
        found = dict(
            wrong=[name for name in {[*MATH_FALLBACKS, "cosh"]} if not is_right(name)],
            all=_hwmath.__all__,
            preferred=[_hwmath.prefer_native(copysign) is own.copysign, _hwmath.prefer_native(mine) is mine],
            invented=[name for name in ("nonsense", "core", "__path__") if hasattr(_hwmath, name)],
            patched=vars(own) != before,
        )
    """
    assert evaluate([with_math(tmp_path, gpu=gpu, **stated), site], "found", setup) == {
        "wrong": [],
        "all": ["prefer_native", *MATH_FUNCTIONS],
        "preferred": [True, True],
        "invented": [],
        "patched": False,
    }


@pytest.mark.parametrize(("gpu", "arch"), [("gfx942", "gfx942"), ("none", "sm_90")])
def test_all_functions_compile(tmp_path, gpu, arch):
    folder = with_math(tmp_path, gpu=gpu)
    assert math_check(folder, [extra(NEWEST)], "compile", arch, *MATH_FALLBACKS)["lines"] > 1000


@pytest.mark.parametrize(("triton", "arch"), [(NEWEST, "gfx942"), (OLDEST, "sm_90")])
def test_with_an_unknown_gpu_a_kernel_gets_the_same_code_as_from_libdevice(tmp_path, triton, arch):
    names = ["pow", "tanh", "lgamma", "cosh"]
    folder = with_math(tmp_path, names, **UNKNOWN_GPU)
    ours = math_check(folder, [extra(triton)], "compile", arch, *names)
    assert ours == math_check(folder, [extra(triton)], "libdevice", arch, *names)


def test_every_fallback_matches_float64_in_tritons_interpreter(tmp_path):
    folder, path = with_math(tmp_path, **UNKNOWN_GPU), [extra(NEWEST), extra("torch")]
    errors = math_check(folder, path, "cpu", *MATH_FALLBACKS, env={"TRITON_INTERPRET": 1})
    wrong = {name: error for name, error in errors.items() if error[0] > 1}
    assert (wrong, len(errors)) == ({}, 86)


@pytest.mark.parametrize("target", [{"gpu": "gfx942"}, UNKNOWN_GPU], ids=["AMD", "unknown"])
def test_a_name_that_a_back_end_lacks_fails_only_where_it_is_used(tmp_path, target):
    kernels = """
from demo._hwmath import normcdf, sinpi

@triton.jit
def used(x):
    tl.store(x, normcdf(tl.load(x)))

@triton.jit
def unused(x):
    if x.dtype.element_ty == tl.float64:
        tl.store(x, normcdf(tl.load(x)))
    tl.store(x, sinpi(tl.load(x)))
"""
    folder = with_math(tmp_path, ["normcdf", "sinpi"], **target)
    expression = '[code(used, "hip"), code(unused, "hip"), code(used, "cuda")]'
    failed, with_fallback, on_nvidia = in_kernels(folder, NEWEST, kernels, expression)
    assert failed == (
        f"normcdf is not available: {LIBDEVICE.format('hip')} lacks it, and demo._hwmath has no "
        "fallback. Write one with @triton.jit, under @prefer_native."
    )
    assert "math.sin" in with_fallback
    assert "__nv_normcdff" in on_nvidia


def test_an_edit_to_an_authors_own_fallback_is_not_hidden_by_tritons_cache(tmp_path):
    kernels = """
@_hwmath.prefer_native
@triton.jit
def cbrt(x):
    return x * FACTOR

@triton.jit
def kernel(x):
    tl.store(x, cbrt(tl.load(x)))
"""
    folder = with_math(tmp_path, ["tanh"], **UNKNOWN_GPU)
    for factor, printed in (("7.0", "7.0"), ("11.00", "1.1")):
        source = kernels.replace("FACTOR", factor)
        assert f"constant {printed}" in in_kernels(folder, NEWEST, source, 'code(kernel, "hip")')


def test_importing_with_an_unknown_gpu_starts_no_driver(tmp_path):
    setup = "import triton\nfrom demo import _hwmath\nmaps = open('/proc/self/maps').read()"
    expression = "[triton.runtime.driver._active, 'libcuda.so' in maps, 'torch' in sys.modules]"
    path = [with_math(tmp_path, **UNKNOWN_GPU), extra(NEWEST), extra("torch")]
    assert evaluate(path, expression, setup) == [None, False, False]


@pytest.mark.parametrize("gpu", ["9.0", "gfx942", "none"])
def test_an_open_module_equals_the_one_frozen_on_the_machine(tmp_path, gpu):
    site, folder = extra(NEWEST), project(tmp_path, "triton.math = true")
    built = hwconfig.configure(folder, gpu="8.0 9.0", python=site)._plan
    frozen = hwconfig.configure(folder, gpu=gpu, python=site)._plan
    files = {
        "demo/_hwconfig.py": f"_ADAPTED = {{'math': {{'modules': {frozen.math.modules!r}}}}}",
        "demo/left_open.py": math_module(built, is_open=True),
        "demo/frozen.py": math_module(frozen),
    }
    setup = f"""
        from demo import frozen, left_open
        def origins(module):
            functions = [getattr(module, name) for name in {MATH_FALLBACKS}]
            return [(f.__module__.replace(module.__name__, ""), f.__name__) for f in functions]
    """
    expression = "[origins(left_open), origins(frozen)]"
    left_open, wanted = evaluate([write(folder, files), site], expression, setup)
    assert left_open == wanted


def test_a_package_carries_only_the_fallbacks_that_it_needs(tmp_path):
    folder = with_math(tmp_path, ["pow", "fast_gelu"], gpu="9.0", python=extra(NEWEST))
    module = ast.parse((folder / "demo/_hwmath.py").read_text())
    defined = [each.name for each in module.body if isinstance(each, ast.FunctionDef)]
    assert [name for name in defined if name.startswith("_fallback_")] == [
        "_fallback_gelu_none",
        "_fallback_fast_gelu",
    ]


def test_the_tables_name_every_fallback_and_all_of_libdevice():
    written = defined_names(ROOT, "hwconfig.runtime.math.fallbacks") - {"_MathLibrary"}
    assert written == {f"_fallback_{name}" for name in MATH_FALLBACKS}
    for backend in ("cuda", "hip"):
        offered = defined_names(extra(NEWEST), LIBDEVICE.format(backend)) - {"core"}
        assert offered <= {*MATH_FALLBACKS, *OTHER_LIBDEVICE_NAMES}


@pytest.mark.parametrize(
    ("name", "hint"),
    [
        ("tahn", "Did you mean tanh?"),
        ("tanhh", "Did you mean tanh?"),
        ("Pow", "Did you mean pow?"),
        ("lgama", "Did you mean lgamma?"),
        ("rsqrd", "Did you mean rsqrt?"),
        ("x = print(1)", "List names as libdevice spells them, such as tanh."),
        ("lambda", "List names as libdevice spells them, such as tanh."),
        ("_library", "List names as libdevice spells them, such as tanh."),
        ("getattr", "Leave it out."),
        ("triton", "Leave it out."),
    ],
)
def test_a_mistyped_or_impossible_name_is_refused(name, hint):
    assert math_name_problem(name)[1] == hint


@pytest.mark.parametrize("name", ["abs", "round", "cyl_bessel_i0", "ultra_sigmoid"])
def test_any_vendors_name_is_accepted(name):
    assert math_name_problem(name) is None
