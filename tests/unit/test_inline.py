"""The generated modules are whole, though they are put together from runtime/."""

import ast
import sys
from collections import Counter

import pytest
from support import ROOT, need, project, run

import hwconfig
from hwconfig import render
from hwconfig.render.carried import carried_files
from hwconfig.render.inline import inline

RUNTIME = sorted((ROOT / "hwconfig/runtime").rglob("*.py"))


def test_a_definition_comes_with_what_it_uses_and_nothing_else():
    namespace = {}
    exec(inline("versions", ["torch_fits"], enclosed=True), namespace)
    assert namespace["torch_fits"]("2.10", "2.11", ">=2.10", True)
    assert "same_version" not in namespace
    assert namespace["torch_fits"].__annotations__ == {}


def test_top_level_names_are_unique_so_that_any_can_share_a_file():
    names = Counter()
    for path in RUNTIME:
        for statement in ast.parse(path.read_text()).body:
            if isinstance(statement, (ast.FunctionDef, ast.ClassDef)):
                names[statement.name] += 1
            elif isinstance(statement, (ast.Assign, ast.AnnAssign)):
                stored = (node for node in ast.walk(statement) if isinstance(node, ast.Name))
                names.update(node.id for node in stored if isinstance(node.ctx, ast.Store))
    assert [name for name, count in names.items() if count > 1] == ["TYPE_CHECKING"]


@pytest.mark.parametrize("adaptive", ["", "adaptive = true"])
def test_generated_modules_define_all_that_they_use(tmp_path, adaptive):
    need("gcc")
    options = f'{adaptive}\ndispatch.op = [{{ use = "math:sqrt" }}]\ntriton.math = true'
    folder = project(tmp_path / "p", options, extensions={"_v": ["_v.c"]})
    plan = hwconfig.configure(folder, gpu="8.0 9.0", packages="triton")._plan
    binaries = {"demo._v": {"baseline": "_v.baseline.so"}}
    texts = render.package_files(plan, binaries, files=("demo/_v.baseline.so",))
    texts["_v.py"] = render.loader(plan, "demo._v", binaries["demo._v"], "")
    for name, text in texts.items():
        if name.endswith(".py") and "/" not in name:
            ast.parse(text, feature_version=(3, 8))
            # Annotations name types that are not copied.
            tree = ast.parse(text)
            for node in ast.walk(tree):
                for part in ("annotation", "returns"):
                    if getattr(node, part, None):
                        setattr(node, part, ast.Constant(None))
            (tmp_path / name).write_text(ast.unparse(tree))
    run(
        sys.executable,
        "-m",
        "ruff",
        "check",
        "--isolated",
        "--select",
        "F821",
        *tmp_path.glob("*.py"),
    )


def test_carried_code_needs_only_the_standard_library_of_python_3_10():
    carried = carried_files(with_audit=True, with_questions=True)
    assert "plan/evaluate.py" in carried
    imported = set()
    for text in carried.values():
        for node in ast.walk(ast.parse(text, feature_version=(3, 10))):
            if isinstance(node, ast.Import):
                imported.update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                imported.add(node.module)
    modules = {name.partition(".")[0] for name in imported}
    assert modules <= {*sys.stdlib_module_names, "compression"} - {"concurrent"}
