"""Profiles, fleets, and input as people save it."""

import json
import sys
import textwrap

import pytest
from support import A100, DATA, H200, H200_PROFILE, ROOT, RTX5090, constants_in, project, run, write

from hwconfig import HwconfigError

HARDWARE = ("CPU_", "GPU", "HAS_GPU", "SM_", "CUDA_", "CFLAGS", "NVCC_", "FINGERPRINT")


def hardware(constants):
    return {name: value for name, value in constants.items() if name.startswith(HARDWARE)}


def node(cli, gpus, name, devices, version=13000, **cpu):
    gpus(*devices, version=version)
    profile = cli("probe").json
    profile["cpu"].update(cpu)
    with open(name, "w") as file:
        json.dump(profile, file)
    return name


def test_a_profile_gives_the_constants_of_its_machine(cli, gpus, facts):
    gpus(H200)
    there = facts(cpu="native")
    cli("probe", "-o", "node.json")
    gpus(A100, version=12040)
    assert hardware(facts(target="node.json")) == hardware(there)
    assert facts(target="node.json", gpu="8.6")["GPU_ARCHS"] == ("sm_86",)


def test_a_profile_outranks_an_inherited_list(facts, monkeypatch):
    monkeypatch.setenv("TORCH_CUDA_ARCH_LIST", "8.0 9.0")
    assert facts(target=H200_PROFILE)["GPU_TARGETS"] == ("sm_90a",)


@pytest.mark.parametrize("second", [True, False, None])
def test_a_fleet_has_a_package_only_if_every_member_does(cli, facts, tmp_path, second):
    profile = cli("probe").json
    for name, package in (("a", {"present": True, "version": "2.9"}), ("b", {"present": second})):
        profile["packages"] = {"by_name": {"torch": package}}
        write(tmp_path, {f"{name}.json": json.dumps(profile)})
    assert facts(target="a.json,b.json")["HAS_TORCH"] is second


def test_a_fleet(cli, gpus, facts):
    amx, zen = (sorted(facts(cpu=name)["CPU_FEATURES"]) for name in ("sapphirerapids", "zen2"))
    fleet = [
        node(cli, gpus, "a.json", [H200], arch="x86_64", features=amx),
        node(cli, gpus, "b.json", [A100], 12040, arch="x86_64", features=zen),
        node(cli, gpus, "c.json", [], 11080, arch="x86_64", features=zen),
    ]
    found = facts(target=fleet)
    assert found["CPU_FEATURES"] == set(amx) & set(zen)
    assert (found["CPU_VARIANT"], found["CPU_VARIANTS"]) == ("avx2", ("amx", "avx512_bf16", "avx2"))
    assert (found["GPU_TARGETS"], found["CUDA_DRIVER_VERSION"]) == (("sm_80", "sm_90a"), 12040)
    assert facts(target=fleet[::-1]) == found


def test_a_fleet_of_two_archs_or_vendors_is_an_error(cli, gpus, error, tmp_path):
    first = node(cli, gpus, "a.json", [H200], arch="x86_64")
    assert "mixes CPU archs: x86_64 in" in error(
        target=[first, node(cli, gpus, "b.json", [], arch="aarch64")]
    )
    amd = {
        "format": 1,
        "cpu": {"arch": "x86_64"},
        "gpu": {"present": True, "vendor": "amd", "devices": [{"arch": "gfx942"}]},
    }
    write(tmp_path, {"c.json": json.dumps(amd)})
    assert "mixes GPU vendors: nvidia in" in error(target=[first, "c.json"])


def test_one_profile_gives_the_same_bytes_anywhere(tmp_path, gpus, environment):
    options = """
        constants.X = "gpu.tma and cpu.amx"
        dispatch.op = [{ use = "a:b", when = "X" }, { use = "c:d" }]
        triton.math = true
        templates."t.j2" = "demo/t.py"
    """
    template = {"t.j2": "F = {{ CPU_FEATURES }}\nG = {{ GPU_FEATURES | list }}"}
    outputs = []
    for name, device, env in [
        (
            "a",
            A100,
            {"PYTHONHASHSEED": 1, "LC_ALL": "C", "PYTHONUTF8": 0, "HWCONFIG_TARGET": H200_PROFILE},
        ),
        (
            "b é",
            RTX5090,
            {
                "PYTHONHASHSEED": 2,
                "LC_ALL": "C.UTF-8",
                "TZ": "Asia/Tokyo",
                "HWCONFIG_TARGET": "copy.json",
                "CUDAARCHS": 80,
            },
        ),
    ]:
        gpus(device)
        folder = write(
            project(tmp_path / name, options, template), {"copy.json": H200_PROFILE.read_text()}
        )
        python = sys.executable if outputs else environment / "bin/python"
        path = ":".join([str(ROOT), *sys.path])
        run(
            python,
            "-m",
            "hwconfig",
            "render",
            "--out",
            "out",
            env={"PYTHONPATH": path, **env},
            cwd=folder,
        )
        outputs.append({file.name: file.read_bytes() for file in (folder / "out").iterdir()})
    assert len(outputs[0]) == 10
    assert outputs[0] == outputs[1]


