"""The arch of a GPU product, from its name.

A name is brands, then a model, then details. It is matched in lower case, with one space wherever
it had a space, dash, underscore or bracket. A space in a pattern may be left out of the name.
"""

from __future__ import annotations

#: Words before the model that say nothing about it. `8x` is a cloud's count of cards.
BRANDS = r"gpu|[0-9]{1,2} x|nvidia|geforce|tesla|grid|hgx|dgx|amd|instinct|radeon|ai|pro"

#: Words after the model that do not tell one part from another.
FILLER = r"gpu|tensor core|graphics|shared|vws|oam|nvgpu|x [0-9]{1,2}"

#: Words after the model that may tell one part from another, but never one arch from another.
DETAILS = (
    r"[0-9]{1,3} g(?:i?b)?|hbm[234]?e?|gddr[67]x?|sxm[2-7]?|pcie?|nvl(?:ink|[0-9]{1,3})?|mega|ac"
    r"|active|ti|super|d|v2|3e|xtx?|gre|lp|vf|hf|dual slot|laptop|mobile|notebook|embedded"
    r"|with|max q|design|sff|generation|workstation|server|edition|superchip|developer kit"
    r"|dgxs|fhhl|pg5[0-9]{2} [0-9]{3}|lhr|lite hash rate|dc"
    r"|mig [0-9]g\.[0-9]{1,3}gb|[0-9]{1,3}[abcq]"  # slices: of MIG, and of a virtual GPU
)

#: Each arch, with its models.
FAMILIES = {
    "sm_37": r"k80",
    "sm_52": r"m40|m60|gtx 9[5-8]0",
    "sm_53": r"jetson (?:nano|tx1)",
    "sm_60": r"p100|quadro gp100",
    "sm_61": r"p4|p40|gtx 10[5-8]0|titan xp|(?:quadro )?p[1-6][02]00",
    "sm_62": r"jetson tx2",
    "sm_70": r"v100s?|titan v|quadro gv100",
    "sm_72": r"(?:jetson )?(?:agx )?xavier(?: nx)?",
    "sm_75": (
        r"t4g?|(?:quadro )?t(?:400|500|550|600|1000|1200|2000)|gtx 16[356]0|rtx 20[678]0"
        r"|titan rtx|quadro rtx [3-68]000|rtx 8000"
    ),
    "sm_80": r"a30x?|a100[dx]?|(?:rtx )?a800",
    "sm_86": (r"a2|a10[gm]?|a16|a40|rtx a[45]00|(?:rtx )?a[1-6][05]00|rtx 2050|(?:rtx )?30[5-9]0"),
    "sm_87": r"(?:jetson )?(?:agx |igx )?orin(?: nx| nano)?",
    "sm_89": r"l2|l4|l20|l40[sg]?|(?:rtx )?40[5-9]0|(?:rtx a?)?[1-6]?[058][08]0e?(?: sff)? ada",
    "sm_90": r"h20|h100l?|h200|h800|gh200",
    "sm_100": r"b100|g?b200",
    "sm_103": r"g?b300|blackwell ultra",
    "sm_107": r"(?:vera )?rubin|v?r200",
    "sm_110": r"(?:jetson |drive )?(?:agx |igx )?thor(?: t[45]000)?|jetson t[45]000",
    "sm_120": (
        r"(?:rtx )?50[5-9]0|rtx 6000d|(?:rtx pro [1-6]?[05]00d?|rtx 6000 pro)(?: blackwell)?"
        r"|rtx 6000 blackwell"
    ),
    "sm_121": r"gb10|spark(?: gb10)?",
    "gfx900": r"mi25|rx vega (?:56|64)",
    "gfx906": r"mi50|mi60|vii",
    "gfx908": r"mi100",
    "gfx90a": r"mi210|mi250x?|mi250x mi250",
    "gfx942": r"mi300[ax]?|mi308x?|mi325x?",
    "gfx950": r"mi350[px]?|mi355x?",
    "gfx1010": r"rx 5[67]00|w5700",
    "gfx1011": r"v520",
    "gfx1012": r"rx 5[35]00|w5500",
    "gfx1030": r"(?:rx )?6(?:800|900|950)|w6800|v620",
    "gfx1031": r"(?:rx )?6(?:700|750|700m|800m|850m)",
    "gfx1032": r"(?:rx )?6(?:600[ms]?|650m?|700s|800s)|w6600",
    "gfx1034": r"rx 6[45]00|w6400",
    "gfx1035": r"6[68]0m",
    "gfx1100": r"(?:rx )?7900m?|w7[89]00",
    "gfx1101": r"(?:rx )?7(?:700|800m?)|w7700|v710",
    "gfx1102": r"(?:rx )?7(?:400|600[ms]?|650|700s)|w7[456]00",
    "gfx1103": r"7[468]0m",
    "gfx1150": r"8[89]0m|strix point",
    "gfx1151": r"80[456][05]s|strix halo|ryzen ai max\+?(?: pro)?(?: [34][89][0-9])?",
    "gfx1152": r"860m",
    "gfx1200": r"(?:rx )?90[56]0",
    "gfx1201": r"(?:rx )?9070|r9700s?|r9600",
    "gfx1250": r"mi45[05]x?",
}
