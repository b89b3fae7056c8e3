/* A stand-in for the CUDA driver on which Triton can load and launch kernels. Nothing runs.
 * FAKE_CUDA_SM is the one device's arch, such as 90. The test adds every other call as a success. */
#include <stdio.h>
#include <stdlib.h>

int cuDriverGetVersion(int *version) { return *version = 13000, 0; }
int cuDeviceGetCount(int *count) { return *count = 1, 0; }
int cuDeviceGet(int *device, int ordinal) { return *device = 0, 0; }
int cuCtxGetDevice(int *device) { return *device = 0, 0; }
int cuCtxGetCurrent(long *context) { return *context = 1, 0; }
int cuModuleLoadData(long *module, const void *image) { return *module = 1, 0; }
int cuModuleGetFunction(long *function, long module, const char *name) { return *function = 1, 0; }
int cuFuncGetAttribute(int *value, int attribute, long function) { return *value = 1024, 0; }

int cuDeviceGetName(char *name, int size, int device) {
    return snprintf(name, size, "Stand-in"), 0;
}

int cuDeviceGetAttribute(int *value, int attribute, int device) {
    int sm = atoi(getenv("FAKE_CUDA_SM"));
    switch (attribute) {
    case 75: return *value = sm / 10, 0;
    case 76: return *value = sm % 10, 0;
    case 97: return *value = 166912, 0;
    }
    return *value = 32, 0;
}

int cuLaunchKernelEx(void) { return puts("launched"), fflush(stdout), 0; }
