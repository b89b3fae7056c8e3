"""The container tutorial, with no GPU and no registry. Debian images stand in for its two bases."""

import json
import os
import re
import shlex
import shutil
import tarfile

import pytest
from support import (
    H200_PROFILE,
    ROOT,
    commands_in,
    constants_in,
    copy_source,
    extra,
    need,
    need_x86,
    run,
    script,
)

# Triton is most of a gigabyte, which this storage would copy several times. So it is mounted, and
# pip finds it installed already.
BASE_IMAGES = {
    "image-build": ["CUDA_HOME=/cuda/nvidia/cu13", "PIP_NO_INDEX=1", "PIP_FIND_LINKS=/wheels"],
    "image-run": [],
}
NAMES = {"image-build": "nvidia/cuda:13.0.1-devel-ubuntu24.04", "image-run": "ubuntu:24.04"}
MOUNTS = {"cuda": "/cuda", "wheels": "/wheels", "triton-3.9.0": "/triton"}
LIBSTDCXX = "./usr/lib/x86_64-linux-gnu/libstdc++.so.6"


@pytest.mark.slow
def test_an_image_for_a_profile(tmp_path, cli, facts):
    need_x86()
    need("buildah")
    if os.geteuid():
        pytest.skip("buildah's chroot isolation needs root")
    # Overlay storage is not to be had inside most containers.
    store = ["--storage-driver", "vfs", "--root", tmp_path / "root", "--runroot", tmp_path / "run"]

    def buildah(*arguments, **options):
        return run("buildah", *store, *arguments, env={"BUILDAH_ISOLATION": "chroot"}, **options)

    # Triton needs it. Any image with apt has it, but these are smaller than that.
    libstdcxx = tmp_path / "libstdc++.so.6"
    with tarfile.open(extra("image-build") / "root.tar") as archive:
        libstdcxx.write_bytes(archive.extractfile(LIBSTDCXX).read())

    for image, settings in BASE_IMAGES.items():
        container = buildah("from", "scratch").stdout.strip()
        buildah("add", container, extra(image) / "root.tar", "/")
        if image == "image-run":
            buildah("copy", container, libstdcxx, LIBSTDCXX[1:])
        variables = [*settings, "PATH=/usr/bin:/bin", "PYTHONPATH=/triton"]
        buildah("config", *(f"--env={each}" for each in variables), container)
        buildah("commit", "--rm", container, NAMES[image])
    volumes = [f"--volume={extra(name).resolve()}:{place}:ro" for name, place in MOUNTS.items()]
    ours = shlex.join(map(str, [shutil.which("buildah"), *store]))
    wrapper = f"""
        command=$1; shift
        case $command in
          build) exec {ours} build --pull-never {shlex.join(volumes)} "$@";;
          *) exec {ours} "$command" "$@";;
        esac
    """
    path = f"{script(tmp_path / 'bin/buildah', wrapper).parent}:{os.environ['PATH']}"
    log = run(
        *("bash", "-e", "-c", commands_in("docs/tutorials/container-image.md")),
        env={"PATH": path, "BUILDAH_ISOLATION": "chroot"},
        cwd=copy_source(ROOT, tmp_path / "clone"),
    )
    assert log.stdout.endswith("It does not fit.\n")
    assert "This build is for a GPU of nvidia, and none is visible here" in log.stderr
    assert "saxpy.triton_ops._saxpy  1 compiled" in log.stdout
    assert re.search(r"^(runs|probably) +triton 3.9.0", log.stdout, re.MULTILINE)

    container = buildah("from", "--pull-never", "saxpy").stdout.strip()
    root = tmp_path / buildah("mount", container).stdout.strip()
    package = next(root.glob("opt/app/lib/*/site-packages/saxpy"))
    frozen, wanted = constants_in(package), facts(target=H200_PROFILE)
    for name in ("CPU_FEATURES", "GPUS", "CUDA_DRIVER_VERSION"):
        assert frozen[name] == wanted[name]
    files = cli("audit", package, "--json", "--target", H200_PROFILE).json["files"]
    assert [code for each in files for code in each["gpu"]] == ["sm_90a"]
    assert not [
        *root.glob("usr/bin/*gcc*"),
        *package.parent.glob("hwconfig*"),
        *root.glob("tools/*"),
    ]
    manifest = json.loads((root / "opt/triton-cache/hwconfig-precompiled.json").read_text())
    assert (manifest["folder"], manifest["archs"]) == ("/opt/triton-cache", ["sm_90"])

    entry = buildah("inspect", "--format", "{{index .OCIv1.Config.Entrypoint 2}}", container).stdout
    command = ["sh", "-c", entry, "--", "echo", "started"]
    result = buildah("run", *volumes, container, "--", *command, status=1)
    assert "and none is visible here" in result.stderr
    assert "Triton" not in result.stderr
    assert "started" not in result.stdout
    buildah("rm", "--all")
    buildah("rmi", "--all", "--force")
