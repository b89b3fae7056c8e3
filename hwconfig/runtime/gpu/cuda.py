"""The CUDA driver API, through ctypes. Run as a script, it prints what the driver reports.

The probe runs it as a script by itself, so it imports no sibling.
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    import ctypes
    from typing import Any


class CudaError(RuntimeError):
    """A call to the CUDA driver failed; `code` is its CUresult."""

    def __init__(self, call: str, code: int) -> None:
        super().__init__(f"{call} returned error {code}")
        self.code = code


def _load_libcuda(names: tuple[str, ...]) -> ctypes.CDLL:
    """Raises FileNotFoundError if there is none, and OSError if the one found is broken."""
    import ctypes

    if not names and os.name == "nt":
        names = ("nvcuda.dll",)
    elif not names:
        names = ("libcuda.so.1", "/usr/lib/wsl/lib/libcuda.so.1")
    errors = []
    for name in names:
        try:
            return ctypes.CDLL(name)
        except FileNotFoundError:
            continue
        except OSError as error:
            # dlopen gives no error number, only these words of glibc, macOS and musl.
            absent = (
                f"{name}: cannot open shared object file: No such file",
                "no such file",
                f"Error loading shared library {name}: No such file",
            )
            # PyInstaller wraps the error in one of its own.
            if not any(words in str(error.__cause__ or error) for words in absent):
                errors.append(error)
    if errors:
        raise errors[0]
    raise FileNotFoundError("no CUDA driver is installed")


class CudaDriver:
    """libcuda, loaded but not yet initialised. Raises OSError if there is none."""

    def __init__(self, *names: str) -> None:
        self.library = _load_libcuda(names)

    def call(self, name: str, *arguments: object) -> None:
        code = getattr(self.library, name)(*arguments)
        if code:
            raise CudaError(name, code)

    def number(self, name: str, *arguments: object) -> int:
        import ctypes

        result = ctypes.c_int()
        self.call(name, ctypes.byref(result), *arguments)
        return result.value

    def attribute(self, attribute: int, device: int) -> int:
        return self.number("cuDeviceGetAttribute", attribute, device)

    def describe(self, ordinal: int) -> dict[str, object]:
        """A GPU's name, arch and sizes."""
        import ctypes

        device = self.number("cuDeviceGet", ordinal)
        name = ctypes.create_string_buffer(256)
        self.call("cuDeviceGetName", name, len(name), device)
        oversized = 0
        if self.number("cuDriverGetVersion") >= 13040:
            oversized = self.attribute(150, device)
        return {
            "name": name.value.decode(errors="replace"),
            "arch": f"sm_{self.attribute(75, device)}{self.attribute(76, device)}",
            "sm_count": self.attribute(16, device),
            "shared_memory_per_block_optin": self.attribute(97, device),
            "oversized_shared_memory_per_block": oversized,
            "l2_cache_bytes": self.attribute(38, device),
            "memory": self._memory(device),
            "warp_size": self._warp_size(device),
        }

    def _memory(self, device: int) -> int | None:
        import ctypes

        size = ctypes.c_size_t()
        try:
            self.call("cuDeviceTotalMem_v2", ctypes.byref(size), device)
        except (AttributeError, CudaError):
            return None
        return size.value or None

    def _warp_size(self, device: int) -> int:
        try:
            return self.attribute(10, device)
        except CudaError:
            return 32  # on every NVIDIA GPU so far


def cuda_report(libraries: list[str]) -> dict[str, Any]:
    """What the driver says, or how it failed. This starts it."""
    report: dict[str, Any] = {}
    try:
        driver = CudaDriver(*libraries)
        report["version"] = driver.number("cuDriverGetVersion")
        driver.call("cuInit", 0)
        ordinals = range(driver.number("cuDeviceGetCount"))
        report["devices"] = [driver.describe(ordinal) for ordinal in ordinals]
    except FileNotFoundError:
        report["missing"] = True
    except CudaError as error:
        report.update(error=str(error), code=error.code)
    except (OSError, AttributeError) as error:
        report["error"] = str(error)
    return report


if __name__ == "__main__":
    if os.name == "posix":
        import _signal  # type: ignore[import-not-found]

        _signal.alarm(60)  # a driver may hang, and whoever waits for this may be killed
    print(f"\n{cuda_report(sys.argv[1:])!a}", flush=True)