SAVED = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "powershell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 with no mark": lambda text: text.encode("utf-16-le"),
    "prompt": lambda text: f"me@node:~$ cat file\n{text}me@node:~$ ".encode(),
    "whole numbers with a point": lambda text: text.replace(": 132,", ": 132.0,").encode(),
    "no-break spaces": lambda text: text.replace(" ", "\u00a0").encode(),
}


@pytest.mark.parametrize("save", SAVED)
@pytest.mark.parametrize(
    ("setting", "source"), [("target", H200_PROFILE), ("cpu", DATA / "h200-cpuinfo.txt")]
)
def test_a_file_as_people_save_it(tmp_path, facts, save, setting, source):
    path = tmp_path / "nœud 1, salle B.txt"
    path.write_bytes(SAVED[save](source.read_text()))
    assert facts(**{setting: f'"{path.name}"'}) == facts(**{setting: source})


@pytest.mark.parametrize("save", ["bom", "crlf", "powershell"])
def test_pyproject_as_people_save_it(tmp_path, facts, save):
    path = project(tmp_path, 'constants.X = "cpu.avx2"') / "pyproject.toml"
    path.write_bytes(SAVED[save](path.read_text()))
    assert facts(tmp_path, cpu="avx2")["X"] is True


def test_a_character_that_toml_forbids_is_shown(tmp_path, error):
    assert error(project(tmp_path, "gpu =\u00a0false")).endswith(r"That line is 'gpu =\xa0false'.")


@pytest.mark.parametrize("width", [61, 80, 2000])
def test_lscpu_in_place_of_cpuinfo(tmp_path, facts, width):
    clean = facts(cpu=DATA / "h200-cpuinfo.txt")
    flags = " ".join(sorted(clean["CPU_FEATURES"]))
    wrapped = ("\n" + " " * 25).join(flags[at : at + width] for at in range(0, len(flags), width))
    text = f"Architecture: x86_64\nVendor ID: GenuineIntel\n  Flags:  {wrapped}\nCaches (sum of all):\n  L1d: 48 KiB\n"
    found = facts(cpu=write(tmp_path, {"lscpu": text}) / "lscpu")
    assert (found["CFLAGS"], found["CPU_VARIANT"]) == (clean["CFLAGS"], "amx")
    assert found["CPU_FEATURES"] == clean["CPU_FEATURES"]


@pytest.mark.parametrize(
    "labels",
    [
        ("架构：", "厂商 ID：", "型号名称：", "标记："),  # noqa: RUF001
        ("アーキテクチャ:", "ベンダー ID:", "モデル名:", "フラグ:"),
        ("Architecture\u00a0:", "Identifiant constructeur\u00a0:", "Nom\u00a0:", "Drapeaux\u00a0:"),
        ("Архитектура:", "ID производителя:", "Имя модели:", "Флаги:"),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "gb18030"])
def test_lscpu_in_another_language(tmp_path, facts, labels, encoding):
    clean = facts(cpu=DATA / "h200-cpuinfo.txt")
    flags = textwrap.fill(" ".join(sorted(clean["CPU_FEATURES"])), subsequent_indent=" " * 9)
    values = ("x86_64", "GenuineIntel", "Intel(R) Xeon(R) Processor", flags)
    text = "".join(f"  {label}   {value}\n" for label, value in zip(labels, values, strict=True))
    text += "  Vulnerability Srbds: Not affected\n"
    (tmp_path / "lscpu").write_bytes(text.encode(encoding))
    if encoding == "utf-8" or ":" in labels[0]:
        assert hardware(facts(cpu="lscpu")) == hardware(clean)
    else:  # even the colons are lost
        with pytest.raises(HwconfigError, match="LC_ALL=C lscpu"):
            facts(cpu="lscpu")


def test_flags_as_grep_colours_them(tmp_path, facts):
    write(tmp_path, {"cpuinfo": "flags : lm \x1b[01;31m\x1b[Ksse\x1b[m\x1b[K2 pni\n"})
    assert facts(cpu="cpuinfo")["CPU_FEATURES"] == {"lm", "sse2", "pni"}


def test_a_huge_cpuinfo_of_wrapped_lines(tmp_path, facts):
    write(tmp_path, {"cpuinfo": "flags : lm sse2\n" + "  pni ssse3 fpu\n" * 100_000})
    assert facts(cpu="cpuinfo")["CPU_FEATURES"] == {"lm", "sse2", "pni", "ssse3", "fpu"}


