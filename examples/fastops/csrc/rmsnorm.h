#pragma once
#include <cuda_runtime_api.h>

enum class Element { Float, Half, BFloat16 };

cudaError_t launch_rmsnorm(Element element, const void *x, const void *weight, void *out, int rows,
                           int width, float eps, cudaStream_t stream);
