/* Preloaded: every Nth lock of a process fails with the given errno, as on a network mount. */
#include <errno.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

int flock(int descriptor, int operation) {
    static long calls;
    if (++calls % atol(getenv("SHIM_EVERY")) != 0) return syscall(SYS_flock, descriptor, operation);
    errno = atoi(getenv("SHIM_ERRNO"));
    return -1;
}
