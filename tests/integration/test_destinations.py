"""Real installs: a detected package that is there, that arrives in the same command, or neither.

The project detects `there`, `arrives` and `absent`, so that one install answers for all three.
"""

import functools
import http.server
import json
import os
import sys
import threading

import pytest
from support import (
    ROOT,
    SITE,
    build,
    constants_in,
    evaluate,
    extra,
    fake_package,
    project,
    run,
    write,
)
from wheels import OP, wheel

from hwconfig.probe.installer.changes import with_request
from hwconfig.probe.installer.command_line import CommandLine, pip_defaults, uv_defaults
from hwconfig.probe.installer.install_command import pip_request, uv_pip_request
from hwconfig.probe.packages.distributions import Distribution
from hwconfig.project.spec import Spec
from hwconfig.target.packages import Arrivals

NAMES = ("there", "arrives", "absent")
OPTIONS = f"detect = {[*NAMES, 'jinja2']}\n" + "".join(
    f'dispatch.{name} = [{{ use = "{name}:op", when = "{name}" }}, {{ use = "demo:op" }}]\n'
    for name in NAMES
)
ARRIVED = [[True, None, None], ["there", "arrives", "demo"]]
ALONE = [[True, False, False], ["there", "demo", "demo"]]


@pytest.fixture
def demo(tmp_path):
    return project(tmp_path / "demo", OPTIONS, {"demo/__init__.py": OP})


@pytest.fixture
def there(site):
    fake_package(site, "there", text=OP)


def outcome(environment, path=()):
    """The three constants, and where each op comes from. jinja2 is only in the build's own."""
    setup = """
        import warnings
        warnings.simplefilter("error")
        from demo import _hwconfig as c, _hwdispatch as d
        assert not c.HAS_JINJA2
    """
    expression = (
        "[[c.HAS_THERE, c.HAS_ARRIVES, c.HAS_ABSENT], [d.there(), d.arrives(), d.absent()]]"
    )
    return evaluate(list(path), expression, setup, python=environment / "bin/python")


def application(tmp_path, demo, tables=""):
    """A project that depends on ours, and on `arrives`."""
    needs = [f"demo @ {demo.as_uri()}", f"arrives @ {wheel(tmp_path, 'arrives').as_uri()}"]
    text = f'[project]\nname = "app"\nversion = "1"\nrequires-python = ">=3.10"\ndependencies = {needs}\n'
    return write(tmp_path / "app", {"pyproject.toml": text + tables})


@pytest.fixture
def index(tmp_path, own_wheel):
    """The URL of a package index that holds the build requirements."""
    for path in [own_wheel, *extra("wheels").glob("*.whl")]:
        folder = tmp_path / "index" / path.name.partition("-")[0]
        folder.mkdir(parents=True)
        (folder / path.name).symlink_to(path)
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path / "index")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_pip_with_a_file_of_requirements(tmp_path, pip, environment, demo, there):
    write(tmp_path, {"all.txt": f"./demo  # ours\n{wheel(tmp_path, 'arrives')}"})
    pip(environment, "install", "-r", "all.txt")
    assert outcome(environment) == ARRIVED


def test_pip_alone_sees_pythonpath_and_the_target_folder(tmp_path, pip, environment, demo):
    fake_package(tmp_path / "lib", "there", text=OP)
    fake_package(tmp_path / "target", "arrives", text=OP)
    pip(environment, "install", "--target", "target", "./demo", env={"PYTHONPATH": "lib"})
    found = outcome(environment, [tmp_path / "lib", tmp_path / "target"])
    assert found == [[True, True, False], ["there", "arrives", "demo"]]


def installed(site, name, *requires):
    lines = ["Metadata-Version: 2.1", f"Name: {name}", "Version: 1.0", "Provides-Extra: fast"]
    lines += [f"Requires-Dist: {each}" for each in requires]
    write(site, {f"{name}-1.0.dist-info/METADATA": "\n".join(lines)})


def test_pip_completes_an_interrupted_install(tmp_path, pip, environment, demo, there, site):
    installed(site, "app", "middle[fast]")
    installed(site, "middle", "app", "arrives; extra == 'fast'")
    wheel(tmp_path, "arrives")
    pip(environment, "install", "--find-links", tmp_path, "./demo", "app")
    assert outcome(environment) == ARRIVED


