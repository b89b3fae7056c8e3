// For any GPU: each block adds up in its shared memory, and then into the result.
#include "module.cuh"

static __global__ void add_up(const float *values, size_t count, float *sum) {
    __shared__ float partial;
    if (threadIdx.x == 0)
        partial = 0;
    __syncthreads();
    atomicAdd(&partial, own_share(values, count));
    __syncthreads();
    if (threadIdx.x == 0)
        atomicAdd(sum, partial);
}

static void launch(const float *values, size_t count, float *sum, int threads) {
    add_up<<<BLOCKS, threads>>>(values, count, sum);
}

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "reducer._cuda", nullptr, 0, methods};
PyMODINIT_FUNC PyInit__cuda() { return PyModuleDef_Init(&definition); }
