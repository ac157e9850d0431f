// Preloaded into a process, logs the calls that change files in one folder, and makes one of them go wrong.
//
//   FAULT_FOLDER  The folder, as an absolute path without links. Calls outside it are left alone.
//   FAULT_LOG     A file that gets "CALL<tab>PATH<tab>NEW PATH" for each call that succeeded, with paths relative to
//                 the folder, and "fired" when the fault strikes. The new path is that of a rename or a link.
//   FAULT         What goes wrong: see `faults`. Without it, nothing does.
//   FAULT_STEP    An extended fnmatch pattern for "CALL<tab>PATH", and
//   FAULT_NTH     which of the calls that match it goes wrong, from 1.

#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

enum fault { NONE, KILL_BEFORE, KILL_AFTER, TORN, FULL, FULL_ONCE, IO_ERROR, SHORT, TRUNCATED, DENIED, FAULTS };

static const char *const faults[FAULTS] = {
    [NONE] = "",
    [KILL_BEFORE] = "kill-before",
    [KILL_AFTER] = "kill-after",
    [TORN] = "torn",           // Writes half, and is killed.
    [FULL] = "full",           // ENOSPC, and so for every later call that needs room.
    [FULL_ONCE] = "full-once", // ENOSPC.
    [IO_ERROR] = "io-error",   // EIO.
    [SHORT] = "short",         // Writes half, and says so.
    [TRUNCATED] = "truncated", // Writes half, and claims to have written all.
    [DENIED] = "denied",       // Succeeds, and reports EIO.
};

static const char *folder, *step;
static enum fault planned;
static long countdown;
static bool disk_is_full;
static int log_file = -1;
// Held through each watched call, so that the log has them in the order in which they took effect.
static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;