def test_pip_takes_requirements_from_its_configuration(tmp_path, pip, environment, demo, there):
    files = {"more.txt": str(wheel(tmp_path, "arrives")), "conf": "[install]\nrequirement=more.txt"}
    write(tmp_path, files)
    pip(environment, "install", "./demo", env={"PIP_CONFIG_FILE": str(tmp_path / "conf")})
    assert outcome(environment) == ARRIVED


def test_a_constraint_replaces_an_installed_package(tmp_path, uv, environment, demo, site):
    write(tmp_path, {"all.txt": "-c pins.txt\n./demo\napp", "pins.txt": "there==2.0"})
    installed(site, "app", "there")
    install = ("pip", "install", "--python", environment / "bin/python")
    uv(*install, wheel(tmp_path, "there"))
    wheel(tmp_path, "there", "2.0")
    uv(*install, "--no-deps", "-r", "all.txt")
    assert constants_in(site / "demo")["PACKAGES"] == {"there": "1.0"}
    write(tmp_path, {"all.txt": "-f .\n-c pins.txt\n./demo\napp"})
    uv(*install, "--reinstall-package", "demo", "-r", "all.txt")
    assert constants_in(site / "demo")["PACKAGES"] == {"there": None}
    assert (site / "there-2.0.dist-info").is_dir()


def test_uv_pip(tmp_path, uv, environment, demo, there):
    install = ("pip", "install", "--python", environment / "bin/python", "./demo")
    uv(*install)
    assert outcome(environment) == ALONE
    uv(*install, "--reinstall-package", "demo", wheel(tmp_path, "arrives"))
    assert outcome(environment) == ARRIVED


def test_uv_sync_of_a_project_that_depends_on_ours(tmp_path, uv, environment, demo, there):
    variables = {"UV_PROJECT_ENVIRONMENT": environment, "UV_PYTHON": environment / "bin/python"}
    uv("sync", "--inexact", cwd=application(tmp_path, demo), env=variables)
    assert outcome(environment) == ARRIVED


def test_uv_sync_removes_what_is_not_locked(uv, environment, demo, there):
    variables = {"UV_PROJECT_ENVIRONMENT": environment, "UV_PYTHON": environment / "bin/python"}
    uv("sync", cwd=demo, env=variables)
    assert outcome(environment) == [[None, False, False], ["demo", "demo", "demo"]]


def test_poetry(tmp_path, environment, demo, there, index):
    source = f'[[tool.poetry.source]]\nname = "own"\nurl = "{index}"'
    application(tmp_path, demo, f"[tool.poetry]\npackage-mode = false\n{source}")
    variables = {
        "VIRTUAL_ENV": environment,
        "POETRY_CACHE_DIR": tmp_path / "cache",
        "POETRY_KEYRING_ENABLED": "false",
    }
    run(extra("poetry") / "bin/poetry", "-C", "app", "install", env=variables)
    constants, ops = outcome(environment)
    # Poetry and PDM install while they build, so `arrives` may already have come.
    assert (constants in ([True, None, None], [True, True, None]), ops) == (True, ARRIVED[1])


def test_pdm(tmp_path, environment, demo, there, index):
    source = f'[[tool.pdm.source]]\nname = "pypi"\nurl = "{index}"'
    variables = {
        "PDM_PYTHON": environment / "bin/python",
        "PDM_CACHE_DIR": tmp_path / "cache",
        "PDM_LOG_DIR": tmp_path / "log",
        "PDM_CHECK_UPDATE": "false",
    }
    folder = application(tmp_path, demo, f"[tool.pdm]\ndistribution = false\n{source}")
    run(extra("pdm") / "bin/pdm", "install", cwd=folder, env=variables)
    constants, ops = outcome(environment)
    assert (constants in ([True, None, None], [True, True, None]), ops) == (True, ARRIVED[1])


def test_an_unknown_installers_environment_is_not_taken_for_the_destination(tmp_path, demo, cli):
    code = "import pyproject_hooks as h; h.BuildBackendHookCaller('demo', 'hwconfig.build_hooks.backend').build_wheel('out')"
    run(sys.executable, "-c", code, env={"PYTHONPATH": ROOT})
    found = cli("show", "--json", next(tmp_path.glob("out/*.whl"))).json
    assert (found["HAS_JINJA2"], found["HAS_ABSENT"]) == (None, None)
    assert "an installer that hwconfig does not know" in found["WHY"]["HAS_ABSENT"]


