// Preloaded into a tool, it prints "step: NAME" before each call that changes a
// disk, and interrupts the tool at one of them.
//
//   INTERRUPT_STEP    which one, from 1
//   INTERRUPT_CALL    if set, only calls of this name are steps
//   INTERRUPT_SIGNAL  the signal to send; without it the disk is full from
//   there NO_UNNAMED_FILES  refuses O_TMPFILE, as NFS does
#undef _FORTIFY_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define REAL(name) ((__typeof__(&(name)))dlsym(RTLD_NEXT, #name))

static int setting(const char* name) {
  const char* text = getenv(name);
  return text ? (int)strtol(text, NULL, 10) : 0;
}

// False where the call must fail.
static bool step(const char* name) {
  static _Atomic int count;
  const char* only = getenv("INTERRUPT_CALL");
  if (only && strcmp(only, name) != 0) return true;
  dprintf(STDERR_FILENO, "step: %s\n", name);
  int chosen = setting("INTERRUPT_STEP");
  if (++count < chosen || !chosen) return true;
  int number = setting("INTERRUPT_SIGNAL");
  if (number) return raise(number) == 0;
  errno = ENOSPC;
  return false;
}

static bool is_on_disk(int descriptor) {
  char path[sizeof "/proc/self/fd/-2147483648"];
  char target[sizeof "/memfd:"] = "";
  snprintf(path, sizeof path, "/proc/self/fd/%d", descriptor);
  return descriptor > STDERR_FILENO &&
         readlink(path, target, sizeof target - 1) > 0 && target[0] == '/' &&
         strcmp(target, "/memfd:") != 0;
}

// The C library's own writes cannot be replaced, but their file can.
static void step_of_stream(const char* name, FILE* stream) {
  int descriptor = fileno(stream);
  if (descriptor < 0 || !is_on_disk(descriptor) ||
      (fcntl(descriptor, F_GETFL) & O_ACCMODE) == O_RDONLY || step(name)) {
    return;
  }
  int full = REAL(open)("/dev/full", O_WRONLY);
  dup2(full, descriptor);
  close(full);
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
int open(const char* path, int flags, ...) {
  bool is_unnamed = (flags & O_TMPFILE) == O_TMPFILE;
  if (!is_unnamed && !(flags & O_CREAT)) return REAL(open)(path, flags);
  va_list arguments;
  va_start(arguments, flags);
  mode_t mode = va_arg(arguments, mode_t);
  va_end(arguments);
  if (is_unnamed && setting("NO_UNNAMED_FILES")) {
    errno = EOPNOTSUPP;
    return -1;
  }
  bool is_new = access(path, F_OK) != 0 || is_unnamed;
  return !is_new || step("open") ? REAL(open)(path, flags, mode) : -1;
}

ssize_t write(int descriptor, const void* bytes, size_t size) {
  if (!is_on_disk(descriptor)) return REAL(write)(descriptor, bytes, size);
  ssize_t half = REAL(write)(descriptor, bytes, size / 2);
  if (half < 0 || !step("write")) return half > 0 ? half : -1;
  return half + REAL(write)(descriptor, (const char*)bytes + half, size - half);
}

int fclose(FILE* stream) {
  step_of_stream("fclose", stream);
  return REAL(fclose)(stream);
}

int mkdir(const char* path, mode_t mode) {
  return access(path, F_OK) == 0 || step("mkdir") ? REAL(mkdir)(path, mode)
                                                  : -1;
}

int linkat(int from_folder, const char* from, int to_folder, const char* to,
           int flags) {
  return step("linkat") ? REAL(linkat)(from_folder, from, to_folder, to, flags)
                        : -1;
}

int rename(const char* from, const char* to) {
  return step("rename") ? REAL(rename)(from, to) : -1;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
