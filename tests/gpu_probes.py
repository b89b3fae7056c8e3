"""Each vendor's detection by itself, as the Gpu that a build would get."""

from hwconfig.data.vendors import VENDORS
from hwconfig.probe.hardware.host import as_target
from hwconfig.probe.hardware.nvidia import TIMEOUT, CudaProbe
from hwconfig.runtime.gpu import detection


def probe_nvidia(environ, root="/", libraries=(), timeout=TIMEOUT):
    gpu, driver = as_target(
        detection.detect_nvidia(CudaProbe(environ, libraries).report(timeout), root, environ)
    )
    return gpu, driver.cuda


def probe_rocm(root, environ, has_rocm_torch=None):
    found = detection.detect_amd(str(root), environ, has_rocm_torch)
    return found and as_target(found)[0]


def probe_vendors(environ, timeout):
    return as_target(detection.detect_by_command(VENDORS, environ, timeout))[0]
