"""examples/container, built by buildah from Debian's packages, with no GPU and no registry."""

import os

import pytest
from support import H200_PROFILE, ROOT, constants_in, copy_source, extra, need, need_x86, run


def test_an_image_for_a_profile(tmp_path, cli, facts):
    need_x86()
    need("buildah")
    if os.geteuid():
        pytest.skip("buildah's chroot isolation needs root")
    # Overlay storage is not to be had inside most containers.
    store = [
        "buildah",
        "--storage-driver",
        "vfs",
        "--root",
        tmp_path / "root",
        "--runroot",
        tmp_path / "run",
    ]

    def buildah(*arguments, **options):
        return run(*store, *arguments, env={"BUILDAH_ISOLATION": "chroot"}, **options)

    for image, settings in (
        (
            "image-build",
            ["CUDA_HOME=/cuda/nvidia/cu13", "PIP_NO_INDEX=1", "PIP_FIND_LINKS=/wheels"],
        ),
        ("image-run", []),
    ):
        container = buildah("from", "scratch").stdout.strip()
        buildah("add", container, extra(image) / "root.tar", "/")
        buildah(
            "config", *(f"--env={each}" for each in [*settings, "PATH=/usr/bin:/bin"]), container
        )
        buildah("commit", "--rm", container, image)
    arguments = [
        "BUILD_IMAGE=localhost/image-build",
        "RUN_IMAGE=localhost/image-run",
        "HWCONFIG_TARGET=h200.json",
    ]
    buildah(
        *("build", "--pull-never", "-t", "saxpy", "-f", "examples/container/Containerfile"),
        *(f"--build-arg={each}" for each in arguments),
        *("-v", f"{extra('cuda')}:/cuda:ro", "-v", f"{extra('wheels')}:/wheels:ro", "."),
        cwd=copy_source(ROOT, tmp_path / "clone"),
    )

    container = buildah("from", "--pull-never", "saxpy").stdout.strip()
    root = tmp_path / buildah("mount", container).stdout.strip()
    package = next(root.glob("opt/app/lib/*/site-packages/saxpy"))
    frozen, wanted = constants_in(package), facts(target=H200_PROFILE)
    assert all(
        frozen[name] == wanted[name] for name in ("CPU_FEATURES", "GPUS", "CUDA_DRIVER_VERSION")
    )
    files = cli("audit", package, "--json", "--target", H200_PROFILE).json["files"]
    assert [code for each in files for code in each["gpu"]] == ["sm_90a"]
    assert not [*root.glob("usr/bin/*gcc*"), *package.parent.glob("hwconfig*")]

    entry = buildah("inspect", "--format", "{{index .OCIv1.Config.Entrypoint 2}}", container).stdout
    result = buildah("run", container, "--", "sh", "-c", entry, "--", "echo", "started", status=1)
    assert "This build is for an nvidia GPU, and none is visible here" in result.stderr
    assert "started" not in result.stdout
    buildah("rm", "--all")
    buildah("rmi", "--all", "--force")
