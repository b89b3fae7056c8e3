"""What keeps Triton from running: its cache folder, its C compiler, or a stale precompiled cache."""

import json
import os

import pytest
from support import need, write

from hwconfig.precompile.folder import write_manifest
from hwconfig.precompile.messages import Report
from hwconfig.runtime.fit.triton_cache import (
    PRECOMPILED_MANIFEST,
    describe_python,
    torch_compile_warnings,
    triton_faults,
)

PYTHON = {**describe_python(), "triton_folder": "/opt/app/triton", "triton_library_size": 100}


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "cache"


@pytest.fixture
def precompiled(cache):
    def make(**changes):
        manifest = {
            "folder": str(cache),
            "triton_version": "3.9.0",
            "python": PYTHON,
            "archs": ["sm_80", "sm_90"],
            "helpers": ["KEY/cuda_utils.so"],
            "archs_without_helpers": [],
            "libcuda_folders": [["/usr/lib64"]],
            "archs_storing_timings": [],
            **changes,
        }
        write(cache, {PRECOMPILED_MANIFEST: json.dumps(manifest), "KEY/cuda_utils.so": ""})

    return make


@pytest.fixture
def found(cache):
    """What is found in an image with no compiler."""

    def find(version="3.9.0", archs=("sm_90",), python=PYTHON, **variables):
        environ = {"TRITON_CACHE_DIR": str(cache), "TRITON_LIBCUDA_PATH": "/usr/lib64"}
        environ.update({"PATH": "/nowhere", **variables})
        return [fault for fault, _ in triton_faults(environ, version, archs, python)]

    return find


def test_a_cold_cache_needs_a_working_compiler_and_headers(found, tmp_path):
    need("gcc")
    path = os.environ["PATH"]
    assert found(PATH=path) == []
    assert found() == ["Triton needs a C compiler, and neither gcc nor clang is on PATH"]
    assert "/bin/false fails on" in found(PATH=path, CC="/bin/false")[0]
    assert "'ccache gcc' (from CC) is not a program" in found(PATH=path, CC="ccache gcc")[0]
    headerless = {**PYTHON, "include_folder": str(tmp_path)}
    expected = [f"Triton needs Python.h, which is not in {tmp_path}"]
    assert found(PATH=path, python=headerless) == expected


def test_a_precompiled_cache_needs_neither(found, precompiled, cache, tmp_path):
    precompiled()
    assert found(python={**PYTHON, "include_folder": str(tmp_path)}) == []
    assert found(version="3.9.0+git1234", archs=()) == []
    (tmp_path / "link").symlink_to(cache)
    assert found(TRITON_CACHE_DIR=str(tmp_path / "link")) == []


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"folder": "/built/here"}, "at /built/here, and is in the wrong place"),
        ({"triton_version": "3.6.0"}, "for another Triton: 3.6.0, and this is 3.9.0"),
        ({"python": {**PYTHON, "triton_library_size": 1}}, "for another build of Triton"),
        ({"python": {**PYTHON, "extension_suffix": ".cpython-39.so"}}, "for another Python"),
        ({"archs": ["sm_80"]}, "for another GPU: sm_80, not sm_90"),
        ({"archs": None}, "is damaged"),
        ({"using_torch_compile": [1]}, "is damaged"),
    ],
)
def test_a_stale_cache_is_a_fault_even_with_a_compiler(found, precompiled, changes, expected):
    need("gcc")
    precompiled(**changes)
    [fault] = found(PATH=os.environ["PATH"])
    assert expected in fault
    assert "needs a C compiler" in found()[1]


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"helpers": ["GONE/cuda_utils.so"]}, "has lost GONE/cuda_utils.so"),
        ({"archs_without_helpers": ["sm_90"]}, "without Triton's C helpers"),
        ({"libcuda_folders": [["/usr/lib"]]}, "not precompiled for a CUDA driver in /usr/lib64"),
        ({"python": {**PYTHON, "triton_folder": "/src"}}, "with Triton in /src, not /opt/app"),
    ],
)
def test_missing_helpers_matter_only_with_no_compiler(found, precompiled, changes, expected):
    need("gcc")
    precompiled(**changes)
    assert found(PATH=os.environ["PATH"]) == []
    assert expected in found()[0]


def test_a_read_only_cache_serves_unless_an_autotuner_writes(found, precompiled, monkeypatch):
    monkeypatch.setattr(os, "access", lambda path, mode: False)  # root may write anywhere
    assert found()[0].endswith("cache cannot be written")
    precompiled()
    assert found() == []
    precompiled(archs_storing_timings=["sm_90"])
    assert "an autotuner stores its results there" in found()[0]
    assert found(archs=["sm_80"]) == []


def test_torch_compile_is_a_warning_only_with_no_compiler(found, precompiled, cache):
    need("gcc")

    def warnings(**variables):
        environ = {"TRITON_CACHE_DIR": str(cache), "PATH": "/nowhere", **variables}
        return torch_compile_warnings(environ, PYTHON)

    assert warnings() == []
    precompiled()
    assert warnings() == []
    precompiled(using_torch_compile=["app:warm"])
    assert warnings() == [
        (
            "torch.compile is used by app:warm, and Inductor's kernels are not precompiled: "
            "Triton needs a C compiler, and neither gcc nor clang is on PATH",
            "install gcc, or set TORCHDYNAMO_DISABLE=1 to run eagerly",
        )
    ]
    assert found() == []
    assert warnings(PATH=os.environ["PATH"]) == warnings(TORCHDYNAMO_DISABLE="1") == []


def test_the_manifest_follows_each_functions_last_use_of_torch_compile(precompiled, cache):
    def after(function, *compiled):
        report = Report(triton_version="3.9.0", python=PYTHON, torch_compiled=list(compiled))
        return write_manifest(cache, function, [("sm_90", report)])

    precompiled()
    assert after("app:train", "app.step")["using_torch_compile"] == ["app:train"]
    assert after("app:serve")["using_torch_compile"] == ["app:train"]
    last = after("app:train")
    assert "using_torch_compile" not in last
    assert last["archs"] == ["sm_80", "sm_90"]
