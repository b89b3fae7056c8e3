"""One project for each back end. The compiled ones hold a group of libraries and a module."""

import json
import textwrap

from support import BACKEND, MODULE, write

REQUIRES = {
    "scikit_build_core.build": "scikit-build-core",
    "mesonpy": "meson-python",
    "hatchling.build": "hatchling",
    "flit_core.buildapi": "flit-core",
    "uv_build": "uv-build",
}

EXTENSIONS = """
[tool.hwconfig.extensions]
"demo._m" = { variants = ["avx2", "baseline"] }
"demo.libapi" = { kind = "library", variants = ["avx2", "baseline"] }
"demo.libextra" = { kind = "library", variants = ["avx2", "baseline"] }

[tool.hwconfig.defines]
wide = "cpu.avx2"
level = [{ value = 7 }]
"""

_SOURCES = {
    "core.c": """
        static int calls;
        int count(void) { return ++calls; }
        const char *core(void) {
        #if defined(__AVX512F__)
            return "avx512";
        #elif defined(__AVX2__)
            return "avx2";
        #endif
            return "baseline";
        }""",
    "api.c": """
        int count(void);
        const char *core(void);
        static int calls;
        int api_calls(void) { return ++calls; }
        int api_count(void) { return count(); }
        const char *api_core(void) { return core(); }
        int options(void) { return 10 * LEVEL + WIDE; }""",
    "extra.c": """
        int api_calls(void);
        int extra_calls(void) { return api_calls(); }""",
    "_m.c": MODULE.replace("NAME", "_m")
    + 'int count(void); __attribute__((visibility("default"))) int m_count(void) { return count(); }',
}

_CMAKE = """
cmake_minimum_required(VERSION 3.19)
project(demo C)
set(CMAKE_C_FLAGS "-O2 -march=native")
set(CMAKE_INSTALL_RPATH "$ORIGIN")
find_package(Python REQUIRED COMPONENTS Development.Module)
foreach(name core api extra)
  add_library(${name} SHARED ${name}.c)
  set_target_properties(${name} PROPERTIES SOVERSION 1)
endforeach()
target_compile_definitions(api PRIVATE LEVEL=${level} WIDE=$<BOOL:${wide}>)
target_link_libraries(api PRIVATE core)
target_link_libraries(extra PRIVATE api)
python_add_library(_m MODULE WITH_SOABI _m.c)
target_link_libraries(_m PRIVATE core)
install(TARGETS core api extra _m DESTINATION demo)
"""

_MESON = """
project('demo', 'c')
py = import('python').find_installation(pure: false)
add_project_arguments('-march=native', language: 'c')
here = {'install': true, 'install_dir': py.get_install_dir() / 'demo', 'install_rpath': '$ORIGIN'}
core = shared_library('core', 'core.c', install: true)
options = ['-DLEVEL=@0@'.format(get_option('level')), '-DWIDE=@0@'.format(get_option('wide').to_int())]
api = shared_library('api', 'api.c', c_args: options, link_with: core, kwargs: here)
shared_library('extra', 'extra.c', link_with: api, kwargs: here)
py.extension_module('_m', '_m.c', link_with: core, install: true, subdir: 'demo')
py.install_sources('src/demo/__init__.py', subdir: 'demo')
"""

_BUILD_FILES = {
    "scikit_build_core.build": {**_SOURCES, "CMakeLists.txt": _CMAKE},
    "mesonpy": {
        **_SOURCES,
        "meson.build": _MESON,
        "meson.options": "option('wide', type: 'boolean')\noption('level', type: 'integer')\n",
    },
}

#: Loads the group, last library first, and sets `seen`.
USE = """
    import ctypes, demo._hwruntime as runtime
    extra, api = (ctypes.CDLL(runtime.library_path(f"demo.lib{n}")) for n in ("extra", "api"))
    from demo import _m
    api.api_core.restype = ctypes.c_char_p
    shared = [api.api_calls(), extra.extra_calls(), api.api_count(), ctypes.CDLL(_m.__file__).m_count()]
    seen = [_m.variant, _m.macros, api.api_core().decode(), api.options(), shared]
"""
AS_AVX2 = ["avx2", "avx2 ", "avx2", 71, [1, 2, 1, 2]]
AS_BASELINE = ["baseline", "", "baseline", 70, [1, 2, 1, 2]]


def wrapped(folder, backend, options=None, files=None):
    """By default, a compiled project lists its binaries."""
    if options is None:
        options = EXTENSIONS if backend in _BUILD_FILES else ""
    requires = ["hwconfig", REQUIRES.get(backend, "absent")]
    tables = [
        f'[build-system]\nrequires = {json.dumps(requires)}\nbuild-backend = "{BACKEND}"',
        '[project]\nname = "demo"\nversion = "1.0"\ndescription = "A demo"',
        f'[tool.hwconfig]\nbackend = "{backend}"\n{textwrap.dedent(options)}',
    ]
    files = {"src/demo/__init__.py": "", **_BUILD_FILES.get(backend, {}), **(files or {})}
    return write(folder, {**files, "pyproject.toml": "\n\n".join(tables)})
