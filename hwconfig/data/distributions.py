"""Facts about distributions."""

#: hwconfig's own dependencies, which every build environment must be able to hold.
OWN_REQUIREMENTS = (
    "archspec>=0.2.7",
    "jinja2>=3.1",
    "packaging>=24.2",
    "setuptools>=77.0.3",
    "tomli>=2; python_version < '3.11'",
)

#: The requirement of the `audit` extra: the x86 decoder.
DECODER_REQUIREMENT = "iced-x86>=1.21; implementation_name == 'cpython' and (platform_machine == 'x86_64' or platform_machine == 'AMD64')"

#: Import names that differ from the distribution's. Authors add to [tool.hwconfig.distributions].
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

#: Builds for the CPU, and the name under which their makers publish the build for NVIDIA's GPUs.
CUDA_BUILDS = {
    "onnxruntime": "onnxruntime-gpu",
    "open3d-cpu": "open3d",
    "tensorflow-cpu": "tensorflow",
    "xgboost-cpu": "xgboost",
}

#: PyTorch's last builds for CUDA 12. They serve any driver for CUDA 12, and these archs.
TORCH_CUDA_12_INDEX = "https://download.pytorch.org/whl/cu126"
TORCH_CUDA_12_CODE = ("sm_50", "sm_60", "sm_70", "sm_75", "sm_80", "sm_86", "sm_90")

#: These must all be built for one CUDA.
TORCH_FAMILY = ("torch", "torchaudio", "torchvision")
