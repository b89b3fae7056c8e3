"""Seeded commands of real pip and uv: no frozen fact may contradict the environment afterwards.

TEST_INSTALL_COMMANDS sets how many are run. With `-rP`, pytest prints what each one froze.
"""

import hashlib
import json
import os
import random
import shlex
import sys
import zipfile

import pytest
from support import constants_in, extra, project, run, write
from uv import find_uv_bin
from wheels import wheel

COUNT = int(os.environ.get("TEST_INSTALL_COMMANDS", "8"))

# `there` and `spare` start at 1.0. Each has a 2.0, and that of `there` needs `brought`.
NAMES = ["there", "spare", "brought", "other", "pushy", "absent"]
NEWER = "links/there-2.0-py3-none-any.whl"
DEPENDENCIES = [[], *[["there"]] * 5, ["there>=2"], ["there", "pushy"], ["there @ {url}"]]
METADATA = """
optional-dependencies = { fast = ["there>=2"], more = ["spare"] }
[dependency-groups]
tools = ["other", "spare>=2"]
"""
FILES = {
    "met.txt": "there\nspare>=1",
    "more.txt": "-r met.txt\nother",
    "newer.txt": "there>=2",
    "nested.txt": "-c newer.txt\nthere",
    "loose.txt": "there>=1\nabsent<5",
    "eager.conf": "[install]\nupgrade = true\nupgrade-strategy = eager",
    "index.conf": "[global]\nno-index = true",
    "upgrade.toml": "[pip]\nupgrade = true",
    "exact.toml": "[pip]\nexact = true",
    "pylock.toml": f"""
        lock-version = "1.0"
        created-by = "test"
        [[packages]]
        name = "there"
        version = "2.0"
        wheels = [{{ path = "{NEWER}", hashes = {{ sha256 = "DIGEST" }} }}]
    """,
}

# A word in upper case is a variable. FILE<<TEXT adds a line to a file.
BOTH = [
    *["-v", "-q", "--no-deps", "--no-cache-dir", "-Chwconfig.gpu=none", "-U", "-U spare"],
    *["--force-reinstall", "--force-reinstall --no-deps", "other", "pushy", "spare", "spare==2.0"],
    *["-r met.txt", "-r more.txt", "-r nested.txt", "-c newer.txt", "-c loose.txt"],
    *[NEWER, "'.[fast]'", "--group tools"],
]
CHOICES = {
    "pip install": [
        *BOTH,
        *["-I", "-U --upgrade-strategy eager", "--gr=tools", "--force-r", "--cons=newer.txt"],
        *["PIP_CONSTRAINT=newer.txt", "PIP_FORCE_REINSTALL=1", "PIP_REQUIREMENT=more.txt"],
        *["PIP_CONFIG_FILE=eager.conf", "PIP_CONFIG_FILE=index.conf", "PIP_NO_DEPS=1"],
        "--use-feature=venv-isolation '../env/pip.conf<<[install]\nrequirement=newer.txt'",
    ],
    "uv pip install": [
        *BOTH,
        *["-n", "-P there", "--reinstall-package there", "--exact", "--override newer.txt"],
        *["UV_OVERRIDE=newer.txt", "UV_CONSTRAINT=newer.txt", "UV_CONFIG_FILE=exact.toml"],
        *["--config-file upgrade.toml", "'uv.toml<<upgrade = true'", "-r pylock.toml"],
        "'pyproject.toml<<[tool.uv.pip]\ngroup = [\"tools\"]'",
    ],
    "uv sync": [
        *["-q", "--inexact", "--extra more", "--extra fast", "--group tools", "-U"],
        *["--no-editable", "--no-install-package there", "--resolution lowest"],
    ],
    "uv pip sync": ["met.txt", "more.txt", "newer.txt", "--reinstall met.txt"],
}


def draw(seed):
    """A project's dependencies, an installer, and its arguments."""
    choose = random.Random(seed)
    tool = choose.choices(list(CHOICES), weights=[8, 8, 3, 1])[0]
    options = choose.sample(CHOICES[tool], choose.choice([1, 1, 2]))
    if "-r pylock.toml" in options:  # uv takes a lock file only by itself
        return [], tool, ["-r", "pylock.toml"]
    if tool == "uv pip sync":
        options = [options[0], "ours.txt"]
    elif tool != "uv sync":
        options.append(choose.choice([".", ".", "-e ."]))
    return choose.choice(DEPENDENCIES), tool, shlex.split(" ".join(options))


