"""Which packages count as present."""

import pytest
from support import extra, fake_package, project, write

from hwconfig.probe.installer.frontend import find_destination

DETECT = 'detect = ["flashinfer", "sgl_kernel"]\n'


@pytest.fixture
def packages(tmp_path, facts, environment):
    def found(metadata="", options="", **overrides):
        folder = project(tmp_path / "p", DETECT + options, metadata=metadata)
        return facts(folder, python=environment, **overrides)

    return found


def test_a_package_is_keyed_by_its_import_name_and_never_imported(packages, site):
    fake_package(site, "flashinfer", "0.6.1", "flashinfer-python", "raise SystemExit(1)")
    fake_package(site, "sgl_kernel", "0.4", "some-fork")
    assert packages()["PACKAGES"] == {"flashinfer": "0.6.1", "sgl_kernel": "0.4"}


def test_a_package_behind_a_pth_file_counts(packages, site, tmp_path):
    write(tmp_path / "source", {"flashinfer/__init__.py": ""})
    write(site, {"link.pth": str(tmp_path / "source")})
    assert packages()["PACKAGES"] == {"flashinfer": None}


@pytest.mark.field_case(30)
def test_what_an_uninstall_leaves_behind_is_absent(packages, site):
    write(site, {"triton/__pycache__/x.pyc": "", "sgl_kernel/stray.py": ""})
    (fake_package(site, "flashinfer") / "flashinfer/__init__.py").unlink()
    found = packages()
    assert (found["PACKAGES"], found["HAS_TRITON"], found["TRITON_USABLE"]) == ({}, False, False)


def test_a_declared_dependency_counts_as_present_and_may_bring_others(packages):
    found = packages('dependencies = ["flashinfer-python>=0.6", "triton==3.6.0"]')
    assert found["PACKAGES"] == {"triton": "3.6.0", "flashinfer": None}
    assert found["HAS_SGL_KERNEL"] is None
    assert "may bring it" in found["WHY"]["HAS_SGL_KERNEL"]


def test_a_dependency_that_is_there_brings_nothing_unless_it_will_be_upgraded(packages, site):
    fake_package(site, "flashinfer", "0.6.1", "flashinfer-python")
    found = packages('dependencies = ["flashinfer-python>=0.6"]')
    assert (found["PACKAGES"], found["HAS_SGL_KERNEL"]) == ({"flashinfer": "0.6.1"}, False)
    assert packages('dependencies = ["flashinfer-python>=0.7"]')["PACKAGES"] == {"flashinfer": None}


def test_an_extra_makes_only_its_own_package_unknown(packages):
    found = packages(
        'optional-dependencies.fast = ["my-kernels"]', 'distributions.my-kernels = ["sgl_kernel"]'
    )
    assert (found["HAS_SGL_KERNEL"], found["HAS_FLASHINFER"]) == (None, False)


def test_markers_are_the_targets(packages):
    metadata = "dependencies = [\"triton; platform_machine == 'riscv64'\"]"
    assert [packages(metadata, cpu=cpu)["HAS_TRITON"] for cpu in ("riscv64", "")] == [True, False]


def test_stated_packages_outrank_what_is_found(packages, site):
    fake_package(site, "sgl_kernel")
    assert packages(packages="flashinfer-python == 0.6.1, -sgl_kernel")["PACKAGES"] == {
        "flashinfer": "0.6.1"
    }


def test_the_builders_packages_do_not_count_for_another_arch_or_a_portable_build(tmp_path, facts):
    folder = project(tmp_path, 'detect = ["pytest"]')
    found = [
        facts(folder, **each)["HAS_PYTEST"]
        for each in ({}, {"cpu": "riscv64"}, {"target": "portable"})
    ]
    assert found == [True, None, None]


def test_a_profile_can_carry_the_packages(cli, environment, site, tmp_path, facts):
    fake_package(site, "flashinfer", "0.6.1", "flashinfer-python")
    cli("probe", "--with-packages", "--python", environment, "-o", "node.json")
    assert str(tmp_path) not in (tmp_path / "node.json").read_text()
    found = facts(project(tmp_path / "p", 'detect = ["flashinfer", "pytest"]'), target="node.json")
    assert (found["PACKAGES"], found["HAS_PYTEST"]) == ({"flashinfer": "0.6.1"}, False)


def test_torchs_facts_come_from_its_files(facts):
    found = facts(python=extra("torch"))
    assert found["TORCH_VERSION"].startswith("2.13.0")
    assert (found["TORCH_HIP"], found["TORCH_CXX11_ABI"]) == (None, True)


def test_under_uv_with_no_sign_of_a_target_packages_are_unknown(tmp_path):
    assert find_destination({}, tmp_path / "builds-v0/.tmp1", proc=tmp_path).python is None
