"""What the commands print: matrix, flags, explain, colour and help."""

import contextlib
import os
import pty
import subprocess
import sys

import pytest
from binaries import AVX2, library
from support import H200_PROFILE, ROOT, example, need, need_x86, project, run, write

import hwconfig
from hwconfig.cli.parser import build_parser


def test_matrix(tmp_path, cli, environment):
    folder = example("fastops", tmp_path / "p")
    line = "--gpu v100 --gpu h100 --gpu none --cpu haswell --packages torch,triton,-flashinfer"
    arguments = [*line.split(), "--python", environment]
    assert cli("matrix", folder, *arguments).out.splitlines() == [
        "               haswell v100           haswell h100  haswell none",
        "builds         True                   True          True",
        "CPU_VARIANT    avx2                   avx2          avx2",
        "GPU_ARCHS      sm_70                  sm_90         -",
        "TRITON_USABLE  None                   None          False",
        "fastops._cpu   avx2                   avx2          avx2",
        "fastops._cuda  -                      sm_90a        -",
        "rmsnorm        triton_ops? reference  _cuda         reference",
        "",
        "Candidates that no target reaches",
        "  rmsnorm  flashinfer.norm:rmsnorm",
    ]
    found = cli("matrix", folder, "--target", "portable", "--target", H200_PROFILE, "--json").json[
        "targets"
    ]
    assert [bool(each["stops"]) for each in found.values()] == [True, False]


def test_flags(cli):
    assert (
        cli("flags", "nvcc", "--gpu", "8.0,9.0a").out
        == "-gencode=arch=compute_80,code=sm_80 -gencode=arch=compute_90a,code=sm_90a\n"
    )
    assert cli("flags", "hipcc", "--gpu", "mi300x").out == "--offload-arch=gfx942\n"
    assert (
        cli("flags", "cc", "--cpu", "aarch64", "--variant", "dotprod").out
        == "-march=armv8.2-a+crc+lse+fp16+dotprod -DHWCONFIG_VARIANT_DOTPROD\n"
    )
    found = cli("flags", "--json", "--gpu", "8.0 9.0+PTX", "--cpu", "avx2").json
    assert (found["cmake_cuda_architectures"], found["torch_cuda_arch_list"]) == (
        "80-real;90-real;90-virtual",
        "8.0;9.0+PTX",
    )
    assert (
        found["variants"]["avx2"][:-1]
        == found["cc"]
        == list(hwconfig.configure(cpu="avx2").cflags())
    )
    assert "there are no flags for nvcc" in cli("flags", "nvcc", status=2).err


def test_explain_a_constant(tmp_path, cli):
    cli(
        "render",
        project(tmp_path / "p", 'constants.X = "gpu.sm>=9.0"'),
        "--out",
        "out",
        "--gpu",
        "8.0 9.0",
    )
    assert cli("explain", "x", "out").out.splitlines() == [
        "X = False",
        "  rule      gpu.sm>=9.0",
        "  because   gpu.sm>=9.0 is false: the GPU is sm_80",
        "  on sm_80  False: gpu.sm>=9.0 is false: the GPU is sm_80",
        "  on sm_90  True: gpu.sm>=9.0 is true: the GPU is sm_90",
    ]
    for name, value in cli("show", "out", "--json").json.items():
        assert cli("explain", name, "out", "--json").json["value"] == value
    assert "Did you mean SM_ARCH?" in cli("explain", "SMARCH", "out", status=2).err


@pytest.mark.parametrize(
    "arguments",
    [
        ["show", "out"],
        ["explain", "HAS_GPU", "out"],
        ["check", "out"],
        ["matrix", "p", "--gpu", "none"],
    ],
    ids=lambda a: a[0],
)
def test_colour_is_only_for_a_terminal_that_wants_it(tmp_path, cli, arguments):
    cli("render", project(tmp_path / "p"), "--out", "out")

    def on_terminal(**env):
        reader, writer = pty.openpty()
        env = {**os.environ, "PYTHONPATH": str(ROOT), "TERM": "xterm", "NO_COLOR": "", **env}
        command, output = [sys.executable, "-m", "hwconfig", *arguments], b""
        with subprocess.Popen(command, stdout=writer, env=env), contextlib.suppress(OSError):
            os.close(writer)
            while chunk := os.read(reader, 65536):  # on Linux, the end is an OSError
                output += chunk
        os.close(reader)
        assert output
        return output

    assert b"\x1b[" in on_terminal()
    assert b"\x1b[" not in on_terminal(NO_COLOR="1")
    assert "\x1b[" not in cli(*arguments).out