@pytest.fixture(scope="module")
def build_tools(tmp_path_factory, offline):
    """hwconfig and its dependencies, so that most of pip's builds can skip the slow isolation."""
    folder = tmp_path_factory.mktemp("tools")
    command = ["pip", "install", "--python", sys.executable, "--compile-bytecode", "--target"]
    run(find_uv_bin(), *command, folder, "hwconfig", env=offline)
    return folder


@pytest.fixture
def install(tmp_path, pip, uv, environment, site, own_wheel, build_tools):
    """Runs a command. Gives each package's frozen presence and version, and the real versions."""

    def call(dependencies, tool, arguments):
        folder = tmp_path / "p"
        links = folder / "links"
        links.mkdir(parents=True)
        for name in ("there", "spare"):
            with zipfile.ZipFile(wheel(links, name)) as archive:
                archive.extractall(site)
        for name, version, requires in [
            ("there", "2.0", ["brought"]),
            ("spare", "2.0", []),
            ("brought", "1.0", []),
            ("other", "1.0", []),
            ("pushy", "1.0", ["there>=2"]),
        ]:
            wheel(links, name, version, requires)
        needs = [each.format(url=(folder / NEWER).as_uri()) for each in dependencies]
        options = f'detect = {NAMES}\n[tool.setuptools]\npackages = ["demo"]'
        project(folder, options, FILES, f"dependencies = {needs}\n{METADATA}")
        digest = hashlib.sha256((folder / NEWER).read_bytes()).hexdigest()
        lock = (folder / "pylock.toml").read_text().replace("DIGEST", digest)
        lock += '[[packages]]\nname = "demo"\ndirectory = { path = "." }'
        write(folder, {"pylock.toml": lock, "ours.txt": "."})

        variables = {"UV_PROJECT_ENVIRONMENT": environment, "UV_PYTHON": environment / "bin/python"}
        words = [f"--find-links={each}" for each in (links, extra("wheels"), own_wheel.parent)]
        for word in arguments:
            if "<<" in word:
                name, text = word.split("<<")
                with (folder / name).open("a") as file:
                    file.write(f"\n{text}\n")
            elif word.startswith(("PIP_", "UV_")):
                variables.update([word.split("=")])
            else:
                words.append(word)
        if tool != "pip install":
            uv(*tool.split()[1:], *words, cwd=folder, env=variables)
        else:
            if "--use-feature=venv-isolation" not in words:
                write(site, {"tools.pth": str(build_tools)})
                words.append("--no-build-isolation")
            pip(environment, "install", *words, cwd=folder, env=variables)

        found = constants_in(site / "demo" if (site / "demo").exists() else folder / "demo")
        frozen = {
            name: (found[f"HAS_{name.upper()}"], found["PACKAGES"].get(name)) for name in NAMES
        }
        return frozen, dict(path.stem.split("-") for path in site.glob("*.dist-info"))

    return call


@pytest.mark.parametrize("seed", range(COUNT))
def test_no_frozen_fact_contradicts_the_environment(install, seed):
    frozen, real = install(*draw(seed))
    wrong = []
    for name, (present, version) in frozen.items():
        if present not in (None, name in real) or version not in (None, real.get(name)):
            wrong.append(name)
    print(json.dumps({"command": draw(seed), "frozen": frozen, "wrong": wrong}))
    assert not wrong, real


@pytest.mark.parametrize(
    "command",
    ["pip install: .", "pip install: --force-reinstall --no-deps .", "uv pip install: -n -e ."],
)
def test_a_plain_install_knows_every_fact(install, command):
    tool, arguments = command.split(":")
    frozen, _ = install(["there"], tool, arguments.split())
    present = dict.fromkeys(["there", "spare"], (True, "1.0"))
    assert frozen == dict.fromkeys(NAMES, (False, None)) | present
