#include <ATen/ops/empty_like.h>
#include <c10/cuda/CUDAGuard.h>
#include <c10/cuda/CUDAStream.h>
#include <torch/csrc/utils/pybind.h>

#include "rmsnorm.h"

static at::Tensor rmsnorm(const at::Tensor &input, const at::Tensor &gain, double eps) {
    const auto type = input.scalar_type();
    TORCH_CHECK(input.is_cuda() && gain.device() == input.device(), "both must be on one GPU");
    TORCH_CHECK(type == at::kFloat || type == at::kHalf || type == at::kBFloat16, "unknown dtype");
    TORCH_CHECK(gain.scalar_type() == type && gain.numel() == input.size(-1), "weight does not fit");
    const c10::cuda::CUDAGuard guard(input.device());
    const auto x = input.contiguous(), weight = gain.contiguous();
    auto out = at::empty_like(x);
    if (x.numel() == 0)
        return out;
    const auto element = type == at::kFloat  ? Element::Float
                         : type == at::kHalf ? Element::Half
                                             : Element::BFloat16;
    const auto status = launch_rmsnorm(element, x.data_ptr(), weight.data_ptr(), out.data_ptr(),
                                       x.numel() / x.size(-1), x.size(-1), eps,
                                       c10::cuda::getCurrentCUDAStream());
    TORCH_CHECK(status == cudaSuccess, cudaGetErrorString(status));
    return out;
}

PYBIND11_MODULE(TORCH_EXTENSION_NAME, module) {
    module.def("rmsnorm", &rmsnorm, pybind11::arg("x"), pybind11::arg("weight"),
               pybind11::arg("eps") = 1e-6);
}
