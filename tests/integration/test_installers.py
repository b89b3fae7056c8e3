"""Real pip and uv, with build isolation on."""

import json
import shlex
import sys

import pytest
from support import (
    H200,
    ROOT,
    SITE,
    build,
    constants_in,
    copy_source,
    evaluate,
    fake_package,
    need,
    project,
    run,
)

# jinja2 is in every build environment, and in no target environment here.
DETECT = 'detect = ["there", "jinja2"]'


def git_url(folder):
    """Makes a folder a repository with one commit."""
    need("git")
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for arguments in (["init"], ["add", "."], [*identity, "commit", "-m", "all"]):
        run("git", *arguments, cwd=folder)
    return f"git+{folder.as_uri()}"


def frozen(environment, package="demo"):
    return constants_in(environment / SITE / package)


@pytest.mark.parametrize("flags", [(), ("--use-feature=venv-isolation",)], ids=["default", "venv"])
def test_pip_sees_the_target_environment_and_not_the_build_environment(
    tmp_path, pip, environment, site, flags
):
    fake_package(site, "there", "2.0")
    pip(environment, "install", *flags, project(tmp_path / "p", DETECT), "-Chwconfig.gpu=h100")
    found = frozen(environment)
    if flags and sys.version_info < (3, 11):  # only from 3.11 does a venv say what made it
        assert (found["HAS_THERE"], found["HAS_JINJA2"]) == (None, None)
    else:
        assert (found["PACKAGES"], found["HAS_JINJA2"]) == ({"there": "2.0"}, False)
    setup = "import importlib.util as u; from demo._hwconfig import SM_ARCH"
    python = environment / "bin/python"
    assert evaluate([], "[SM_ARCH, u.find_spec('hwconfig')]", setup, python=python) == [90, None]


@pytest.mark.parametrize("how", ["folder", "editable", "git", "wheel", "index"])
def test_a_rebuild_command_names_where_the_package_came_from(tmp_path, pip, environment, cli, how):
    ops = "".join(f'dispatch.{op} = [{{ use = "os:getcwd" }}]\n' for op in ("str", "dict", "name"))
    folder = project(tmp_path / "my project", ops)
    url = f"demo @ {git_url(folder)}"
    wheel = build(folder, gpu="h100").wheel
    given, wanted = {
        "folder": ([folder], [folder]),
        "editable": (["-e", folder], ["-e", folder]),
        "git": ([url], [f"{url}@{run('git', 'rev-parse', 'HEAD', cwd=folder).stdout.strip()}"]),
        "wheel": ([wheel], ["path/to/source/of/demo"]),
        "index": (["--find-links", wheel.parent, "demo"], ["--no-binary", "demo", "demo==1.0"]),
    }[how]
    pip(environment, "install", *given, env={"HWCONFIG_GPU": "h100"})
    setup = """
        from demo import _hwdispatch as d, _hwruntime
        d.str, d.dict, d.name
        try:
            d.for_arch("sm_999")
        except ValueError as error:
            messages = [str(error), *_hwruntime.check()]
    """
    messages = evaluate([], "messages", setup, python=environment / "bin/python")
    report = cli("check", "demo", "--python", environment, status=1).out
    ending = shlex.join(["--no-cache-dir", *map(str, wanted)])
    assert len(messages) > 1
    assert all(each.endswith(ending) for each in messages)
    assert f"{ending}\n" in report


def test_uv_sees_the_target_environment_and_not_the_build_environment(
    tmp_path, uv, environment, site
):
    fake_package(site, "there", "2.0")
    folder = project(tmp_path / "p", DETECT)
    uv("pip", "install", "--python", environment / "bin/python", folder)
    assert (frozen(environment)["PACKAGES"], frozen(environment)["HAS_JINJA2"]) == (
        {"there": "2.0"},
        False,
    )

    uv(
        "sync",
        "--inexact",
        "--python",
        environment / "bin/python",
        cwd=folder,
        env={"UV_PROJECT_ENVIRONMENT": environment},
    )
    assert constants_in(folder / "demo")["PACKAGES"] == {"there": "2.0"}


