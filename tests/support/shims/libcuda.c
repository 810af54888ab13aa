/* A driver that supports the CUDA release SHIM_CUDA, and answers every other call with SHIM_STATUS. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>

int cuInit(void) {
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    if (visible && strcmp(visible, "0,0") == 0) return 101;
    int status = atoi(getenv("SHIM_STATUS"));
    return status < 0 ? raise(-status) : status;
}

int cuDriverGetVersion(int *release) { return !(*release = atoi(getenv("SHIM_CUDA"))); }

/* The CUDA runtime looks up everything through this, itself included. */
int cuGetProcAddress(const char *symbol, void **address) {
    *address = cuInit;
    if (strcmp(symbol, "cuDriverGetVersion") == 0) *address = cuDriverGetVersion;
    if (strcmp(symbol, "cuGetProcAddress") == 0) *address = cuGetProcAddress;
    return 0;
}

int cuGetProcAddress_v2(const char *, void **) __attribute__((alias("cuGetProcAddress")));
