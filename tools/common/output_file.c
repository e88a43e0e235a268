#include "common/output_file.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <linux/magic.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <unistd.h>

#include "common/temporary_name.h"

void tc_guard_output_files(void) {
  signal(SIGXFSZ, SIG_IGN);
  tc_remove_temporaries_on_signals();
}

typedef struct {
  char text[PATH_MAX];
} path_text;

static path_text folder_of(const char* path) {
  path_text copy;
  path_text folder;
  snprintf(copy.text, sizeof copy.text, "%s", path);
  snprintf(folder.text, sizeof folder.text, "%s", dirname(copy.text));
  return folder;
}

static bool is_in_proc(const char* path) {
  struct statfs system;
  return statfs(folder_of(path).text, &system) == 0 &&
         system.f_type == PROC_SUPER_MAGIC;
}

// Unlike realpath, it needs no file at the end, and stops at a link in /proc,
// which stands for an open file and not for a name. The caller frees.
static char* follow_links(const char* start) {
  enum { MOST_LINKS = 40 };  // as in Linux
  char* path = strdup(start);
  for (int i = 0; path && i < MOST_LINKS && !is_in_proc(path); i++) {
    path_text target = {0};
    if (readlink(path, target.text, sizeof target.text - 1) < 0) break;
    char* next = NULL;
    if (target.text[0] == '/') {
      next = strdup(target.text);
    } else if (asprintf(&next, "%s/%s", folder_of(path).text, target.text) <
               0) {
      next = NULL;
    }
    free(path);
    path = next;
  }
  return path;
}

// A file with no name goes with the process, however that ends. It holds a
// descriptor until it is committed, so half of those are left for other uses.
static int create_unnamed(tc_output_file* file, mode_t mode) {
  int descriptor =
      open(folder_of(file->path).text, O_TMPFILE | O_WRONLY | O_CLOEXEC, mode);
  if (descriptor < 0) return -1;
  if (descriptor < sysconf(_SC_OPEN_MAX) / 2) {
    int kept = fcntl(descriptor, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    file->unnamed = kept < 0 ? 0 : kept;
  }
  if (file->unnamed) return descriptor;
  close(descriptor);
  return -1;
}

// For file systems that have no unnamed files, such as NFS.
static int create_named(tc_output_file* file, mode_t mode) {
  file->temporary = tc_temporary_name_new(folder_of(file->path).text);
  if (!file->temporary) return -1;
  return open(file->temporary->path, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC,
              mode);
}

// Each may be refused, by the file system or for want of rights, which is no
// reason to fail.
static void copy_owner_and_mode(int descriptor, const struct stat* old) {
  if (fchown(descriptor, old->st_uid, old->st_gid) != 0)
    (void)!fchown(descriptor, (uid_t)-1, old->st_gid);
  (void)fchmod(descriptor, old->st_mode & ACCESSPERMS);
}

// `old` is NULL where there is no file yet.
static FILE* open_replacement(tc_output_file* file, const struct stat* old) {
  mode_t mode = old ? S_IRUSR | S_IWUSR : DEFFILEMODE;
  int descriptor = create_unnamed(file, mode);
  if (descriptor < 0) descriptor = create_named(file, mode);
  if (descriptor < 0) return NULL;
  if (old) copy_owner_and_mode(descriptor, old);
  FILE* stream = fdopen(descriptor, "wb");
  if (!stream) close(descriptor);
  return stream;
}

bool tc_output_file_open(tc_output_file* file, const char* path) {
  *file = (tc_output_file){0};
  if (!strcmp(path, "-") || !strcmp(path, "/dev/stdout")) {
    file->stream = stdout;
    return true;
  }
  struct stat status;
  bool exists = stat(path, &status) == 0;
  if (!exists && (errno != ENOENT || !*path)) return false;
  file->path = follow_links(path);
  if (!file->path) return false;
  if ((exists && !S_ISREG(status.st_mode)) || is_in_proc(file->path)) {
    tc_output_file_discard(file);
    file->stream = fopen(path, "wbe");
  } else {
    file->stream = open_replacement(file, exists ? &status : NULL);
  }
  if (!file->stream) tc_output_file_discard(file);
  return file->stream != NULL;
}

bool tc_output_file_finish(tc_output_file* file) {
  FILE* stream = file->stream;
  if (!stream) return true;
  file->stream = NULL;
  bool written = !ferror(stream);
  return (stream == stdout ? fflush(stream) : fclose(stream)) == 0 && written;
}

static bool link_unnamed(const tc_output_file* file, const char* path) {
  char source[sizeof "/proc/self/fd/-2147483648"];
  snprintf(source, sizeof source, "/proc/self/fd/%d", file->unnamed);
  return linkat(AT_FDCWD, source, AT_FDCWD, path, AT_SYMLINK_FOLLOW) == 0;
}

// A link cannot replace a file, so there it goes to a name that is renamed.
static bool give_name(tc_output_file* file) {
  if (file->unnamed) {
    if (link_unnamed(file, file->path)) return true;
    if (errno != EEXIST) return false;
    file->temporary = tc_temporary_name_new(folder_of(file->path).text);
    if (!file->temporary || !link_unnamed(file, file->temporary->path))
      return false;
  }
  if (rename(file->temporary->path, file->path) != 0) return false;
  tc_temporary_name_free(file->temporary);
  file->temporary = NULL;
  return true;
}

bool tc_output_file_commit(tc_output_file* file) {
  bool committed =
      tc_output_file_finish(file) && (!file->path || give_name(file));
  tc_output_file_discard(file);
  return committed;
}

void tc_output_file_discard(tc_output_file* file) {
  int cause = errno;
  tc_output_file_finish(file);
  if (file->unnamed) close(file->unnamed);
  if (file->temporary) unlink(file->temporary->path);
  tc_temporary_name_free(file->temporary);
  free(file->path);
  *file = (tc_output_file){0};
  errno = cause;
}

bool tc_write_file(const char* path, const void* data, size_t size) {
  tc_output_file file;
  if (!tc_output_file_open(&file, path)) return false;
  if (size > 0) fwrite(data, 1, size, file.stream);
  return tc_output_file_commit(&file);
}
