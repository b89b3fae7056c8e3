"""Builds with the oldest setuptools that hwconfig declares."""

from support import PRODUCT, ROOT, build, evaluate, example, extra, hook, need, run


def test_an_sdist_a_wheel_and_an_editable_install(tmp_path):
    need("gcc")
    oldest, out = [extra("oldest-setuptools")], str(tmp_path / "out")
    hook(example("fastops", tmp_path / "p"), "build_sdist", out, path=oldest)
    run("tar", "-xf", tmp_path / "out/fastops-1.0.tar.gz", "-C", tmp_path)
    folder = tmp_path / "fastops-1.0"

    built = build(folder, path=oldest, gpu="none")
    generator = next(built.site.glob("*.dist-info/WHEEL")).read_text().partition("setuptools (")[2]
    assert f'"setuptools>={generator.partition(")")[0]}"' in (ROOT / "pyproject.toml").read_text()
    assert evaluate(built.site, "right", PRODUCT) is True

    settings = {"HWCONFIG_GPU": "none", "HWCONFIG_VARIANTS": "baseline"}
    hook(folder, "build_editable", out, env=settings, path=oldest)
    assert evaluate(folder / "src", "right", PRODUCT) is True