def test_every_help_has_an_example_that_parses():
    parser = build_parser()
    commands = parser._subparsers._group_actions[0].choices
    for name, command in commands.items():
        words = command.format_help().rpartition("example:\n")[2].split()
        assert parser.parse_args(words[1:]).command == name


@pytest.mark.parametrize(
    "arguments", [["targets"], ["probe"], ["probe", "-o", "/dev/full"], ["--help"]]
)
def test_output_to_a_full_device_is_one_message(arguments):
    if not os.path.exists("/dev/full"):
        pytest.skip("there is no /dev/full")
    command = [sys.executable, "-m", "hwconfig", *arguments]
    with open("/dev/full", "w") as full:
        env = {**os.environ, "PYTHONPATH": str(ROOT)}
        result = subprocess.run(command, env=env, stdout=full, stderr=subprocess.PIPE, text=True)
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert "No space left on device" in result.stderr


#: The command line, which also notes in the file `runs` each time that a command starts.
COUNTING = """
import importlib, sys
from hwconfig.cli import main
command = importlib.import_module("hwconfig.cli." + sys.argv[1])
def counted(options, run=command.run):
    with open("runs", "a") as runs:
        runs.write("run ")
    return run(options)
command.run = counted
sys.exit(main())
"""


@pytest.mark.parametrize("buffered", [True, False])
@pytest.mark.parametrize(
    ("line", "status"),
    [
        ("audit avx2.so --cpu haswell --gpu none", 0),
        ("audit avx2.so --cpu nehalem --gpu none --json", 1),
        ("doctor --python env", 0),
        ("doctor --python env --require absent", 1),
        ("check demo --cpu haswell --gpu none --python env", 1),
        ("targets", 0),
    ],
)
def test_a_command_runs_once_and_keeps_its_status_when_its_reader_has_left(
    tmp_path, cli, environment, line, status, buffered
):
    need_x86()
    need("gcc")
    library(tmp_path / "avx2.so", AVX2)
    stated = ["--cpu", "haswell", "--gpu", "h100", "--python", environment]
    cli("render", project(tmp_path / "p"), "--out", "demo", *stated)
    write(tmp_path, {"demo/__init__.py": ""})
    result = with_no_reader(["-c", COUNTING, *line.split()], ["stdout"], buffered)
    assert (result.returncode, result.stderr) == (status, "")
    assert (tmp_path / "runs").read_text() == "run "


def with_no_reader(arguments, streams, buffered=True):
    reading, writing = os.pipe()
    os.close(reading)
    env = {**os.environ, "PYTHONPATH": str(ROOT), "PYTHONUNBUFFERED": "" if buffered else "1"}
    with open(writing, "w") as pipe:
        redirected = {"stderr": subprocess.PIPE, **dict.fromkeys(streams, pipe)}
        return subprocess.run([sys.executable, *arguments], env=env, text=True, **redirected)


def test_an_error_keeps_its_status_when_the_reader_of_stderr_has_left():
    arguments = ["-m", "hwconfig", "audit", "missing.so", "--gpu", "none"]
    assert with_no_reader(arguments, ["stdout", "stderr"]).returncode == 2


def test_a_verdict_needs_no_stdout(environment):
    doctor = [sys.executable, "-m", "hwconfig", "doctor", "--python", environment]
    closed = ["sh", "-c", '"$@" >&-', "sh"]
    result = run(*closed, *doctor, "--require", "absent", env={"PYTHONPATH": ROOT}, status=1)
    assert result.stderr == ""
