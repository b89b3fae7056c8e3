"""GPUs and CPUs by the names that people write, and arch lists written for other tools."""

import csv
import re
import subprocess

import pytest
from support import H200, need, need_x86, project, run, shared, write

from hwconfig import HwconfigError
from hwconfig.data.cpu import cpu_arch
from hwconfig.data.cpu_models import ARM_CRYPTO, MORE_MODELS, OPTIONAL_CRYPTO, OTHER_NAMES
from hwconfig.data.product_families import FAMILIES
from hwconfig.probe.build_environment import BuildEnvironment
from hwconfig.settings.cpu_names import cpu_names, find_name, named_cpu
from hwconfig.settings.gpu_setting import parse_gpu
from hwconfig.settings.overrides import read_overrides
from hwconfig.settings.products import find_product, products
from hwconfig.settings.resolve import resolve
from hwconfig.settings.saved_cpuinfo import parse_saved_cpuinfo
from hwconfig.settings.variables import Setting

T4 = "Tesla T4|7|5|40|65536|4194304"
X86 = cpu_arch("x86_64")

PRODUCTS = {
    "sm_60": "Tesla P100-PCIE-16GB | nvidia-tesla-p100",
    "sm_61": "NVIDIA GeForce GTX 1080 Ti | Tesla P40 | Quadro P4000",
    "sm_70": "Tesla V100-SXM2-32GB | Tesla V100S-PCIE-32GB | NVIDIA TITAN V",
    "sm_75": """Tesla-T4 | nvidia-tesla-t4-vws | Tesla-T4-SHARED | NVIDIA_TESLA_T4 | NVIDIA T4G
        | Quadro RTX 6000 | NVIDIA GeForce RTX 2080 SUPER | GTX 1660 Ti with Max-Q Design""",
    "sm_80": """A100-PCIE-40GB | NVIDIA A100 80GB PCIe | nvidia-a100-80gb | NVIDIA A30 | a800
        | NVIDIA-A100-SXM4-40GB-MIG-1g.5gb | GRID A100D-80C | 8x A100 (40 GB SXM4)""",
    "sm_86": """a10 | NVIDIA A10-24Q | NVIDIA A10G | A16 | a2 | NVIDIA A40 | NVIDIA RTX A6000
        | RTX A400 | a4000 | RTX A1000 | NVIDIA GeForce RTX 3050 Ti Laptop GPU | RTX 2050""",
    "sm_87": "Orin (nvgpu) | NVIDIA Jetson Orin Nano Super",
    "sm_89": """nvidia-l4 | NVIDIA L40 | L40S | NVIDIA L20 | RTX 4080 | rtx4070ti | 4090
        | NVIDIA GeForce RTX 4090 D | NVIDIA RTX 6000 Ada Generation | RTX 5880 Ada
        | NVIDIA RTX 4000 SFF Ada Generation | RTX 500 Ada Generation Laptop GPU""",
    "sm_90": """NVIDIA H100 80GB HBM3 | NVIDIA-H100-80GB-HBM3 | nvidia-h100-mega-80gb | h20
        | NVIDIA H20-3e | H800 | NVIDIA H200 NVL | nvidia-h200-141gb | gpu_8x_h100_sxm5
        | NVIDIA GH200 144G HBM3e | H100 x8 | NVIDIA H100 Tensor Core GPU""",
    "sm_100": "NVIDIA B200 | nvidia-gb200 | GB200 NVL72",
    "sm_103": "NVIDIA B300 SXM6 AC | NVIDIA GB300",
    "sm_110": "NVIDIA Thor | Jetson T5000",
    "sm_120": """NVIDIA GeForce RTX 5070 Ti | RTX 5090 D v2 | nvidia-rtx-pro-6000
        | NVIDIA RTX PRO 6000 Blackwell Max-Q Workstation Edition
        | NVIDIA RTX PRO 4000 Blackwell SFF Edition""",
    "sm_121": "NVIDIA GB10 | DGX Spark",
    "gfx90a": "AMD Instinct MI250X/MI250 | mi210",
    "gfx942": "MI325X | AMD_Instinct_MI300X_OAM | AMD Instinct MI300X VF | AMD Instinct\u2122 MI300A",
    "gfx950": "AMD Instinct MI355X",
    "gfx1030": "AMD Radeon RX 6800 XT | Radeon PRO V620",
    "gfx1031": "Radeon RX 6800M",
    "gfx1100": "Radeon RX 7900 GRE | AMD Radeon PRO W7900 Dual Slot | 7900xtx",
    "gfx1101": "AMD Radeon RX 7700 XT | AMD Radeon Pro V710",
    "gfx1102": "AMD Radeon RX 7700S",
    "gfx1103": "AMD Radeon(TM) 780M Graphics",
    "gfx1151": "Radeon 8060S Graphics | Strix Halo | AMD Ryzen AI Max+ 395",
    "gfx1200": "AMD Radeon RX 9060 XT",
    "gfx1201": "AMD Radeon RX 9070 XT | AMD Radeon AI PRO R9700",
}


