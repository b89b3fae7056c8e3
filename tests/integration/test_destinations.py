"""Real installs: a detected package that is there, that arrives in the same command, or neither.

The project detects `there`, `arrives` and `absent`, so that one install answers for all three.
"""

import functools
import http.server
import sys
import threading
import zipfile

import pytest
from support import ROOT, SITE, constants_in, evaluate, extra, fake_package, project, run, write

from hwconfig.probe.installer.install_command import CommandLine, pip_request
from hwconfig.project.requirements import arrivals
from hwconfig.project.spec import Spec

NAMES = ("there", "arrives", "absent")
OPTIONS = f"detect = {[*NAMES, 'jinja2']}\n" + "".join(
    f'dispatch.{name} = [{{ use = "{name}:op", when = "{name}" }}, {{ use = "demo:op" }}]\n'
    for name in NAMES
)
OP = "def op(): return __name__"
ARRIVED = [[True, None, None], ["there", "arrives", "demo"]]
ALONE = [[True, False, False], ["there", "demo", "demo"]]


def wheel(folder, name, version="1.0"):
    info = f"{name}-{version}.dist-info"
    files = {
        f"{name}/__init__.py": OP,
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    files[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in [*files, f"{info}/RECORD"])
    path = folder / f"{name}-{version}-py3-none-any.whl"
    with zipfile.ZipFile(path, "w") as archive:
        for member, text in files.items():
            archive.writestr(member, text)
    return path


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


def coming(tmp_path, command):
    (tmp_path / "demo").mkdir()
    files = {
        "ours.txt": "# all\n--index-url https://example.invalid\n-e ./demo\nold==1 \\\n --hash=sha256:0",
        "more.txt": "-r ours.txt\nnew",
        "loop.txt": "./demo\n-r loop.txt",
    }
    write(tmp_path, files)
    request = pip_request(CommandLine.parse(command.split()), tmp_path, tmp_path / "demo", {})
    return arrivals(Spec(name="My_Demo"), {"old": "1"}, {}, request)


@pytest.mark.parametrize(
    "command",
    [
        "./demo",
        "-ve demo/ --no-cache-dir -Chwconfig.gpu=h100 -f wheels",
        "-U my-demo==1.0 --no-binary my-demo",
        "dist/my_demo-1.0.tar.gz",
        "git+https://example.invalid/my-demo.git@main",
        "my.demo@git+https://example.invalid/other.git",
        "./demo old",
        "-rours.txt",
    ],
)
def test_commands_that_install_only_this_project(tmp_path, command):
    assert coming(tmp_path, command).others == ""


@pytest.mark.parametrize(
    "command",
    [
        "./demo new",
        "./demo old[more]",
        "./demo[fast]",
        "my-demo[fast]",
        "demo",
        "old",
        "./app",
        "./demo new-1.0-py3-none-any.whl",
        "git+https://example.invalid/my-demo.git#subdirectory=app",
        "./demo --group dev",
        "./demo --requirem=more.txt",
        "./demo -r /dev/stdin",
        "./demo -r https://example.invalid/all.txt",
        "-qr more.txt",
        "-r loop.txt",
    ],
)
def test_commands_that_may_install_more(tmp_path, command):
    assert "the same command may install it" in coming(tmp_path, command).others


@pytest.mark.parametrize("command", ["./demo old==2", "-U ./demo old", "./demo old-2.tar.gz"])
def test_the_version_of_a_package_that_the_command_replaces_is_unknown(tmp_path, command):
    package = coming(tmp_path, command).changes["old"]
    assert (package.present, package.version, package.pending) == (True, None, True)


def test_an_extensions_rule_goes_by_what_is_installed_now(tmp_path, pip, environment):
    options = 'detect = ["fi"]\nextensions."demo._v".when = "fi"'
    folder = project(tmp_path / "p", options, extensions={"_v": ["_v.c"]})
    pip(environment, "install", folder, "packaging")
    found = constants_in(environment / SITE / "demo")
    assert (found["HAS_FI"], found["WHY"]["demo._v"]) == (None, "fi is false: it is not installed")
    assert any("goes by the packages that are installed now" in note for note in found["NOTES"])
