/* A stand-in for the CUDA driver, steered by variables:
 *   FAKE_CUDA_DEVICES  name|major|minor|SMs|shared memory|L2[|memory], separated by ;
 *   FAKE_CUDA_VERSION  13000 by default
 *   FAKE_CUDA_FAIL     what cuInit does: an error number, crash or hang. 34 fails every call.
 * CUDA_VISIBLE_DEVICES takes indices, or GPU-<index> in place of UUIDs. */
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static struct { char name[200]; int major, minor, sms, smem, l2; size_t memory; } all[16];
static int visible[16], count;
static __thread uintptr_t current;
int fake_retains, fake_sets, fake_queries;

static const char *env(const char *name, const char *otherwise) {
    return getenv(name) ? getenv(name) : otherwise;
}

int cuDriverGetVersion(int *version) {
    *version = atoi(env("FAKE_CUDA_VERSION", "13000"));
    return strcmp(env("FAKE_CUDA_FAIL", ""), "34") ? 0 : 34;
}

int cuInit(unsigned flags) {
    const char *fail = env("FAKE_CUDA_FAIL", "0");
    int total = 0;
    puts("a driver may print things");
    fflush(stdout);
    if (!strcmp(fail, "crash"))
        raise(SIGSEGV);
    while (!strcmp(fail, "hang"))
        sleep(60);
    if (atoi(fail))
        return atoi(fail);
    for (char *d = strtok(strdup(env("FAKE_CUDA_DEVICES", "")), ";"); d; d = strtok(NULL, ";"), total++)
        sscanf(d, "%199[^|]|%d|%d|%d|%d|%d|%zu", all[total].name, &all[total].major, &all[total].minor,
               &all[total].sms, &all[total].smem, &all[total].l2, &all[total].memory);
    count = 0;
    char *mask = strdup(env("CUDA_VISIBLE_DEVICES", "0,1,2,3,4,5,6,7"));
    for (char *item = strtok(mask, ","); item; item = strtok(NULL, ",")) {
        int index = atoi(strncmp(item, "GPU-", 4) ? item : item + 4);
        if (index >= 0 && index < total)
            visible[count++] = index;
    }
    return count ? 0 : 100;
}

int cuDeviceGetCount(int *result) { return *result = count, 0; }
int cuDeviceGet(int *device, int ordinal) { return *device = ordinal, ordinal < count ? 0 : 101; }
int cuDeviceGetName(char *name, int size, int device) {
    return snprintf(name, size, "%s", all[visible[device]].name), 0;
}

/* An H200's memory, unless the device gives its own. */
int cuDeviceTotalMem_v2(size_t *bytes, int device) {
    size_t given = all[visible[device]].memory;
    fake_queries++;
    return *bytes = given ? given : 150109880320, 0;
}

int cuDeviceGetAttribute(int *value, int attribute, int device) {
    int d = visible[device];
    fake_queries++;
    switch (attribute) {
    case 75: return *value = all[d].major, 0;
    case 76: return *value = all[d].minor, 0;
    case 16: return *value = all[d].sms, 0;
    case 10: return *value = 32, 0;
    case 97: return *value = all[d].smem, 0;
    case 38: return *value = all[d].l2, 0;
    case 150: return *value = 333824, atoi(env("FAKE_CUDA_VERSION", "13000")) >= 13040 ? 0 : 1;
    }
    return 1;
}

/* A device's primary context is 0x100 plus its ordinal; a stream's is its handle plus 1. */
int cuCtxGetCurrent(uintptr_t *context) { return *context = current, 0; }
int cuCtxSetCurrent(uintptr_t context) { return fake_sets++, current = context, 0; }
int cuStreamGetCtx(uintptr_t stream, uintptr_t *context) { return *context = stream + 1, 0; }
int cuDevicePrimaryCtxRetain(uintptr_t *context, int device) {
    return fake_retains++, *context = 0x100 + device, 0;
}
