"""The arch of a GPU product, from its name.

A name is brands, then a model, then details. It is matched in lower case, with one space wherever
it had a space, dash, underscore or bracket. A space in a pattern may be left out of the name.
"""

from __future__ import annotations

#: Words before the model that say nothing about it. `8x` is a cloud's count of cards.
BRANDS = r"gpu|[0-9]{1,2} x|nvidia|geforce|tesla|grid|hgx|dgx|amd|instinct|radeon|ai|pro"

#: Those of the brands that only one vendor uses. An AMD A10 is not NVIDIA's A10.
BRAND_VENDORS = {
    "nvidia": "nvidia",
    "geforce": "nvidia",
    "tesla": "nvidia",
    "amd": "amd",
    "instinct": "amd",
    "radeon": "amd",
}

#: A generation's name beside one of its own products only describes it, as in `Blackwell B200`.
GENERATIONS = {
    "pascal": "sm_60 sm_61 sm_62",
    "volta": "sm_70 sm_72",
    "turing": "sm_75",
    "ampere": "sm_80 sm_86 sm_87",
    "ada(?: lovelace)?": "sm_89",
    "(?:grace )?hopper": "sm_90",
    "(?:grace )?blackwell": "sm_100 sm_103 sm_110 sm_120 sm_121",
    "blackwell ultra": "sm_103",
}

#: Words after the model that do not tell one part from another.
FILLER = r"gpu|tensor core|graphics|shared|vws|oam|nvgpu|x [0-9]{1,2}"

#: Words after the model that may tell one part from another, but never one arch from another.
DETAILS = (
    r"[0-9]{1,3} g(?:i?b)?|hbm[234]?e?|gddr[67]x?|sxm[2-7]?|pcie?|nvl(?:ink|[0-9]{1,3})?|mega|ac"
    r"|active|ti|super|d|v2|3e|xtx?|gre|lp|vf|hf|dual slot|laptop|mobile|notebook|embedded"
    r"|with|max q|design|sff|generation|workstation|server|edition|superchip|developer kit"
    r"|dgxs|fhhl|pg5[0-9]{2} [0-9]{3}|lhr|lite hash rate|dc|lc|oem|ws|mxgpu"
    # Slices: of MIG, and of a virtual GPU. 90a and 100a are archs.
    r"|mig [0-9]g\.[0-9]{1,3}gb|[0-9]{1,3}[bcq]|(?!90)[0-9]{1,2}a"
)

#: Each arch, with its models.
FAMILIES = {
    "sm_37": r"k80",
    "sm_50": r"m10",
    "sm_52": r"m40|m60|gtx 9[5-8]0",
    "sm_53": r"jetson (?:nano|tx1)",
    "sm_60": r"p100|quadro gp100",
    "sm_61": r"p4|p6|p40|gtx 10[5-8]0|titan xp|(?:quadro )?p[1-6][02]00|quadro p[4-6][02]0",
    "sm_62": r"jetson tx2",
    "sm_70": r"v100(?:s|d?x)?|titan v|quadro gv100",
    "sm_72": r"(?:jetson )?(?:agx )?xavier(?: nx)?",
    "sm_75": (
        r"t4g?|(?:quadro )?t(?:400e?|500|550|600|1000|1200|2000)|gtx 16[356]0|rtx 20[678]0"
        r"|titan rtx|quadro rtx [3-68]000|rtx 8000|rtx [68]000p|mx [45]50|cmp [345]0hx"
    ),
    "sm_80": r"a30x?|a100[dx]?|(?:rtx )?a800|ax800|pg506 232|pg509 210",
    "sm_86": (
        r"a2|a10[gm]?|a16|a40|rtx a[45]00|(?:rtx )?a[1-6][05]00|rtx a4000h|rtx 2050"
        r"|(?:rtx )?30[5-9]0|mx 570(?: a)?|cmp [79]0hx"
    ),
    "sm_87": r"(?:jetson )?(?:agx |igx )?orin(?: nx| nano)?",
    "sm_89": (
        r"l2|l4|l20|l40[sg]?|(?:rtx )?40[5-9]0|rtx 3050 a"
        r"|(?:rtx a?)?(?:500|[1-6][05]00|5880)e?(?: sff)? ada(?: lovelace)?"
    ),
    "sm_90": r"h20|h100(?:l|xm)?|h200|h800|gh200",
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
    "gfx1010": r"rx 5[67]00m?|w5700x?",
    "gfx1011": r"v520",
    "gfx1012": r"rx 5[35]00m?|w5[35]00m?",
    "gfx1030": r"(?:rx )?6(?:800|900|950)|w6800x?|w6900x|v620",
    "gfx1031": r"(?:rx )?6(?:700|750|700m|800m|850m)",
    "gfx1032": r"(?:rx )?6(?:600[ms]?|650m?|700s|800s)|w6600m?",
    "gfx1034": r"rx 6[345]00m?|w6[345]00m?",
    "gfx1035": r"6[68]0m",
    "gfx1100": r"(?:rx )?7900m?|w7[89]00",
    "gfx1101": r"(?:rx )?7(?:700|800m?)|w7700|v710",
    "gfx1102": r"(?:rx )?7(?:[345]00|600[ms]?|650|700s)|w7[456]00",
    "gfx1103": r"7[468]0m",
    "gfx1150": r"8[89]0m|strix point",
    "gfx1151": r"80[456][05]s|strix halo|ryzen ai max\+?(?: pro)?(?: [34][89][0-9])?",
    "gfx1152": r"860m",
    "gfx1200": r"(?:rx )?90[56]0",
    "gfx1201": r"(?:rx )?9070|r9700s?|r9600",
    "gfx1250": r"mi45[05]x?",
}
