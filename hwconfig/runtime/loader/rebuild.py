"""Installing a package again from where it came. `origin` is its direct_url.json (PEP 610)."""

from __future__ import annotations

from typing import Any

PIP_REINSTALL = ("install", "--force-reinstall", "--no-deps", "--no-cache-dir")
_REBUILD_COMMANDS: dict[str, str] = {}


def rebuild_command(project: str) -> str:
    """The command that rebuilds an installed project. It is pip's: hwconfig may not be here.

    Loaders call this in _hwruntime, which `freeze` writes again without them, so its name stays.
    """
    if project == "hwconfig":
        return "hwconfig freeze --reset"
    if project not in _REBUILD_COMMANDS:
        import json
        import shlex
        from importlib import metadata

        try:
            installed = metadata.distribution(project)
            origin = json.loads(installed.read_text("direct_url.json") or "{}")
            source = source_arguments(project, installed.version, origin)
        except (ImportError, OSError, ValueError):
            source = source_arguments(project, None, {})
        _REBUILD_COMMANDS[project] = shlex.join(["pip", *PIP_REINSTALL, *source])
    return _REBUILD_COMMANDS[project]


def source_arguments(name: str, version: str | None, origin: dict[str, Any]) -> list[str]:
    """What to tell pip, so that it builds the very version or commit that is installed.

    Only what came from an index is asked for by name, since the name may be a stranger's.
    """
    from urllib.parse import urlparse
    from urllib.request import url2pathname

    url = requirement_url(origin, pinned=True)
    if url is None:
        return ["--no-binary", name, f"{name}=={version}" if version else name]
    if urlparse(url).path.endswith(".whl"):  # a wheel does not say where its source is
        return [f"path/to/source/of/{name}"]
    if "dir_info" not in origin:
        return [f"{name} @ {url}"]
    folder = url2pathname(urlparse(url).path)
    if origin.get("subdirectory"):
        folder += f"/{origin['subdirectory']}"
    if origin["dir_info"].get("editable"):
        return ["-e", folder]
    return [folder]


def requirement_url(origin: dict[str, Any], pinned: bool = False) -> str | None:
    """With `pinned`, a repository's URL names the installed commit, and not its branch."""
    if not origin.get("url"):
        return None
    url, vcs = str(origin["url"]), origin.get("vcs_info")
    if vcs:
        url = f"{vcs.get('vcs')}+{url}"
        revision = (pinned and vcs.get("commit_id")) or vcs.get("requested_revision")
        if revision:
            url += f"@{revision}"
    if origin.get("subdirectory"):
        url += f"#subdirectory={origin['subdirectory']}"
    return url.replace(" ", "%20")  # pip records a git URL with its spaces bare
