/* Reads of files under BAD_DISK_PATH fail with EIO: the one numbered BAD_DISK_READ, and with BAD_DISK_STAYS all later. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int reads;

static int fails(int descriptor) {
    char link[64], path[4096] = "";
    const char *folder = getenv("BAD_DISK_PATH");
    snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
    if (!folder || readlink(link, path, sizeof path - 1) < 0 || strncmp(path, folder, strlen(folder))) return 0;
    int past = ++reads - atoi(getenv("BAD_DISK_READ"));
    if (past < 0 || (past > 0 && !getenv("BAD_DISK_STAYS"))) return 0;
    errno = EIO;
    return 1;
}

#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))

ssize_t read(int fd, void *to, size_t count) { return fails(fd) ? -1 : REAL(read)(fd, to, count); }
ssize_t pread(int fd, void *to, size_t count, off_t at) { return fails(fd) ? -1 : REAL(pread)(fd, to, count, at); }
ssize_t pread64(int fd, void *to, size_t count, off64_t at) { return pread(fd, to, count, at); }
size_t fread(void *to, size_t size, size_t count, FILE *file) {
    return fails(fileno(file)) ? 0 : REAL(fread)(to, size, count, file);
}