def test_a_build_for_no_environment_leaves_packages_unknown(tmp_path, uv, offline, cli):
    folder = project(tmp_path / "p", DETECT)
    uv("build", "--python", sys.executable, "--wheel", "-o", tmp_path / "uv", folder)
    run(sys.executable, "-m", "build", "-o", tmp_path / "build", folder, env=offline)
    for out in ("uv", "build"):
        assert (
            cli("show", "--json", next((tmp_path / out).glob("*.whl"))).json["HAS_JINJA2"] is None
        )


@pytest.mark.parametrize("mode", ["lenient", "strict"])
def test_an_editable_install_with_extensions(tmp_path, pip, environment, cli, mode):
    need("gcc")
    options = 'extensions."demo._v".variants = true\nconstants.X = "{}"'
    extensions = {"_v": ["_v.c"], "_plain": ["_plain.c"]}
    folder = project(tmp_path / "p", options.format("torch"), extensions=extensions)
    pip(environment, "install", "-e", folder, f"-Ceditable-mode={mode}")
    expression, setup = (
        "[_v.sum(), _plain.sum(), _hwconfig.X]",
        "from demo import _v, _plain, _hwconfig",
    )
    assert evaluate([], expression, setup, python=environment / "bin/python") == [4160, 4160, False]
    project(folder, options.format("not torch"), extensions=extensions)
    cli("freeze", "demo", "--python", environment)
    assert evaluate([], expression, setup, python=environment / "bin/python") == [4160, 4160, True]


def test_hwconfig_from_a_wheel_is_unfrozen_until_freeze(own_wheel, pip, environment, gpus):
    assert own_wheel.name.endswith("-py3-none-any.whl")
    pip(environment, "install", own_wheel)
    command, python = environment / "bin/hwconfig", environment / "bin/python"
    for result in (
        run(command, "show", status=2),
        run(python, "-c", "from hwconfig import frozen", status=1),
    ):
        assert "no environment to install into.\n  Run: hwconfig freeze" in result.stderr
    gpus(H200)
    run(command, "freeze")
    assert evaluate(
        [],
        "[frozen.SM_ARCH, 'jinja2' in sys.modules]",
        "from hwconfig import frozen",
        python=python,
    ) == [90, False]
    assert run(command, "check").stdout == "hwconfig fits.\n"
    pip(environment, "uninstall", "-y", "hwconfig")
    assert not list((environment / SITE).glob("hwconfig*"))


def test_hwconfig_from_a_git_url(tmp_path, pip, environment):
    url, command = git_url(copy_source(ROOT, tmp_path / "clone")), environment / "bin/hwconfig"
    pip(environment, "install", url, "--no-cache-dir", env={"HWCONFIG_GPU": "a100"})
    assert json.loads(run(command, "show", "--json").stdout)["SM_ARCH"] == 80

    # As a build requirement it inherits a path that only the consumer can resolve, and goes on.
    folder = project(tmp_path / "p", requires=["setuptools"])
    run(command, "init", folder)
    assert f'"hwconfig @ {url}"' in (folder / "pyproject.toml").read_text()
    run(command, "probe", "-o", folder / "node.json")
    pip(environment, "install", folder, "--no-cache-dir", env={"HWCONFIG_TARGET": "node.json"})
    assert frozen(environment)["SOURCES"]["cpu"] == "a profile"


def test_the_minimal_example_installs_from_a_clone(tmp_path, pip, environment):
    clone = copy_source(ROOT, tmp_path / "clone")
    pip(
        environment,
        "install",
        clone / "examples/minimal",
        env={"HWCONFIG_CPU": "haswell", "HWCONFIG_GPU": "9.0"},
    )
    assert (
        run(environment / "bin/python", "-m", "minimal").stdout
        == "x86_64 (avx2), blocks of 256; GPU: sm_90\n"
    )
