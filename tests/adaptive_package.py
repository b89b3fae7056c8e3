"""A small adaptive project, and what importing it gives."""

import os
import shutil
from pathlib import Path

import pytest
from support import DATA, H200, build, evaluate, project, run, write

T4 = "Tesla T4|7|5|40|65536|4194304"
RTX4090 = "NVIDIA GeForce RTX 4090|8|9|128|101376|75497472"

OPTIONS = """
    adaptive = true
    archs = "8.0 9.0a"
    detect = ["fi"]
    constants.AVX_OR_NEON = "cpu.avx or cpu.asimd"
    constants.TMA = "gpu.tma"
    constants.WORKAROUND = "any(gpu.sm==8.*)"
    constants.WARPS = [{ value = [2, 4], when = "gpu.sm==9.*" }, { value = { a = 0.5 } }]
    dispatch.op = [
      { use = "fi:op", when = "fi>=2" },
      { use = "demo.ops:hopper", when = "gpu.wgmma" },
      { use = "demo.ops:gpu", when = "HAS_GPU" },
      { use = "demo.ops:cpu" },
    ]
"""
FILES = {"demo/ops.py": "def hopper(): ...\ndef gpu(): ...\ndef cpu(): ..."}
MAY_DIFFER = ("CPU_NAME", "SOURCES", "NOTES", "FINGERPRINT")

OBSERVE = f"""
    import warnings
    def plain(value):
        if isinstance(value, dict):
            return {{key: plain(item) for key, item in value.items()}}
        if isinstance(value, (tuple, frozenset)):
            items = sorted(value) if isinstance(value, frozenset) else value
            return [type(value).__name__, *map(plain, items)]
        return value
    started = []
    sys.addaudithook(lambda event, _: event == "subprocess.Popen" and started.append(event))
    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always")
        from demo import _hwconfig, _hwdispatch
    seen = {{
        "constants": {{k: plain(v) for k, v in vars(_hwconfig).items() if k.isupper() and k[0] != "_" and k not in {MAY_DIFFER}}},
        "op": _hwdispatch.op.__name__,
        "asked": bool(started),
        "warnings": [str(each.message) for each in warned],
    }}
"""


@pytest.fixture(scope="session")
def adaptive_wheel(tmp_path_factory):
    return build(project(tmp_path_factory.mktemp("open") / "p", OPTIONS, FILES), target="portable")


@pytest.fixture
def installed(adaptive_wheel, environment, site):
    """The wheel, in an environment that has nothing else."""
    shutil.copytree(adaptive_wheel.site, site, dirs_exist_ok=True)
    return environment


@pytest.fixture
def moody_driver(gpus, tmp_path, monkeypatch):
    """A driver with one H200. While the file that this gives exists, its text is FAKE_CUDA_FAIL."""
    gpus(H200)
    mood = tmp_path / "mood"
    start = f"""
        __attribute__((constructor)) static void read_mood(void) {{
            char text[20] = "0";
            FILE *file = fopen("{mood}", "r"), *log = fopen("{mood}.log", "a");
            if (file) fscanf(file, "%19s", text);
            fputs("loaded\\n", log), fclose(log);
            setenv("FAKE_CUDA_FAIL", text, 1);
        }}
    """
    write(tmp_path, {"driver/libcuda.c": (DATA / "libcuda.c").read_text() + start})
    run("gcc", "-shared", "-fPIC", "libcuda.c", "-o", "libcuda.so.1", cwd=tmp_path / "driver")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path / "driver"))
    return mood


def observe(environment, prefix=(), first="", **env):
    """`first` is a line of code to run before the import."""
    env = {"PYTHONDONTWRITEBYTECODE": "", **env}
    return evaluate(
        [], "seen", f"    {first}{OBSERVE}", env, prefix, python=environment / "bin/python"
    )


def entries():
    return sorted(Path(os.environ["HWCONFIG_CACHE_DIR"]).glob("*"))