def gpu(text):
    return parse_gpu(Setting("gpu", text, "HWCONFIG_GPU"))


def refusal(text):
    with pytest.raises(HwconfigError) as caught:
        gpu(text)
    return str(caught.value)


@pytest.mark.parametrize("arch", PRODUCTS)
def test_a_product_as_drivers_labels_and_clouds_spell_it(arch):
    for name in PRODUCTS[arch].split("|"):
        found = gpu(name)
        assert ([device.arch for device in found.devices], found.code) == ([arch], ()), name


def test_the_two_tables_of_products_agree():
    for name, device in products().items():
        assert find_product(f"gpu {name} 16GB").arch == device.arch, name


def test_no_model_is_in_two_families():
    patterns = [re.compile(pattern.replace(" ", "")) for pattern in FAMILIES.values()]
    for start in ("", "a", "b", "h", "l", "p", "t", "v", "w", "mi", "rx", "rtx", "rtxa", "gtx"):
        for number in (*range(100), *range(100, 10_000, 10)):
            for name in (f"{start}{number}", f"{start}{number}m", f"{start}{number}s"):
                assert sum(bool(pattern.fullmatch(name)) for pattern in patterns) <= 1, name


@pytest.mark.parametrize(
    ("name", "sm_count", "gibibytes"),
    [
        ("NVIDIA H100 80GB HBM3", 132, 79),
        ("NVIDIA-H100-PCIe", 114, None),
        ("NVIDIA A100-SXM4-80GB", 108, 79),
        ("a100", 108, None),
        ("NVIDIA Thor", None, None),
        ("Jetson AGX Orin", None, None),
        ("Jetson AGX Orin 32GB", 14, None),
        ("AMD Radeon RX 7900 XTX", 48, 24),
        ("NVIDIA GeForce RTX 4090 Laptop GPU", None, None),
        ("NVIDIA-A100-SXM4-80GB-MIG-1g.10gb", None, None),
    ],
)
def test_only_the_very_part_has_its_sizes(name, sm_count, gibibytes):
    (device,) = gpu(name).devices
    assert (device.sm_count, device.memory and device.memory >> 30) == (sm_count, gibibytes)


@pytest.mark.parametrize(
    ("text", "archs"),
    [
        ("Tesla T4 NVIDIA L4 RTX 5090", "sm_75 sm_89 sm_120"),
        ("h100 ada", "sm_89 sm_90"),
        ("a100 90", "sm_80 sm_90"),
        ("h100,80", "sm_80 sm_90"),
        ("AMD gfx942", "gfx942"),
        ("NVIDIA 120", "sm_120"),
        ("a100 90a", "sm_80 sm_90"),
        ("Tesla T4 120a", "sm_75 sm_120"),
        ("RTX 3080 Ada", "sm_86 sm_89"),
        ("a100,ampere", "sm_80 sm_86"),
    ],
)
def test_products_in_a_list(text, archs):
    assert gpu(text).archs == tuple(archs.split())


