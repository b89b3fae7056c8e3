"""Adds to an app what PyInstaller cannot see: files opened by path, and modules imported by name.

For each package built by hwconfig that the app imports, that is every variant and helper, the
generated files, the installed candidates, and the metadata of detected packages. hwconfig itself
does not go into the app.
"""

from __future__ import annotations

import importlib.metadata
from pathlib import Path, PurePosixPath
from typing import Any

from ..plan.record import Record, parse_record
from ..project import layout
from ..text import read_text


def hook(api: Any) -> None:
    """`api` is PyInstaller's PostGraphAPI."""
    done: set[Path] = set()
    records = []
    # One package's dispatch may bring another such package into the app.
    while found := _record_paths(api.graph) - done:
        done.update(found)
        for path in sorted(found):
            record = parse_record(read_text(path, str(path)), str(path))
            if _is_used(api.graph, record):
                records.append(record)
                _add_package(api, record, root=layout.root_of(path.parent, record.spec.package))
    for name in sorted({name for record in records for name in record.spec.detect}):
        _keep_detectable(api, name)


def _record_paths(graph: Any) -> set[Path]:
    paths: set[Path] = set()
    for node in graph.iter_graph():
        kind = type(node).__name__
        if kind in ("Package", "NamespacePackage"):
            paths.update(Path(folder, layout.RECORD) for folder in node.packagepath)
        elif kind == "SourceModule" and "." not in node.identifier and _is_ours(node.filename):
            # The loader of a top-level extension lies beside the package that holds the record.
            paths.update(Path(node.filename).parent.glob(f"*/{layout.RECORD}"))
    return {path for path in paths if path.is_file()}


def _is_ours(path: str) -> bool:
    with open(path, "rb") as file:
        return layout.MARK.encode() in file.read(300)


def _is_used(graph: Any, record: Record) -> bool:
    return any(_node(graph, name) for name in [record.spec.package, *record.binaries] if name)


def _node(graph: Any, name: str) -> Any:
    """A module that is in the app, else None."""
    node = graph.find_node(name, create_nspkg=False)
    if type(node).__name__ in ("Package", "NamespacePackage", "SourceModule", "Extension"):
        return node
    return None


def _add_package(api: Any, record: Record, root: Path) -> None:
    generated = [layout.in_package(record.spec.package, name) for name in layout.GENERATED]
    modules = []
    for relative in sorted({*generated, *record.files, *record.verified}):
        path = PurePosixPath(relative)
        if not (root / path).is_file():
            continue
        # Sources go in as files too, since the fit check looks for the loaders on disk.
        # PyInstaller tells binaries from data by their contents, and collects what they link to.
        api.add_datas([(str(root / path), str(path.parent))])
        if path.suffix == ".py":
            modules.append(".".join(path.with_suffix("").parts).removesuffix(".__init__"))
    for candidates in record.spec.dispatch.values():
        modules += [candidate.module for candidate in candidates]
    for name in modules:
        try:
            api.graph.import_hook(name, api.node)
        except ImportError:  # a candidate need not be installed
            continue


def _keep_detectable(api: Any, name: str) -> None:
    """Packages are detected by their files and metadata, which PyInstaller would leave out."""
    from PyInstaller.utils import hooks  # type: ignore[import-untyped,unused-ignore]

    if _node(api.graph, name) is None:
        return
    api.set_module_collection_mode(name, "pyz+py")
    for distribution in importlib.metadata.packages_distributions().get(name.split(".")[0], ()):
        api.add_datas(hooks.copy_metadata(distribution))