def test_a_hook_that_is_called_directly_does_not_know_what_else_is_coming(tmp_path, facts):
    script = """
        import hwconfig, setuptools
        print("configure says", hwconfig.configure(".").constants["HAS_ABSENT"])
        setuptools.setup()
    """
    folder = project(tmp_path / "p", 'detect = ["absent", "pytest"]', {"setup.py": script})
    built = build(folder)
    assert (built.constants["HAS_ABSENT"], built.constants["HAS_PYTEST"]) == (None, True)
    assert "configure says None" in built.log
    assert facts(folder)["HAS_ABSENT"] is False


def test_uv_sync_removes_what_only_an_unselected_extra_lists(
    tmp_path, uv, environment, site, own_wheel
):
    fake_package(site, "there")
    fake_package(site, "needed")
    metadata = 'dependencies = ["needed"]\noptional-dependencies.more = ["there"]'
    folder = project(tmp_path / "p", 'detect = ["there", "needed"]', metadata=metadata)
    wheel(tmp_path, "there")
    wheel(tmp_path, "needed")
    variables = {"UV_PROJECT_ENVIRONMENT": environment, "UV_PYTHON": environment / "bin/python"}
    links = [f"--find-links={each}" for each in (tmp_path, extra("wheels"), own_wheel.parent)]
    uv("sync", *links, cwd=folder, env=variables)
    found = constants_in(folder / "demo")
    assert (found["HAS_THERE"], found["PACKAGES"]) == (None, {"needed": "1.0"})
    assert not (site / "there").exists()


def test_conda_build_makes_a_release(tmp_path, pip, environment, site):
    folder = project(tmp_path / "p", "adaptive = true")
    pip(environment, "install", folder, "--no-deps", env={"CONDA_BUILD": "1"})
    record = json.loads((site / "demo/_hwconfig.json").read_text())
    assert record["target"]["stated"]["portable"] is True


def test_pip_conf_of_the_destination_counts_under_venv_isolation(
    tmp_path, pip, environment, demo, there
):
    write(environment, {"pip.conf": "[install]\nrequirement = more.txt"})
    write(tmp_path, {"more.txt": str(wheel(tmp_path, "arrives"))})
    pip(environment, "install", "--use-feature=venv-isolation", "./demo")
    assert outcome(environment)[0][1:] == [None, None]


def test_a_dependency_that_the_command_leaves_out_is_unknown(tmp_path, uv, environment, site):
    folder = project(tmp_path / "p", 'detect = ["fi"]', metadata='dependencies = ["fi"]')
    uv("pip", "install", "--python", environment / "bin/python", "--no-deps", folder)
    assert constants_in(site / "demo")["HAS_FI"] is None


FILES = {
    "demo/setup.py": "",
    "ours.txt": "# all\n--index-url https://example.invalid\n-e ./demo\nold==1 \\\n --hash=sha256:0",
    "more.txt": "-r ours.txt\nnew",
    "loop.txt": "./demo\n-r loop.txt",
    "loose.txt": "dep>=1\nunrelated==5",
    "tight.txt": "dep>=2",
    "pylock.toml": 'lock-version = "1.0"',
    "index.conf": "[global]\nindex-url = https://example.invalid\n[list]\nformat = json",
    "eager.conf": "[install]\nupgrade = yes\nupgrade-strategy = eager",
    "index.toml": 'index-url = "https://example.invalid"\n[pip]\nno-index = true',
    "group.toml": '[pip]\ngroup = ["dev"]',
}


def effect(tmp_path, command):
    """Whether more may come, and what may change, where `old` and our dependency `dep` are met."""
    write(tmp_path, FILES)
    words = command.split()
    environ = {"HOME": str(tmp_path), "PIP_CONFIG_FILE": os.devnull}
    while words[0] not in ("pip", "uv"):
        environ.update([words.pop(0).split("=")])
    line, source = CommandLine.parse(words[1:]), tmp_path / "demo"
    if words[0] == "pip":
        request = pip_request(line.over(pip_defaults(environ, tmp_path)), tmp_path, source)
    else:
        line.words[:0] = ["pip", "install"]
        request = uv_pip_request(line, uv_defaults(line, environ, tmp_path), tmp_path, source)
    visible = [Distribution.at(tmp_path / f"{name}-1.dist-info") for name in ("old", "dep")]
    spec = Spec(name="My_Demo", dependencies=("dep",))
    found = with_request(Arrivals(), request, spec, visible, {})
    return bool(found.others), found.changes.keys() & {"old", "dep"}