@pytest.mark.parametrize(
    ("text", "arch"),
    [
        ("NVIDIA RTX PRO 5000 72GB Blackwell", "sm_120"),
        ("NVIDIA Blackwell B200", "sm_100"),
        ("A100 Ampere", "sm_80"),
        ("RTX 4090 Ada Lovelace", "sm_89"),
        ("GH200 Grace Hopper Superchip", "sm_90"),
        ("GPU 0: NVIDIA A100-SXM4-40GB (UUID: GPU-5d5ba0d6-d33d-2b2c-524d-9e3d8d2b8a77)", "sm_80"),
        ("gpu:a100:4", "sm_80"),
        ("H100:8", "sm_90"),
        ("NVIDIA A40-48A", "sm_86"),
        ("NVIDIA GeForce RTX 3050 A Laptop GPU", "sm_89"),
        ("NVIDIA GeForce RTX 3050 OEM", "sm_86"),
        ("AMD Radeon Pro V620 MxGPU", "gfx1030"),
    ],
)
def test_the_words_around_a_model_add_no_arch(text, arch):
    found = gpu(text)
    assert (found.archs, found.code) == ((arch,), ())


@pytest.mark.parametrize("text", ["GeForce 940A", "GeForce 920", "GeForce 860M", "AMD A10"])
def test_an_old_model_is_taken_for_no_arch_and_no_rival(text):
    assert f"'{text}' is not a GPU arch or product" in refusal(text)


def test_a_chiplet_gpu_has_the_l2_that_its_driver_gives():
    assert gpu("mi300x").devices[0].l2_cache_bytes == 4096 * 1024


@pytest.mark.parametrize("text", ["H100 8", "8 H100", "h100, 4", "H100 80", "A100 40", "H200 141"])
def test_a_count_or_a_size_is_never_taken_for_an_arch(text):
    assert "may be a count or a size" in refusal(text)


@pytest.mark.parametrize("text", ["h10", "a20", "b20", "RTX 6000", "RTX 4095", "mi400", "l400"])
def test_a_suggestion_never_names_another_model(text):
    message = refusal(text)
    assert "Did you mean" not in message
    assert "give its arch" in message


def test_a_suggestion_within_a_model():
    assert "'RTX 6000' is not a GPU arch" in refusal("t4, NVIDIA RTX 6000, foo")
    assert "Did you mean h100-sxm?" in refusal("h100-smx")


@pytest.mark.parametrize(
    ("variable", "text", "code", "noted"),
    [
        ("TORCH_CUDA_ARCH_LIST", "Kepler;Turing", "sm_35 compute_35 sm_75 compute_75", ""),
        ("TORCH_CUDA_ARCH_LIST", "Ampere+Tegra", "sm_87", ""),
        ("TORCH_CUDA_ARCH_LIST", "Fermi;8.6a;9.0", "sm_90", "'Fermi 8.6a' in TORCH_CUDA"),
        ("TORCH_CUDA_ARCH_LIST", "9.0 gfx942", "sm_90", "'gfx942' in TORCH_CUDA"),
        ("TORCH_CUDA_ARCH_LIST", "Common", "", "so it is ignored"),
        ("PYTORCH_ROCM_ARCH", "gfx11-generic;gfx942", "gfx942 gfx11-generic", ""),
        ("PYTORCH_ROCM_ARCH", "gfx94X-dcgpu;gfx90a", "gfx90a", "'gfx94X-dcgpu' in PYTORCH"),
        ("PYTORCH_ROCM_ARCH", "all", "", "so it is ignored"),
    ],
)
def test_an_inherited_list_never_stops_a_build(
    facts, monkeypatch, tmp_path, variable, text, code, noted
):
    monkeypatch.setenv(variable, text)
    found = facts()
    assert found["GPU_TARGETS"] == tuple(code.split())
    notes = " ".join(found["NOTES"])
    assert noted in notes if noted else f"in {variable}" not in notes
    without = facts(project(tmp_path, "gpu = false"))
    assert variable not in " ".join(without["NOTES"])


