"""Text stays text in every language that we generate."""

import json
import re
import sys

from support import H200_PROFILE, need, run, write

NASTY = "a\"b'c\nd $(touch ran) `touch ran` ${X} @Y@ ;\\ */ ??/ {{ 7*7 }} \u00e9\x1b[0m"


def test_a_name_or_a_version_stays_text_in_every_language(tmp_path, cli):
    need("gcc", "cmake")
    profile = json.loads(H200_PROFILE.read_text())
    profile["gpu"]["devices"][0]["name"] = profile["cpu"]["name"] = NASTY
    profile["packages"] = {"by_name": {"torch": {"present": True, "version": NASTY}}}
    write(tmp_path, {"p.json": json.dumps(profile)})
    cli("render", "--out", ".", "--target", "p.json")
    printed = 'import _hwconfig as c, _hwruntime; print(c.GPUS[0]["name"], end="")'
    assert run(sys.executable, "-X", "utf8", "-c", printed).stdout == NASTY
    source = '#include <stdio.h>\n#include "hwconfig.h"\nint main() { fputs(HWCONFIG_TORCH_VERSION, stdout); }'
    run("gcc", "-std=c99", "-I.", "-xc", "-", stdin=source)
    assert run("./a.out").stdout == NASTY
    assert run("sh", "-c", '. ./hwconfig.env; printf %s "$HWCONFIG_CPU_NAME"').stdout == NASTY
    write(
        tmp_path,
        {
            "s.cmake": 'include(./hwconfig.cmake)\nlist(GET HWCONFIG_CPU_NAME 0 name)\nfile(WRITE out "${name}")'
        },
    )
    run("cmake", "-P", "s.cmake")
    assert (tmp_path / "out").read_text() == NASTY
    assert not (tmp_path / "ran").exists()
    assert not re.search("\x1b", cli("show", ".").out)
