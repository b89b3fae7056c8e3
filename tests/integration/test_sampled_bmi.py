"""BMI in a file that is too large to decode whole."""

import pytest
from binaries import library
from support import need, need_x86

from hwconfig.binaries.cpu_use import read_cpu_use
from hwconfig.binaries.elf import open_elf

SHIFTS = 'long f{0}(long a, int b) {{ __asm__(".fill 700, 1, 0x90"); return (a << b) + {0}; }}\n'
VARIANT = '__attribute__((target("bmi2"))) long variant(long a, int b) { return a >> b; }\n'


@pytest.mark.parametrize(("flags", "unchecked"), [([], set()), (["-mbmi2"], {"bmi2"})])
def test_bmi_counts_where_a_flag_has_spread_it(tmp_path, flags, unchecked):
    need_x86()
    need("gcc")
    source = "".join(map(SHIFTS.format, range(400))) + VARIANT
    with open_elf(library(tmp_path / "a.so", source, *flags), "it") as elf:
        use = read_cpu_use(elf)
    assert (use.complete, set(use.unchecked)) == (False, unchecked)
