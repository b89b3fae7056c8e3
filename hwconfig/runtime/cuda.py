"""The CUDA driver API, through ctypes. Run as a script, it prints what the driver reports."""

from __future__ import annotations


class CudaError(RuntimeError):
    """A call to the CUDA driver failed; `code` is its CUresult."""

    def __init__(self, call: str, code: int) -> None:
        super().__init__(f"{call} returned error {code}")
        self.code = code


class _Driver:
    """libcuda, loaded but not yet initialised. Raises OSError if there is none."""

    def __init__(self, *names: str) -> None:
        import ctypes
        import os

        usual = ("nvcuda.dll",) if os.name == "nt" else ("libcuda.so.1",)
        errors = []
        for name in names or (*usual, "/usr/lib/wsl/lib/libcuda.so.1"):
            try:
                self.library = ctypes.CDLL(name)
                return
            except OSError as error:
                text = str(error)
                not_found = f"{name}: cannot open shared object file: No such file"
                if isinstance(error, FileNotFoundError) or not_found in text:
                    continue
                if "no such file" not in text and not text.startswith("Error loading shared"):
                    errors.append(text)
        raise OSError(errors[0]) if errors else FileNotFoundError("no CUDA driver is installed")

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

    def identify(self, ordinal: int) -> dict[str, object]:
        """What tells one model of GPU from another."""
        import ctypes

        device = self.number("cuDeviceGet", ordinal)
        name = ctypes.create_string_buffer(256)
        self.call("cuDeviceGetName", name, len(name), device)
        return {
            "name": name.value.decode(errors="replace"),
            "arch": f"sm_{self.attribute(75, device)}{self.attribute(76, device)}",
            "sm_count": self.attribute(16, device),
        }

    def sizes(self, ordinal: int) -> dict[str, object]:
        device = self.number("cuDeviceGet", ordinal)
        has_oversized = self.number("cuDriverGetVersion") >= 13040
        oversized = self.attribute(150, device) if has_oversized else 0
        return {
            "shared_memory_per_block_optin": self.attribute(97, device),
            "oversized_shared_memory_per_block": oversized,
            "l2_cache_bytes": self.attribute(38, device),
        }


if __name__ == "__main__":
    import sys

    report: dict[str, object] = {}
    try:
        driver = _Driver(*sys.argv[1:])
        report["version"] = driver.number("cuDriverGetVersion")
        driver.call("cuInit", 0)
        ordinals = range(driver.number("cuDeviceGetCount"))
        report["devices"] = [{**driver.identify(n), **driver.sizes(n)} for n in ordinals]
    except FileNotFoundError:
        report["missing"] = True
    except (OSError, AttributeError, CudaError) as failure:
        report.update(error=str(failure), code=getattr(failure, "code", None))
    print(f"\n{report!a}", flush=True)
