/* Preloaded into a process to make its file I/O fail. It covers SQLite's calls and our own alike.
 *
 * FAULT_AT=n     the nth write, truncate or sync of a file fails with EIO, and says so on stderr
 * FAULT_STAYS=1  so does every later one
 * FAULT_NO_SYNC  syncs report success and do nothing
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static int fails(int fd) {
    static long calls;
    const char *at = getenv("FAULT_AT");
    struct stat file;
    if (!at || fstat(fd, &file) || !(S_ISREG(file.st_mode) || S_ISDIR(file.st_mode))) return 0;
    long call = __atomic_add_fetch(&calls, 1, __ATOMIC_SEQ_CST);
    if (call == atol(at)) syscall(SYS_write, 2, "fault injected\n", 15);
    else if (call < atol(at) || !getenv("FAULT_STAYS")) return 0;
    errno = EIO;
    return 1;
}

#define REAL(name) ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))

ssize_t write(int fd, const void *data, size_t size) { return fails(fd) ? -1 : REAL(write)(fd, data, size); }
ssize_t pwrite64(int fd, const void *data, size_t size, off64_t at) { return fails(fd) ? -1 : REAL(pwrite64)(fd, data, size, at); }
int ftruncate64(int fd, off64_t size) { return fails(fd) ? -1 : REAL(ftruncate64)(fd, size); }
int fsync(int fd) { return fails(fd) ? -1 : getenv("FAULT_NO_SYNC") ? 0 : REAL(fsync)(fd); }
int fdatasync(int fd) { return fails(fd) ? -1 : getenv("FAULT_NO_SYNC") ? 0 : REAL(fdatasync)(fd); }
