"""Every name for a constant or an op either works in the generated modules or is refused."""

import builtins
import json
import keyword

import pytest
from support import evaluate, project

import hwconfig
from hwconfig.data.constants import CONSTANTS

OP = 'dispatch.op = [{ use = "math:sin" }]\n'
IMPORTS = """
    import math, warnings
    warnings.simplefilter("error")
    from demo import _hwconfig as c, _hwdispatch as d, _hwruntime as r
"""


def rendered(tmp_path, options, adaptive):
    folder = project(tmp_path / "p", f"adaptive = {json.dumps(adaptive)}\n{OP}{options}")
    settings = {"target": "portable"} if adaptive else {"gpu": "9.0"}
    hwconfig.configure(folder, **settings).write(folder / "demo")
    return folder


@pytest.mark.parametrize("adaptive", [False, True])
@pytest.mark.parametrize(("definition", "value"), [('"cpu.baseline"', True), ("[{value = 7}]", 7)])
def test_a_constant_may_have_any_other_upper_case_name(tmp_path, cli, adaptive, definition, value):
    names = [*(CONSTANTS.keys() - {"WHY"}), "HAS_TORCH", "TYPE_CHECKING", "AND", "OR", "NOT", "ANY"]
    options = "".join(f"constants.{name} = {definition}\n" for name in sorted(names))
    folder = rendered(tmp_path, options, adaptive)
    found = f"{{n: [getattr(c, n), getattr(r.constants_for('cpu'), n)] for n in {names}}}"
    assert evaluate(folder, found, IMPORTS) == {name: [value, value] for name in names}
    for command in (["show"], ["explain", "AND"], ["explain", "op"], ["freeze"]):
        cli(*command, folder / "demo")
    cli("check", folder / "demo", "--gpu", "none" if adaptive else "9.0")


@pytest.mark.parametrize("adaptive", [False, True])
def test_an_op_may_have_any_other_public_name(tmp_path, adaptive):
    names = [name for name in vars(builtins) if name[0] != "_" and not keyword.iskeyword(name)]
    names += ["os", "sys", "annotations", "namespace", "Dispatcher", "adapted", "match", "self"]
    options = "".join(f'dispatch.{name} = [{{ use = "math:cos" }}]\n' for name in names)
    folder = rendered(tmp_path, options, adaptive)
    found = (
        f"[[n for n in {names} if getattr(d, n) is not math.cos], d.op is math.sin, 'op' in dir(d)]"
    )
    assert evaluate(folder, found, IMPORTS) == [[], True, True]


@pytest.mark.parametrize(
    ("key", "words"),
    [
        ("constants.WHY", "_hwconfig needs that name for the reasons behind the other constants."),
        ("constants._ADAPTED", "'_ADAPTED' is not an upper-case name"),
        ("constants.frozenset", "'frozenset' is not an upper-case name"),
        ("constants.__file__", "'__file__' is not an upper-case name"),
        ("dispatch.for_arch", "for_arch is a function of _hwdispatch."),
        ("dispatch.for_device", "for_device is a function of _hwdispatch."),
        ("dispatch.__getattr__", "'__getattr__' is not a name for a public function"),
        ("dispatch._DATA", "'_DATA' is not a name for a public function"),
        ("dispatch.None", "'None' is not a name for a public function"),
    ],
)
def test_a_name_that_a_generated_module_needs_is_refused(tmp_path, error, key, words):
    definition = '"gpu.cuda"' if key.startswith("constants") else '[{ use = "math:sin" }]'
    assert words in error(project(tmp_path / "p", f"{key} = {definition}"), gpu="none")


def test_a_stored_record_with_such_names_still_opens(tmp_path, cli):
    options = 'constants.RENAMED = "gpu.cuda"\ndispatch.renamed = [{ use = "math:cos" }]'
    folder = rendered(tmp_path, options, adaptive=False)
    record = folder / "demo/_hwconfig.json"
    record.write_text(record.read_text().replace("RENAMED", "WHY").replace("renamed", "for_device"))
    cli("freeze", folder / "demo", "--gpu", "8.0")
    cli("check", folder / "demo", "--gpu", "8.0")
    assert evaluate(folder, "[c.WHY, d.for_device is math.cos]", IMPORTS) == [True, True]
