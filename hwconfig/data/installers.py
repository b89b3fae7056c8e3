"""The options of pip and uv that hwconfig understands. Any other makes packages unknown.

One name stands for an option, its variable and its entry in a configuration file: `no-index` is
also PIP_NO_INDEX. A name that ends in "=" takes a value on the command line.
"""

#: They do not affect which packages are installed, as long as every requirement is already met.
HARMLESS = """
    verbose quiet color= no-color progress-bar= no-progress log= log-file= report= debug no-input
    disable-pip-version-check no-python-version-warning no-warn-script-location no-warn-conflicts
    root-user-action= break-system-packages require-virtualenv require-venv strict exists-action=

    index= index-url= default-index= extra-index-url= index-strategy= no-index find-links= offline
    pre prerelease= exclude-newer= uploaded-prior-to= prefer-binary no-binary= only-binary=
    require-hashes hash= keyring-provider= proxy= retries= resume-retries= timeout= default-timeout=
    cert= client-cert= trusted-host= allow-insecure-host= insecure-host= native-tls system-certs
    http-timeout= http-retries= concurrent-builds= concurrent-downloads= concurrent-installs=

    config-settings= config-setting= config-settings-package= build-constraint= build-constraints=
    no-build-isolation no-build-isolation-package= check-build-dependencies use-pep517 use-feature=
    extra-build-dependencies= extra-build-variables= no-clean src= build-tracker= req-tracker=
    cache-dir= no-cache-dir no-cache cache-keys= refresh refresh-package= link-mode=
    compile no-compile compile-bytecode no-editable ignore-requires-python no-sources

    python= system system-python user prefix= root= directory= project= project-environment=
    config-file= no-config managed-python no-managed-python python-preference= python-downloads=
    no-python-downloads python-install-dir= tool-dir= tool-bin-dir= run-recursion-depth=
    required-version= package= managed= workspace= environments= conflicts= dev-dependencies=
    build-constraint-dependencies= default-groups= locked frozen no-sync no-dev
"""

#: `install_command.py` works out what each of these does.
INTERPRETED = """
    requirement= editable= constraint= target= no-deps exact
    upgrade upgrade-strategy= upgrade-package= reinstall reinstall-package= ignore-installed
"""

#: For `uv sync`, `uv run` and `uv add`, they only choose among the packages of uv.lock.
WITHIN_LOCK = """
    extra= all-extras no-extra= group= all-groups no-group= only-group= no-default-groups dev
    optional= all-packages inexact active
"""

OTHER_SPELLINGS = {
    "b": "build-constraints",
    "c": "constraint",
    "C": "config-settings",
    "e": "editable",
    "f": "find-links",
    "i": "index-url",
    "I": "ignore-installed",
    "n": "no-cache",
    "p": "python",
    "P": "upgrade-package",
    "q": "quiet",
    "r": "requirement",
    "t": "target",
    "U": "upgrade",
    "v": "verbose",
    "constraints": "constraint",
    "force-reinstall": "reinstall",
    "no-dependencies": "no-deps",
    "requirements": "requirement",
}

#: conda-build and rattler-build, cibuildwheel, rpmbuild and dpkg-buildpackage each set one.
PACKAGING_VARIABLES = ("CONDA_BUILD", "CIBUILDWHEEL", "RPM_BUILD_ROOT", "DEB_BUILD_ARCH")

#: What pip, uv and setuptools take for true, in lower case.
TRUE_WORDS = ("1", "on", "t", "true", "y", "yes")
