"""HWCONFIG_BUILD_DIR, and the folder that an editable install keeps by default."""

import os
import re

import pytest
from support import MODULE, build, evaluate, failed_build, need, need_x86, project, script, write

from hwconfig.locks import lock_file

SETUP = """
    from setuptools import Extension, setup
    extension = Extension("demo._v", ["_v.c", "a.c", "b.c"], include_dirs=["second dir"])
    setup(packages=["demo"], ext_modules=[extension], libraries=[("own", {"sources": ["c.c"]})])
"""
FILES = {
    "setup.py": SETUP,
    "_v.c": "int fa(void), fb(void), fc(void);\n"
    + MODULE.replace("NAME", "_v").replace("(total)", "(fa() + fb() + fc())"),
    "a.c": '#include "a.h"\nint fa(void) { return A; }',
    "b.c": "int fb(void) { return 10; }",
    "c.c": '#include "c.h"\nint fc(void) { return C; }',
    "c.h": "#define C 100",
    "second dir/a.h": "#define A 1",
}


@pytest.fixture
def compiler(tmp_path):
    """A gcc, and a function that gives the sources that it has compiled since last asked."""
    need_x86()
    need("gcc")
    log = write(tmp_path, {"log": ""}) / "log"

    def compiled():
        sources = re.findall(r"-c (\w+\.c) ", log.read_text())
        log.write_text("")
        return sorted(sources)

    return script(tmp_path / "cc", f'echo "$@" >> {log}\nexec gcc "$@"'), compiled


def test_an_editable_reinstall_compiles_only_what_changed(tmp_path, uv, environment, compiler):
    folder, (cc, compiled) = project(tmp_path / "p", files=FILES), compiler
    python = environment / "bin/python"

    def install():
        uv("pip", "install", "--python", python, "--reinstall", "-e", folder, env={"CC": cc})
        return compiled(), evaluate([], "_v.sum()", "from demo import _v", python=python)

    assert install() == (["_v.c", "a.c", "b.c", "c.c"], 111)
    assert install() == ([], 111)
    write(folder, {"c.h": "#define C 200", "second dir/a.h": "#define A 2"})
    os.utime(folder / "c.h", (0, 0))  # it has changed, but looks older
    assert install() == (["a.c", "c.c"], 212)


def test_nothing_of_another_target_flag_or_running_build_is_reused(tmp_path, compiler):
    folder, (cc, compiled) = project(tmp_path / "p", extensions={"_v": ["_v.c"]}), compiler

    def again(**settings):
        built = build(folder, **{"build_dir": "kept", "cpu": "x86-64", "CC": cc, **settings})
        return compiled(), evaluate(built.site, "_v.macros", "from demo import _v")

    assert again() == (["_v.c"], "")
    (lock,) = (tmp_path / "kept").glob("*/lock")
    with lock_file(lock):
        assert again() == (["_v.c"], "")
    assert again(cpu="avx2") == (["_v.c"], "avx2 ")
    assert again() == ([], "")
    project(folder, extensions={"_v": {"sources": ["_v.c"], "extra-compile-args": ["-DOWN"]}})
    assert again() == (["_v.c"], "own ")
    assert "(from HWCONFIG_BUILD_DIR): cannot create" in failed_build(folder, build_dir="cc/x")


def test_files_that_the_compiler_does_not_list_are_not_missed(tmp_path, compiler):
    embed = 'asm(".pushsection .rodata; NAME: DIRECTIVE; .popsection"); extern const char NAME[] __attribute__((visibility("hidden")));'
    files = {
        "_v.c": "int fa(void), fb(void);\n"
        + MODULE.replace("NAME", "_v").replace("(total)", "(fa() + fb() + NESTED + SPECS)"),
        "a.h": embed.replace("NAME", "a").replace("DIRECTIVE", r".incbin \"a.bin\""),
        "a.c": '#include "a.h"\nint fa(void) { return a[0]; }',
        "b.c": embed.replace("NAME", "b").replace("DIRECTIVE", r".include \"b.inc\"")
        + "int fb(void) { return b[0]; }",
        "a.bin": "\x01",
        "b.inc": ".byte 10\n",
        "flags": "'@more flags'",
        "more flags": "-DNESTED=100",
        "specs": "*cpp:\n+ -DSPECS=1000\n",
    }
    keys = {"sources": ["_v.c", "a.c", "b.c"], "extra-compile-args": ["@flags", "-specs=specs"]}
    folder, (cc, compiled) = project(tmp_path / "p", files=files, extensions={"_v": keys}), compiler

    def again(changed):
        built = build(write(folder, changed), build_dir="kept", cpu="x86-64", CC=cc)
        return compiled(), evaluate(built.site, "_v.sum()", "from demo import _v")

    everything = keys["sources"]
    assert again({}) == (everything, 1111)
    assert again({"a.bin": "\x02", "b.inc": ".byte 20\n"}) == (["a.c", "b.c"], 1122)
    assert again({"more flags": "-DNESTED=200"}) == (everything, 1222)
    assert again({"specs": "*cpp:\n+ -DSPECS=2000\n"}) == (everything, 2222)
