/* Three GPUs: 0 is sound and has no ECC, 1 has ECC errors and is held in exclusive mode, 2 has fallen off the bus. */
#include <stdio.h>
#include <stdlib.h>

enum { OK, NOT_SUPPORTED = 3, TOO_SMALL = 7, LOST = 15 };
typedef unsigned long long wide;
struct process { unsigned pid; wide memory; unsigned instances[2]; };

int nvmlInitWithFlags(void) { return getenv("SHIM_NVML_STATUS") ? atoi(getenv("SHIM_NVML_STATUS")) : OK; }
int nvmlSystemGetDriverVersion(char *text) { return sprintf(text, "580.65.06") < 0; }
int nvmlDeviceGetCount_v2(unsigned *count) { return !(*count = 3); }
int nvmlDeviceGetName(long gpu, char *text) { return sprintf(text, "Test GPU") < 0; }
int nvmlDeviceGetUUID(long gpu, char *text) { return sprintf(text, "GPU-%ld", gpu) < 0; }

int nvmlDeviceGetCudaComputeCapability(long gpu, int *major, int *minor) { return *major = 7, *minor = 0; }
int nvmlDeviceGetMaxPcieLinkWidth(long gpu, unsigned *lanes) { return !(*lanes = 16); }

/* Both change from one reading to the next: GPU 0 slows down for one reading only, and GPU 1 stays hot. */
int nvmlDeviceGetCurrPcieLinkWidth(long gpu, unsigned *lanes) {
    static int readings;
    return !(*lanes = gpu ? 4 : readings++ == 1 ? 16 : 8);
}

int nvmlDeviceGetCurrentClocksThrottleReasons(long gpu, wide *reasons) {
    static int readings;
    return !(*reasons = gpu ? 0x24 : readings++ == 1 ? 0x8 : 0x4);
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, long *gpu) {
    *gpu = index;
    return index == 2 ? LOST : OK;
}

int nvmlDeviceGetMemoryInfo(long gpu, wide *memory) {
    memory[0] = 16ULL << 30;
    memory[1] = (gpu ? 4ULL : 16ULL) << 30;
    return OK;
}

int nvmlDeviceGetComputeMode(long gpu, unsigned *mode) {
    *mode = gpu ? 3 : 0;
    return OK;
}

int nvmlDeviceGetTotalEccErrors(long gpu, int uncorrected, int lifetime, wide *count) {
    *count = uncorrected && !lifetime ? 2 : 99;
    return gpu ? OK : NOT_SUPPORTED;
}

int nvmlDeviceGetComputeRunningProcesses_v3(long gpu, unsigned *count, struct process *list) {
    *count = gpu;
    if (gpu && !list) return TOO_SMALL;
    if (gpu) *list = (struct process){4242, 12ULL << 30};
    return OK;
}