@pytest.mark.parametrize(
    "command",
    [
        "pip ./demo",
        "pip -ve demo/ --no-cache-dir -Chwconfig.gpu=h100 -f wheels --no-build-isolation",
        "pip -U my-demo==1.0 --no-binary my-demo",
        "pip --force-reinstall --no-deps --no-cache-dir ./demo",
        "pip dist/my_demo-1.0.tar.gz",
        "pip git+https://example.invalid/my-demo.git@main",
        "pip my.demo@git+https://example.invalid/other.git",
        "pip ./demo old",
        "pip -rours.txt",
        "pip -r loop.txt -c loose.txt",
        "PIP_INDEX_URL=https://example.invalid PIP_FORCE_REINSTALL=0 pip ./demo",
        "PIP_CONFIG_FILE=index.conf pip ./demo",
        "uv -n -qq ./demo --config-file index.toml",
        "UV_INDEX_OWN_USERNAME=me UV_LINK_MODE=copy uv --reinstall-package my-demo ./demo",
    ],
)
def test_commands_that_install_only_this_project(tmp_path, command):
    assert effect(tmp_path, command) == (False, set())


@pytest.mark.parametrize(
    ("command", "replaced"),
    [
        ("pip --no-deps ./demo new", set()),
        ("pip --no-deps ./demo old==2", {"old"}),
        ("pip --no-deps -U ./demo old", {"old"}),
        ("pip -qr more.txt", {"dep"}),  # it pins `old`
    ],
)
def test_commands_that_leave_some_versions_alone(tmp_path, command, replaced):
    assert effect(tmp_path, command) == (True, replaced)


@pytest.mark.parametrize(
    "command",
    [
        "pip ./demo new",
        "pip ./demo[fast]",
        "pip my-demo[fast]",
        "pip ./app",
        "pip --no-deps ./demo new-1.0-py3-none-any.whl",
        "pip --no-deps ./demo old-2.tar.gz",
        "pip git+https://example.invalid/my-demo.git#subdirectory=app",
        "pip ./demo --gr=dev",
        "pip ./demo --requirem=more.txt",
        "pip ./demo -r /dev/stdin",
        "pip ./demo -r https://example.invalid/all.txt",
        "pip ./demo -c tight.txt",
        "pip ./demo --force-reinstall",
        "pip ./demo -I",
        "pip ./demo --target lib",
        "pip ./demo -U --upgrade-strategy eager",
        "PIP_CONFIG_FILE=eager.conf pip ./demo",
        "PIP_SOMETHING_NEW=1 pip ./demo",
        "uv -U ./demo",
        "uv -P dep ./demo",
        "uv ./demo -r pylock.toml",
        "uv ./demo --config-file group.toml",
        "UV_OVERRIDE=tight.txt uv ./demo",
        "UV_CONSTRAINT=tight.txt uv ./demo",
    ],
)
def test_commands_that_may_install_or_replace_anything(tmp_path, command):
    assert effect(tmp_path, command) == (True, {"old", "dep"})


def test_an_extensions_rule_goes_by_what_is_installed_now(tmp_path, pip, environment):
    options = 'detect = ["fi"]\nextensions."demo._v".when = "fi"'
    folder = project(tmp_path / "p", options, extensions={"_v": ["_v.c"]})
    pip(environment, "install", folder, "packaging")
    found = constants_in(environment / SITE / "demo")
    assert (found["HAS_FI"], found["WHY"]["demo._v"]) == (None, "fi is false: it is not installed")
    assert any("decided by the packages that are installed now" in note for note in found["NOTES"])


def test_decisions_go_by_the_files_of_a_package_that_may_be_replaced(
    tmp_path, uv, environment, site
):
    write(fake_package(site, "torch", "2.9.0"), {"torch/version.py": "__version__ = '2.9.0+cpu'"})
    fake_package(site, "fi")
    options = """
        detect = ["fi"]
        requires = "torch>=2.9 and runs.fi"
        constants.RUNS = "runs.fi"
        extensions."demo._v".when = "TORCH_GPU_USABLE"
    """
    folder = project(tmp_path / "p", options, extensions={"_v": ["_v.c"]})
    command = ("pip", "install", "--python", environment / "bin/python", folder, "packaging")
    uv(*command, env={"HWCONFIG_GPU": "h100"})
    found = constants_in(site / "demo")
    assert [found[name] for name in ("TORCH_VERSION", "TORCH_GPU_USABLE", "RUNS")] == [None] * 3
    assert (found["TORCH_DEVICE"], list(site.glob("demo/_v*.so"))) == ("cpu", [])