def test_a_list_that_leaves_the_visible_gpu_out_is_a_warning(gpus, monkeypatch):
    def resolved():
        found = BuildEnvironment.open()
        stated = read_overrides(found.settings, {}, "x86_64")
        return resolve(stated, found.host, look_for_gpu=True, tolerant=False).gpu

    monkeypatch.setenv("TORCH_CUDA_ARCH_LIST", "8.0 9.0")
    assert resolved().warnings == ()
    gpus(H200)
    assert resolved().warnings == ()
    gpus(T4, H200)
    found = resolved()
    assert found.archs == ("sm_80", "sm_90")
    assert found.warnings == found.notes
    assert "does not cover the sm_75 found" in found.warnings[0]


@pytest.mark.parametrize(
    ("name", "has", "lacks"),
    [
        ("sapphirerapids", "avx_vnni avx512_fp16", "amx_fp16"),
        ("Cooper Lake", "avx512_bf16", "avx512vbmi"),
        ("znver3", "adx sha_ni vaes", "avx512f"),
        ("icelake-server", "avx512vbmi", "avx512_bf16"),
        ("Genoa", "avx512_bf16 adx", "avx_vnni"),
        ("armv8.6-a", "i8mm bf16 asimddp", "sve"),
        ("apple-m4", "i8mm", "sve sve2"),
        ("graviton3", "sve aes sha2 sha3", "sve2"),
        ("NVIDIA Grace", "sve2 aes sha2 sha3", "sme"),
        ("cortex-a72", "crc32", "aes pmull sha1 sha2"),
        ("neoverse-v3", "sve2 i8mm", "aes sha2 sha3 sha512 sm4 sveaes svesha3"),
        ("Intel Cascade Lake", "avx512_vnni", "avx512_bf16"),
        ("EPYC-Rome", "avx2 rdpid", "vaes"),
        ("Ampere Altra", "asimddp aes sha2", "i8mm"),
        ("ampere1", "i8mm", "sve"),
        ("amd64", "sse2", "avx"),
    ],
)
def test_a_named_cpu(facts, name, has, lacks):
    features = facts(cpu=name)["CPU_FEATURES"]
    assert features >= set(has.split())
    assert not features & set(lacks.split())


def test_an_unknown_generation_gets_no_suggestion(error):
    assert "Did you mean" not in error(cpu="zen9")


def test_our_additions_name_what_exists():
    assert set(OTHER_NAMES.values()) <= set(cpu_names())
    for name, row in MORE_MODELS.items():
        assert set(row.features.split()) <= cpu_arch(cpu_names()[name]).known


def names_of(arch):
    names = [*cpu_names(), *OTHER_NAMES]
    return [name for name in names if named_cpu(name, "").arch == arch]


def compilers_features(compiler, march):
    """The features of ours that -march turns on; None if the compiler does not know the name."""
    command = [compiler, f"-march={march}", "-dM", "-E", "-xc", "-"]
    result = subprocess.run(command, input="", capture_output=True, text=True, check=False)
    if result.returncode:
        return None
    macros = {name.replace("_", "") for name in re.findall(r"#define (\w+)", result.stdout)}
    found = {"cx16"} if "GCCHAVESYNCCOMPAREANDSWAP16" in macros else set()
    for name, row in X86.features.items():
        if re.sub("[.-]", "", row.flag).upper() in macros:
            found.add(name)
    return found


def test_a_named_cpu_has_what_gcc_and_clang_agree_on():
    need_x86()
    need("gcc")
    need("clang")
    compared = 0
    for name in names_of("x86_64"):
        gcc = compilers_features("gcc", name.replace("_", "-"))
        clang = gcc and compilers_features("clang", name.replace("_", "-"))
        if gcc and clang:
            compared += 1
            ours = named_cpu(find_name(name), "").features & X86.features.keys()
            # Some low-end parts lack AES, so compilers leave it out before Skylake.
            assert gcc & clang <= ours <= gcc | clang | {"aes"}, name
    assert compared > 30


