"""AMD GPUs, from the kernel's KFD topology, which needs no ROCm install."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from pathlib import Path

from ...errors import quoted
from ...runtime.gpu import kfd
from ...target.archs import devices_in_order
from ...target.model import Device, Gpu

_SOURCE = "probed"


def probe_rocm(
    root: Path, environ: Mapping[str, str], has_rocm_torch: Callable[[], bool] | None = None
) -> Gpu | None:
    """None where there is no sign of an AMD GPU."""
    folder = str(root)
    agents = kfd.visible_amd_agents(folder, environ)
    if agents is None:
        return _wsl_without_answer(folder, environ, has_rocm_torch)
    if not agents:
        return _none_visible(folder, environ)
    devices = []
    notes = set()
    warnings = set()
    for agent in agents:
        arch, variable = agent["device"]["arch"], agent["override"]
        if variable and not kfd.gfx_arch({}, environ[variable]):
            warnings.add(
                f"{variable} is {quoted(environ[variable])}, and ROCm does not start unless that"
                " is a version such as 10.3.0"
            )
        if arch is None:
            return _unknown("this kernel lists an AMD GPU without its gfx_target_version")
        if arch != agent["real_arch"]:
            notes.add(f"{variable} makes {agent['real_arch'] or 'the GPU'} run as {arch}")
        devices.append(Device(**agent["device"]))
    for mask in _masks(environ):
        notes.add(f"{mask} was set, so only the GPUs that it lets through were seen")
    return Gpu(
        present=True,
        vendor="amd",
        devices=devices_in_order(devices),
        source=_SOURCE,
        notes=tuple(sorted(notes | warnings)),
        warnings=tuple(sorted(warnings)),
    )


def _masks(environ: Mapping[str, str]) -> list[str]:
    """The masks in force. HIP reads CUDA's only where its own is unset."""
    names = ["ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES"]
    if "HIP_VISIBLE_DEVICES" not in environ:
        names.append("CUDA_VISIBLE_DEVICES")
    return [name for name in names if name in environ]


def _none_visible(root: str, environ: Mapping[str, str]) -> Gpu | None:
    masks = _masks(environ)
    if masks:
        unmasked = {name: value for name, value in environ.items() if "_VISIBLE_" not in name}
        if kfd.visible_amd_agents(root, unmasked):
            why = f"{' with '.join(masks)} hides every device"
            return Gpu(None, source=_SOURCE, why=why, masked=True)
    for node in kfd.kfd_nodes(root).values():
        if kfd.is_withheld(root, node):
            return _unknown("the kernel lists AMD devices that cannot be read")
    return None


def _wsl_without_answer(
    root: str, environ: Mapping[str, str], has_rocm_torch: Callable[[], bool] | None
) -> Gpu | None:
    """Every WSL has /dev/dxg, so only an installed ROCm suggests that an AMD GPU is behind it."""
    if kfd.find_rocminfo(root, environ):
        return _unknown("this is WSL, where only rocminfo can see an AMD GPU, and it failed")
    if kfd.hip_version(root, environ) or (has_rocm_torch and has_rocm_torch()):
        return _unknown("this is WSL, where only rocminfo can see an AMD GPU, and it is missing")
    return None


def _unknown(why: str) -> Gpu:
    return Gpu(None, source=_SOURCE, why=why)
