/* Preloaded: every open, stat and listing under SLOW_FOLDER waits SLOW_MICROSECONDS, as on a network mount,
   and leaves one letter in SLOW_LOG. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static void round_trip(const char *path, char letter) {
    const char *folder = getenv("SLOW_FOLDER");
    if (!path || strncmp(path, folder, strlen(folder))) return;
    int log = syscall(SYS_openat, AT_FDCWD, getenv("SLOW_LOG"), O_WRONLY | O_APPEND | O_CREAT, 0600);
    (void)!write(log, &letter, 1);
    close(log);
    usleep(atoi(getenv("SLOW_MICROSECONDS")));
}

/* Each of these takes a path first, and at most two more arguments that fit a register. */
#define DELAY(symbol, letter)                                             \
    long slow_##symbol(const char *path, long a, long b) __asm__(#symbol); \
    long slow_##symbol(const char *path, long a, long b) {                 \
        round_trip(path, letter);                                         \
        return ((long (*)(const char *, long, long))dlsym(RTLD_NEXT, #symbol))(path, a, b); \
    }

DELAY(open, 'o')
DELAY(open64, 'o')
DELAY(fopen, 'o')
DELAY(fopen64, 'o')
DELAY(opendir, 'l')
DELAY(stat, 's')
DELAY(stat64, 's')
DELAY(lstat, 's')
DELAY(lstat64, 's')
