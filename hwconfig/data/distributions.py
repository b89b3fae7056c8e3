"""The import names of distributions, where they differ from the distribution's own name.

Authors add to this in [tool.hwconfig.distributions].
"""

IMPORT_NAMES = {
    "apache-tvm-ffi": ("tvm_ffi",),
    "cuda-bindings": ("cuda",),
    "cupy-cuda12x": ("cupy",),
    "cupy-cuda13x": ("cupy",),
    "flagtree": ("triton",),
    "flashinfer-python": ("flashinfer",),
    "kt-kernel": ("kt_kernel", "sgl_kernel", "triton_kernels"),
    "nvidia-cutlass-dsl": ("cutlass",),
    "pytorch-triton": ("triton",),
    "pytorch-triton-rocm": ("triton",),
    "pytorch-triton-xpu": ("triton",),
    "sglang-kernel": ("sgl_kernel", "triton_kernels"),
    "triton-ascend": ("triton",),
    "triton-rocm": ("triton",),
    "triton-windows": ("triton",),
    "triton-xpu": ("triton",),
}
