"""The run-time readers of binaries, held against the real dynamic linker and real tools."""

import os
import shutil
import sys
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import need, run, write

from hwconfig.runtime.fit.digest import code_digest, shadowing_files
from hwconfig.runtime.fit.libraries import missing_libraries

PATCHELF = Path(sys.executable).with_name("patchelf")


def cc(output, text, *flags):
    need("gcc")
    output.parent.mkdir(parents=True, exist_ok=True)
    run("gcc", "-shared", "-fPIC", "-x", "c", "-", "-x", "none", *flags, "-o", output, stdin=text)
    return output


@pytest.fixture(scope="module")
def tree(tmp_path_factory):
    """An old and a new libdep, and binaries that need the new one and look for it in other ways."""
    root = tmp_path_factory.mktemp("libraries")
    write(root, {"old.map": "V1 { a; };", "new.map": "V1 { a; }; V2 { b; } V1;"})
    for age in ("old", "new"):
        flags = ["-Wl,-soname,libdep.so", f"-Wl,--version-script={root}/{age}.map"]
        cc(root / age / "libdep.so", "void a(void) {} void b(void) {}", *flags)
    new = root / "new/libdep.so"
    uses = "void b(void); void f(void) { b(); }"
    middle = cc(root / "new/libmiddle.so", uses, new, "-Wl,-soname,libmiddle.so")
    cc(root / "bare.so", uses, new)
    for tag, flag in (("rpath", "--disable-new-dtags"), ("runpath", "--enable-new-dtags")):
        search = f"-Wl,{flag},-rpath,${{ORIGIN}}/new"
        cc(root / f"{tag}.so", uses, new, search)
        cc(root / f"{tag}-chain.so", "void f(void); void g(void) { f(); }", middle, search)
    foreign = bytearray((root / "old/libdep.so").read_bytes())
    foreign[18] = 183 if foreign[18] == 62 else 62
    (root / "foreign").mkdir()
    (root / "foreign/libdep.so").write_bytes(foreign)
    return root


@pytest.mark.parametrize("binary", ["bare", "rpath", "runpath", "rpath-chain", "runpath-chain"])
def test_the_verdict_is_the_dynamic_linkers(tree, binary):
    path = tree / f"{binary}.so"
    for variables in (
        {},
        {"LD_LIBRARY_PATH": f"{tree}/old:{tree}/new"},
        {"LD_LIBRARY_PATH": f"{tree}/foreign:{tree}/new"},
        {"LD_LIBRARY_PATH": f"{tree}/old", "LD_PRELOAD": f"{tree}/new/libdep.so"},
    ):
        code = f"import ctypes; ctypes.CDLL({str(path)!r})"
        loaded = run(sys.executable, "-S", "-c", code, env=variables, status=None)
        assert bool(missing_libraries(path, variables)) == bool(loaded.returncode), variables


def test_a_finding_names_the_library_that_was_found_first(tree):
    assert missing_libraries(tree / "bare.so", {"LD_LIBRARY_PATH": f"{tree}/old:{tree}/new"}) == [
        (
            f"{tree}/bare.so needs V2, which the libdep.so that is found first lacks: {tree}/old/libdep.so",
            "Update that libdep.so, or name a newer one in LD_PRELOAD.",
        )
    ]
    assert missing_libraries(tree / "bare.so", {}) == [
        (
            f"{tree}/bare.so needs libdep.so, which cannot be found",
            "Install libdep.so, or add its folder to LD_LIBRARY_PATH.",
        )
    ]


def test_the_interpreters_own_rpath_is_searched_as_in_conda(tree, tmp_path):
    python = tmp_path / "python"
    main = "#include <dlfcn.h>\nint main(int n, char **v) { return !dlopen(v[1], RTLD_NOW); }"
    for age, status in (("old", 1), ("new", 0)):
        search = f"-Wl,--disable-new-dtags,-rpath,{tree}/{age}"
        run("gcc", "-x", "c", "-", "-ldl", search, "-o", python, stdin=main)
        variables = {"LD_LIBRARY_PATH": f"{tree}/new"}
        run(python, tree / "bare.so", env=variables, status=status)
        assert len(missing_libraries(tree / "bare.so", variables, python=str(python))) == status


def test_no_false_alarms(tree, tmp_path, libcuda):
    assert missing_libraries(tree / "bare.so", {}, also_search=[str(tree / "new")]) == []
    # As torch's libraries find NVIDIA's, those in this folder find libdep.
    assert missing_libraries(tree / "bare.so", {}, also_search=[str(tree)]) == []
    assert missing_libraries(tree / "foreign/libdep.so", {}) == []
    assert missing_libraries(tree / "old.map", {}) == []
    linked = ["-Wl,--no-as-needed", libcuda / "libcuda.so.1", "-lstdc++", "-lm"]
    assert missing_libraries(cc(tmp_path / "gpu.so", "int a;", *linked), {}) == []


def test_the_digest_outlives_patchelf_and_strip_but_not_other_code(tree, tmp_path):
    need(str(PATCHELF), "strip")
    digest = code_digest(tree / "rpath.so")
    copy = shutil.copy(tree / "rpath.so", tmp_path)
    run("strip", copy)
    run(PATCHELF, "--set-rpath", "$ORIGIN/" + "long/" * 2000, copy)
    run(PATCHELF, "--replace-needed", "libdep.so", "libdep-0123abcd.so", copy)
    assert code_digest(copy) == digest != ""
    plain = [
        cc(tmp_path / f"{n}.so", f"int f(void) {{ return {n}; }}", "-Wl,--build-id=none")
        for n in (1, 2)
    ]
    assert code_digest(plain[0]) != code_digest(plain[1])
    os.truncate(copy, 2000)
    assert code_digest(copy) == ""


@given(st.lists(st.tuples(st.integers(0, 2**16), st.integers(0, 255)), max_size=200))
def test_a_damaged_file_raises_nothing(tree, changes):
    data = bytearray((tree / "rpath.so").read_bytes())
    for position, value in changes:
        data[position % len(data)] = data[position % 1500] = value
    path = tree / f"damaged{hash(bytes(data))}.so"
    path.write_bytes(data)
    assert isinstance(code_digest(path), str)
    assert isinstance(missing_libraries(path, {}), list)


def test_only_what_python_would_import_first_shadows_a_loader(tmp_path):
    own = f"_k{EXTENSION_SUFFIXES[0]}"
    harmless = ["_k.py", f"_k.avx2{EXTENSION_SUFFIXES[0]}", "_k.cpython-27m.so", "_k/data.txt"]
    write(tmp_path, dict.fromkeys(harmless, ""))
    assert shadowing_files(tmp_path / "_k.py") == []
    write(tmp_path, {own: "", "_k/__init__.py": ""})
    assert shadowing_files(tmp_path / "_k.py") == [
        f"{tmp_path}/_k/__init__.py",
        f"{tmp_path}/{own}",
    ]