#: For each Arm feature, its __ARM_FEATURE_ macro. gcc 12 has none for lrcpc.
ARM_MACROS = {
    "crc32": "CRC32",
    "atomics": "ATOMICS",
    "aes": "AES",
    "sha2": "SHA2",
    "sha3": "SHA3",
    "asimdrdm": "QRDMX",
    "asimdhp": "FP16_VECTOR_ARITHMETIC",
    "asimddp": "DOTPROD",
    "asimdfhm": "FP16_FML",
    "i8mm": "MATMUL_INT8",
    "bf16": "BF16_VECTOR_ARITHMETIC",
    "sve": "SVE",
    "sve2": "SVE2",
}
GCC_SPELLINGS = {"armv9.0a": "armv9-a", "thunderx2": "thunderx2t99", "neoverse_v2": "demeter"}
#: Every such chip has half precision and cryptography. gcc 12.2 leaves them out of ampere1, which
#: later releases correct, and gcc 15.2 leaves them out of Apple's chips.
UNDERSTATED_BY_GCC = ("ampere1", "apple-")


def arm_gccs_features(name):
    """The features that gcc turns on for a model or an arch; None if it does not know the name."""
    name = GCC_SPELLINGS.get(name, name).replace("_", "-")
    option = "-march=" + re.sub("-?a$", "-a", name) if name.startswith("armv") else f"-mcpu={name}"
    gcc = ["aarch64-linux-gnu-gcc", option, "-xc", "-"]
    macros = run(*gcc, "-dM", "-E", status=None)
    if macros.returncode:
        return None
    found = {f for f, macro in ARM_MACROS.items() if f"__ARM_FEATURE_{macro} " in macros.stdout}
    assembled = run(*gcc, "-c", "-o", "rcpc.o", stdin='__asm__("ldapr x0, [x1]");', status=None)
    return found if assembled.returncode else found | {"lrcpc"}


def test_a_named_arm_cpu_has_what_gcc_turns_on():
    need("aarch64-linux-gnu-gcc")
    flagged = {name for name, row in cpu_arch("aarch64").features.items() if row.flag or row.base}
    compared = 0
    for name in names_of("aarch64"):
        ours, gcc = named_cpu(name, "").features & flagged, arm_gccs_features(name)
        if gcc is None:
            continue
        compared += 1
        if name.startswith(UNDERSTATED_BY_GCC):
            gcc |= {"asimdhp", "asimdfhm", "aes", "sha2", "sha3"}
        assert ours == gcc, name
    assert compared > 20


#: The recordings that show a feature beyond the model that they are named for.
BEYOND_THEIR_MODEL = {
    "pytorch-cpuinfo--alldocube-iwork8.txt": "an Atom, named westmere",
    "py-cpuinfo--debian_8_5_x86_64.txt": "a Sandy Bridge Pentium with no AVX, named nehalem",
    "py-cpuinfo--ubuntu_16_04_x86_64.txt": "the same",
    "py-cpuinfo--fedora_29_x86_64_ryzen_7.txt": "a virtual machine that hides FMA and BMI",
}


def test_a_recorded_machine_has_the_features_of_its_name():
    folder = shared("machines")
    with (folder / "cpuinfo.tsv").open() as file:
        names = [row["file"] for row in csv.DictReader(file, delimiter="\t")]
    beyond = set()
    for name in names:
        cpu = parse_saved_cpuinfo((folder / "cpuinfo" / name).read_text(errors="replace"), "")
        if cpu.name:
            flagged = cpu_arch(cpu.arch).features.keys()
            model = named_cpu(cpu.name, "").features & flagged
            assert model <= cpu.features, name
            optional = ARM_CRYPTO.split() if cpu.name.startswith(OPTIONAL_CRYPTO) else ()
            if (cpu.features & flagged).difference(model, optional):
                beyond.add(name)
    assert beyond == set(BEYOND_THEIR_MODEL)


def test_a_probed_cooper_lake_is_not_named_for_the_model_before(tmp_path, facts):
    flags = " ".join(named_cpu("cooperlake", "").features)
    write(tmp_path, {"cpuinfo": f"vendor_id : GenuineIntel\nflags : {flags}\n"})
    assert facts(cpu="cpuinfo")["CPU_NAME"] == "cooperlake"
