"""Installing a package again from where it came. `origin` is its direct_url.json (PEP 610).

This is also copied into `_hwdispatch.py`, where an op may shadow any builtin, so it calls none.
"""

from __future__ import annotations

from typing import Any


def requirement_url(origin: "dict[str, Any]") -> "str | None":
    url, vcs = origin.get("url"), origin.get("vcs_info")
    if url and vcs:
        revision = vcs.get("requested_revision")
        url = f"{vcs.get('vcs')}+{url}" + (f"@{revision}" if revision else "")
    if url and origin.get("subdirectory"):
        url += f"#subdirectory={origin['subdirectory']}"
    return url and url.replace(" ", "%20")  # pip records a git URL with its spaces bare


def source_arguments(name: "str", origin: "dict[str, Any]") -> "list[str]":
    """Only what came from an index is asked for by name, since the name may be a stranger's."""
    from urllib.parse import urlparse
    from urllib.request import url2pathname

    url = requirement_url(origin)
    if url is None:
        return ["--no-binary", name, name]
    if urlparse(url).path.endswith(".whl"):  # a wheel does not say where its source is
        return [f"path/to/source/of/{name}"]
    if "dir_info" in origin:
        folder = url2pathname(urlparse(url).path)
        folder += f"/{origin['subdirectory']}" if origin.get("subdirectory") else ""
        return ["-e", folder] if origin["dir_info"].get("editable") else [folder]
    return [f"{name} @ {url}"]
