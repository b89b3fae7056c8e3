"""The run-time readers of binaries, held against the real dynamic linker and real tools."""

import os
import shutil
import sys
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import need, need_x86, run, write

from hwconfig import HwconfigError
from hwconfig.binaries.elf import open_elf
from hwconfig.binaries.linking import PackageLibraries, read_links
from hwconfig.runtime.fit.digest import code_digest, shadowing_files
from hwconfig.runtime.fit.elf import Links
from hwconfig.runtime.fit.libraries import link_problems, links_of_file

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
        assert bool(link_problems(path, variables)) == bool(loaded.returncode), variables


def test_a_finding_names_the_library_that_was_found_first(tree):
    assert link_problems(tree / "bare.so", {"LD_LIBRARY_PATH": f"{tree}/old:{tree}/new"}) == [
        (
            f"{tree}/bare.so needs V2, which the libdep.so that is found first lacks: {tree}/old/libdep.so",
            "Update that libdep.so, or name a newer one in LD_PRELOAD.",
            "",
        )
    ]
    assert link_problems(tree / "bare.so", {}) == [
        (
            f"{tree}/bare.so needs libdep.so, which cannot be found",
            "Install libdep.so, or add its folder to LD_LIBRARY_PATH.",
            "libdep.so",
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
        assert len(link_problems(tree / "bare.so", variables, python=str(python))) == status


def test_no_false_alarms(tree, tmp_path, libcuda):
    assert link_problems(tree / "bare.so", {}, also_search=[str(tree / "new")]) == []
    # As torch's libraries find NVIDIA's, those in this folder find libdep.
    assert link_problems(tree / "bare.so", {}, also_search=[str(tree)]) == []
    assert link_problems(tree / "foreign/libdep.so", {}) == []
    assert link_problems(tree / "old.map", {}) == []
    linked = ["-Wl,--no-as-needed", libcuda / "libcuda.so.1", "-lstdc++", "-lm"]
    assert link_problems(cc(tmp_path / "gpu.so", "int a;", *linked), {}) == []


@pytest.mark.parametrize("folder", ["a", "a/sub", "b", "b/deep"])
def test_among_a_packages_copies_of_a_library_the_linkers_choice_is_found(tmp_path, folder):
    for each in ("a/sub", "b/deep", "b", "a"):
        dependency = cc(tmp_path / each / "libdep.so", "int a;", "-Wl,-soname,libdep.so")
    flags = ["-Wl,--no-as-needed", dependency]
    # This one would choose the copy beside it, but by then a library of that name is loaded.
    middle = cc(tmp_path / "b/libmiddle.so", "", *flags, "-Wl,-soname,libmiddle.so,-rpath,$ORIGIN")
    user = cc(
        tmp_path / "a/user.so", "", *flags, middle, f"-Wl,-rpath,$ORIGIN/../{folder}:$ORIGIN/../b"
    )
    code = f"import ctypes; ctypes.CDLL({str(user)!r}); print(open('/proc/self/maps').read())"
    mapped = run(sys.executable, "-S", "-c", code).stdout
    paths = {str(path.relative_to(tmp_path)): str(path) for path in tmp_path.rglob("*.so")}
    libraries = PackageLibraries({name: links_of_file(path) for name, path in paths.items()})
    assert set(libraries.linked("a/user.so")) == {name for name in paths if paths[name] in mapped}


def test_with_no_search_path_the_nearest_copy_is_taken_and_a_soname_counts_last():
    user = Links(needed=("libx.so.1", "libc.so.6"))
    nearest_first = ["p/cuda/libx.so.1", "p/cuda/lib/libx.so.1", "p/libx.so.1", "p/cpu/libx.so.1"]
    nearest_first += ["p.libs/libx.so.1", "p/cuda/libx.so.1.2"]
    for number, expected in enumerate(nearest_first):
        files = dict.fromkeys(reversed(nearest_first[number:]), Links(soname="libx.so.1"))
        libraries = PackageLibraries({"p/cuda/user.so": user, **files})
        assert libraries.linked("p/cuda/user.so") == ["p/cuda/user.so", expected]


def test_libraries_that_need_each_other_are_listed_once():
    files = {"a.so": Links(needed=("b.so",)), "b.so": Links(needed=("a.so", "b.so"))}
    assert PackageLibraries(files).linked("a.so") == ["a.so", "b.so"]


def links_in(path):
    with open_elf(path, path.name) as elf:
        return read_links(elf)


def test_links_are_read_with_no_sections_and_not_from_debug_information(tree, tmp_path):
    need("objcopy")
    data = bytearray((tree / "rpath.so").read_bytes())
    data[40:48], data[58:64] = bytes(8), bytes(6)
    (tmp_path / "bare.so").write_bytes(data)
    assert links_in(tmp_path / "bare.so") == links_in(tree / "rpath.so")
    assert links_of_file(str(tmp_path / "bare.so")).needed_versions == (("libdep.so", "V2"),)
    run("objcopy", "--only-keep-debug", tree / "rpath.so", tmp_path / "rpath.debug")
    assert links_in(tmp_path / "rpath.debug") == Links()


def test_a_32_bit_file_is_read(tmp_path):
    need_x86()
    flags = ["-m32", "-nostdlib", "-Wl,-soname,libk.so,-rpath,/a,--enable-new-dtags"]
    for stack in ("execstack", "noexecstack"):
        links = links_in(cc(tmp_path / f"{stack}.so", "int a;", *flags, f"-Wl,-z,{stack}"))
        assert (links.abi, links.soname, links.runpath) == (("<", False, 3), "libk.so", "/a")
        assert links.executable_stack == (stack == "execstack")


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
    assert isinstance(link_problems(path, {}), list)
    try:
        links_in(path)
    except HwconfigError as error:
        assert str(error).startswith(f"{path.name} is truncated or corrupt: ")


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
