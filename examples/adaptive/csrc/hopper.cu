// For Hopper: a cluster of eight blocks adds up in the shared memory of its first.
#include "module.cuh"

#include <cooperative_groups.h>

static __global__ void __cluster_dims__(8) add_up(const float *values, size_t count, float *sum) {
    __shared__ float partial;
    auto cluster = cooperative_groups::this_cluster();
    if (threadIdx.x == 0)
        partial = 0;
    cluster.sync();
    atomicAdd(cluster.map_shared_rank(&partial, 0), own_share(values, count));
    cluster.sync();
    if (cluster.thread_rank() == 0)
        atomicAdd(sum, partial);
}

static void launch(const float *values, size_t count, float *sum, int threads) {
    add_up<<<BLOCKS, threads>>>(values, count, sum);
}

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "reducer._hopper", nullptr, 0, methods};
PyMODINIT_FUNC PyInit__hopper() { return PyModuleDef_Init(&definition); }