def test_a_feature_whose_prerequisite_is_hidden_is_gone_from_every_source(tmp_path, cli, facts):
    listed = ["fp", "asimd", "crc32", "sve2", "svebf16", "svebitperm"]
    profile = {
        "format": 1,
        "cpu": {"arch": "aarch64", "features": listed},
        "gpu": {"present": False},
    }
    write(tmp_path, {"vm/proc/cpuinfo": f"Features : {' '.join(listed)}\n"})
    write(tmp_path, {"vm.json": json.dumps(profile)})
    folder = project(tmp_path / "p", 'constants.SVE2 = "cpu.sve2"')
    for found in (facts(folder, cpu="vm/proc/cpuinfo"), facts(folder, target="vm.json")):
        assert (found["SVE2"], found["CPU_FEATURES"]) == (False, {"fp", "asimd", "crc32"})
    assert cli("probe", "--root", "vm").json["cpu"]["features"] == ["asimd", "crc32", "fp"]


@pytest.mark.parametrize(
    ("edit", "words"),
    [
        (lambda text: text[:200], "is not valid JSON"),
        (lambda text: "", "is not valid JSON"),
        (lambda text: text + text, "more than one JSON value"),
        (lambda text: '{"a":' * 100_000, "is not valid JSON"),
        (lambda text: text + " " * 2**24, "larger than the limit of 16 MiB"),
        (lambda text: text.replace('"format": 1', '"format": 2'), "written by a newer hwconfig"),
        (lambda text: text.replace('"format": 1,', ""), 'no valid "format"'),
        (
            lambda text: text.replace("132", '"132"'),
            "gpu.devices[0].sm_count is '132', and must be a whole number",
        ),
        (lambda text: text.replace('"features"', '"feature"'), "Did you mean features?"),
        (lambda text: text.replace("sm_90", "sm_90 -run"), "not a GPU arch"),
        (lambda text: text.replace('"nvidia"', "null"), "has no vendor"),
    ],
)
def test_a_bad_profile_is_one_message_and_writes_nothing(cli, tmp_path, edit, words):
    (tmp_path / "p.json").write_text(edit(H200_PROFILE.read_text()))
    result = cli("render", "--out", "out", "--target", "p.json", status=2)
    assert words in result.err
    assert "p.json (from --target)" in result.err
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("name", "value", "words"),
    [
        ("HWCONFIG_CPU", "saphirerapids", "Did you mean sapphirerapids?"),
        ("HWCONFIG_CPU", "haswell,+avx3", "'avx3' is not a feature of x86_64"),
        ("HWCONFIG_CPU", "native,-nope", "'nope' is not a feature"),
        ("HWCONFIG_CPU", str(H200_PROFILE), "a profile goes in HWCONFIG_TARGET"),
        ("HWCONFIG_GPU", "9.0.1", "not a GPU arch"),
        ("HWCONFIG_CUDA_DRIVER", "new", "not a CUDA version"),
        ("HWCONFIG_PACKAGES", "torch>=2", "not NAME, NAME==VERSION or -NAME"),
        ("HWCONFIG_PYTHON", "/no/python", "does not exist"),
        ("HWCONFIG_TARGET", "gone.json", "does not exist"),
        ("HWCONFIG_VARIANTS", "avx", "Did you mean avx2?"),
        ("HWCONFIG_ALLOW", "everything", "cuda-mismatch, "),
    ],
)
def test_a_bad_override_names_the_value_its_source_and_the_forms(
    cli, monkeypatch, tmp_path, name, value, words
):
    monkeypatch.setenv(name, value)
    result = cli("render", "--out", "out", status=2)
    assert result.err.startswith(f"hwconfig: cannot use {value!r} (from {name}): ")
    assert words in result.err
    assert "\n  It takes " in result.err
    assert not (tmp_path / "out").exists()


def test_a_flag_outranks_a_variable_and_an_empty_value_is_unset(cli, monkeypatch, tmp_path):
    monkeypatch.setenv("HWCONFIG_GPU", "8.0")
    monkeypatch.setenv("HWCONFIG_CPU", "")
    for flag, arch in (("9.0", 90), ("", 80)):
        cli("render", "--out", "out", "--gpu", flag, "--packages", "-torch")
        assert constants_in(tmp_path / "out")["SM_ARCH"] == arch


def test_a_misspelt_variable_is_not_ignored(monkeypatch, error):
    monkeypatch.setenv("HWCONFIG_GPUS", "9.0")
    assert error().endswith("Did you mean HWCONFIG_GPU?")


def test_a_failed_write_leaves_the_earlier_files(cli, tmp_path):
    cli("render", "--out", "out", "--gpu", "8.0")
    (tmp_path / "out/_hwconfig.json").unlink()
    (tmp_path / "out/_hwconfig.json").mkdir()
    cli("render", "--out", "out", "--gpu", "9.0", status=2)
    assert constants_in(tmp_path / "out")["SM_ARCH"] == 80
    assert not list((tmp_path / "out").glob(".*"))
