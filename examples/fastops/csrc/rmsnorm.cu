// One block for each row. torch's headers stay out of this file, which keeps nvcc quick.
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include "rmsnorm.h"

namespace {

constexpr int THREADS = 256;

__device__ float widen(float value) { return value; }
__device__ float widen(__half value) { return __half2float(value); }
__device__ float widen(__nv_bfloat16 value) { return __bfloat162float(value); }
__device__ void store(float *to, float value) { *to = value; }
__device__ void store(__half *to, float value) { *to = __float2half(value); }
__device__ void store(__nv_bfloat16 *to, float value) { *to = __float2bfloat16(value); }

template <typename T>
__global__ void rmsnorm(const T *x, const T *weight, T *out, int width, float eps) {
    __shared__ float partial[THREADS / 32];
    const size_t start = size_t(blockIdx.x) * width;
    float sum = 0;
    for (int i = threadIdx.x; i < width; i += THREADS)
        sum += widen(x[start + i]) * widen(x[start + i]);
    for (int offset = 16; offset; offset /= 2)
        sum += __shfl_xor_sync(~0u, sum, offset);
    if (threadIdx.x % 32 == 0)
        partial[threadIdx.x / 32] = sum;
    __syncthreads();
    sum = 0;
    for (float each : partial)
        sum += each;
    const float scale = rsqrtf(sum / width + eps);
    for (int i = threadIdx.x; i < width; i += THREADS)
        store(out + start + i, widen(x[start + i]) * scale * widen(weight[i]));
}

template <typename T>
cudaError_t launch(const void *x, const void *weight, void *out, int rows, int width, float eps,
                   cudaStream_t stream) {
    rmsnorm<<<rows, THREADS, 0, stream>>>((const T *)x, (const T *)weight, (T *)out, width, eps);
    return cudaGetLastError();
}

}  // namespace

cudaError_t launch_rmsnorm(Element element, const void *x, const void *weight, void *out, int rows,
                           int width, float eps, cudaStream_t stream) {
    auto chosen = element == Element::Float  ? launch<float>
                  : element == Element::Half ? launch<__half>
                                             : launch<__nv_bfloat16>;
    return chosen(x, weight, out, rows, width, eps, stream);
}