__attribute__((constructor)) static void configure(void) {
    folder = getenv("FAULT_FOLDER");
    log_file = syscall(SYS_openat, AT_FDCWD, getenv("FAULT_LOG"), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    if (!folder || log_file < 0) abort();
    const char *fault = getenv("FAULT");
    if (!fault) return;
    while (strcmp(faults[planned], fault) != 0) {
        if (++planned == FAULTS) abort();
    }
    step = getenv("FAULT_STEP");
    countdown = atol(getenv("FAULT_NTH"));
}

struct call {
    bool watched;
    enum fault fault;
    char line[2 * PATH_MAX];
};

// Appends the path of `name` in `directory`, or of `directory` itself, to the call's line if it is in the folder.
static bool append_path(struct call *call, int directory, const char *name) {
    char path[2 * PATH_MAX] = "", link[32];
    if (!name || name[0] != '/') {
        snprintf(link, sizeof link, "/proc/self/fd/%d", directory);
        if (readlink(directory == AT_FDCWD ? "/proc/self/cwd" : link, path, PATH_MAX) < 0) return false;
        if (name) strcat(path, "/");
    }
    if (name) strncat(path, name, PATH_MAX - 2);
    size_t length = folder ? strlen(folder) : 0;
    if (length == 0 || strncmp(path, folder, length) != 0 || (path[length] != '/' && path[length] != '\0')) return false;
    size_t used = strlen(call->line);
    snprintf(call->line + used, sizeof call->line - used - 1, "\t%s", path + length + (path[length] == '/'));
    return true;
}

static void record(const char *line) { syscall(SYS_write, log_file, line, strlen(line)); }

static void die(void) {
    kill(getpid(), SIGKILL);
    for (;;) pause();
}

// Returns whether the call should be made.
static bool begin(struct call *call, const char *kind, int directory, const char *name) {
    call->fault = NONE;
    strcpy(call->line, kind);
    call->watched = append_path(call, directory, name);
    if (!call->watched) return true;
    pthread_mutex_lock(&turn);
    if (planned != NONE && fnmatch(step, call->line, FNM_EXTMATCH) == 0 && --countdown == 0) {
        record("fired\n");
        call->fault = planned;
        disk_is_full = planned == FULL;
    } else if (disk_is_full && (!strcmp(kind, "create") || !strcmp(kind, "write") || !strcmp(kind, "mkdir"))) {
        call->fault = FULL;
    }
    if (call->fault == KILL_BEFORE) die();
    return call->fault != FULL && call->fault != FULL_ONCE && call->fault != IO_ERROR;
}

static ssize_t end(struct call *call, ssize_t result) {
    if (!call->watched) return result;
    int error = errno;
    if (result >= 0) record(strcat(call->line, "\n"));
    if (call->fault == KILL_AFTER || call->fault == TORN) die();
    if (call->fault == FULL || call->fault == FULL_ONCE) result = -1, error = ENOSPC;
    if (call->fault == IO_ERROR || call->fault == DENIED) result = -1, error = EIO;
    pthread_mutex_unlock(&turn);
    errno = error;
    return result;
}

// The body of a call on one path, and of one that gives a file a new name.
#define ON(kind, directory, name, action) \
    struct call call;                     \
    return end(&call, begin(&call, kind, directory, name) ? action : -1)
#define NAMING(kind, directory, name, new_directory, new_name, action) \
    struct call call;                                                  \
    bool go = begin(&call, kind, directory, name);                     \
    append_path(&call, new_directory, new_name);                       \
    return end(&call, go ? action : -1)

static int open_or_create(int directory, const char *name, int flags, va_list rest) {
    mode_t mode = (flags & O_CREAT) || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(rest, mode_t) : 0;
    if (!(flags & O_CREAT)) return syscall(SYS_openat, directory, name, flags, mode);
    ON("create", directory, name, syscall(SYS_openat, directory, name, flags, mode));
}

#define OPEN(directory)                                        \
    va_list rest;                                              \
    va_start(rest, flags);                                     \
    int result = open_or_create(directory, name, flags, rest); \
    va_end(rest);                                              \
    return result

int open(const char *name, int flags, ...) { OPEN(AT_FDCWD); }
int open64(const char *name, int flags, ...) { OPEN(AT_FDCWD); }
int openat(int directory, const char *name, int flags, ...) { OPEN(directory); }
int openat64(int directory, const char *name, int flags, ...) { OPEN(directory); }

ssize_t write(int file, const void *bytes, size_t length) {
    struct call call;
    if (!begin(&call, "write", file, NULL)) return end(&call, -1);
    bool half = call.fault == TORN || call.fault == SHORT || call.fault == TRUNCATED;
    ssize_t written = syscall(SYS_write, file, bytes, half ? (length + 1) / 2 : length);
    return end(&call, call.fault == TRUNCATED ? (ssize_t)length : written);
}

int fsync(int file) { ON("sync", file, NULL, syscall(SYS_fsync, file)); }
int fdatasync(int file) { ON("sync", file, NULL, syscall(SYS_fdatasync, file)); }
int mkdir(const char *name, mode_t mode) { ON("mkdir", AT_FDCWD, name, syscall(SYS_mkdirat, AT_FDCWD, name, mode)); }

int unlinkat(int directory, const char *name, int flags) {
    ON(flags & AT_REMOVEDIR ? "rmdir" : "unlink", directory, name, syscall(SYS_unlinkat, directory, name, flags));
}
int unlink(const char *name) { return unlinkat(AT_FDCWD, name, 0); }
int rmdir(const char *name) { return unlinkat(AT_FDCWD, name, AT_REMOVEDIR); }

int renameat2(int from, const char *name, int to, const char *new_name, unsigned flags) {
    NAMING("rename", from, name, to, new_name, syscall(SYS_renameat2, from, name, to, new_name, flags));
}
int rename(const char *name, const char *new_name) { return renameat2(AT_FDCWD, name, AT_FDCWD, new_name, 0); }

int linkat(int from, const char *name, int to, const char *new_name, int flags) {
    NAMING("link", from, name, to, new_name, syscall(SYS_linkat, from, name, to, new_name, flags));
}
