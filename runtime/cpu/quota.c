// /proc/self/cgroup names the process's group in each hierarchy, and
// /proc/self/mountinfo says where that hierarchy's folders are.
#include "cpu/quota.h"

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
  bool is_v2;
  const char* group;  // the topmost one that the mount shows
  const char* folder;
} cgroup_mount;

static FILE* open_in(const char* folder, const char* name) {
  char path[PATH_MAX];
  int length = snprintf(path, sizeof path, "%s/%s", folder, name);
  return length < PATH_MAX ? fopen(path, "re") : NULL;
}

// The word at `position` in the file's first line. 0 where that is no number.
static int64_t read_number(const char* folder, const char* name, int position) {
  FILE* file = open_in(folder, name);
  if (!file) return 0;
  char line[64];
  char* rest = fgets(line, sizeof line, file);
  fclose(file);
  while (position-- > 0) strsep(&rest, " ");
  return rest ? strtoll(rest, NULL, 10) : 0;
}

// A thread too many would have them all stopped for a part of each period.
static size_t limit_in(const char* folder, bool is_v2) {
  int64_t quota =
      read_number(folder, is_v2 ? "cpu.max" : "cpu.cfs_quota_us", 0);
  int64_t period = is_v2 ? read_number(folder, "cpu.max", 1)
                         : read_number(folder, "cpu.cfs_period_us", 0);
  if (quota <= 0 || period <= 0) return SIZE_MAX;
  return quota < period ? 1 : (size_t)(quota / period);
}

static bool lists_cpu(char* controllers) {
  while (controllers) {
    if (strcmp(strsep(&controllers, ","), "cpu") == 0) return true;
  }
  return false;
}

// In place: the kernel writes a space in a path as \040.
static char* unescape(char* path) {
  char* out = path;
  for (const char* at = path; *at; at++) {
    if (*at == '\\' && strspn(at + 1, "01234567") >= 3) {
      *out++ = (char)((at[1] & 7) << 6 | (at[2] & 7) << 3 | (at[3] & 7));
      at += 3;
    } else {
      *out++ = *at;
    }
  }
  *out = '\0';
  return path;
}

// "ID PARENT DEVICE GROUP FOLDER ... - TYPE SOURCE OPTIONS". False for a mount
// that holds no quotas.
static bool parse_mount(char* line, cgroup_mount* out) {
  char* details = strstr(line, " - ");
  if (!details) return false;
  *details = '\0';
  details += strlen(" - ");
  const char* type = strsep(&details, " ");
  strsep(&details, " ");
  out->is_v2 = strcmp(type, "cgroup2") == 0;
  if (!out->is_v2 &&
      (strcmp(type, "cgroup") != 0 || !lists_cpu(strsep(&details, "\n")))) {
    return false;
  }
  for (int i = 0; i < 3; i++) strsep(&line, " ");
  char* group = strsep(&line, " ");
  char* folder = strsep(&line, " ");
  if (!folder) return false;
  out->group = unescape(group);
  out->folder = unescape(folder);
  return true;
}

// Null where the mount does not show the group.
static const char* path_below(const cgroup_mount* mount, const char* group) {
  size_t length = strcmp(mount->group, "/") == 0 ? 0 : strlen(mount->group);
  bool is_below = strncmp(group, mount->group, length) == 0 &&
                  (group[length] == '/' || group[length] == '\0');
  return is_below && !strstr(group, "/../") ? group + length : NULL;
}

static size_t least(size_t a, size_t b) { return a < b ? a : b; }

static size_t limit_in_mount(const char* root, const cgroup_mount* mount,
                             const char* group) {
  const char* below = path_below(mount, group);
  char folder[PATH_MAX];
  if (!below || snprintf(folder, sizeof folder, "%s%s%s", root, mount->folder,
                         below) >= PATH_MAX) {
    return SIZE_MAX;
  }
  char* top = folder + strlen(root) + strlen(mount->folder);
  size_t limit = limit_in(folder, mount->is_v2);
  for (char* slash; (slash = strrchr(top, '/'));) {
    *slash = '\0';
    limit = least(limit, limit_in(folder, mount->is_v2));
  }
  return limit;
}

static size_t limit_of_group(const char* root, const char* group, bool is_v2) {
  FILE* mounts = open_in(root, "proc/self/mountinfo");
  if (!mounts) return SIZE_MAX;
  size_t limit = SIZE_MAX;
  char* line = NULL;
  for (size_t room = 0; getline(&line, &room, mounts) > 0;) {
    cgroup_mount mount;
    if (parse_mount(line, &mount) && mount.is_v2 == is_v2) {
      limit = least(limit, limit_in_mount(root, &mount, group));
    }
  }
  free(line);
  fclose(mounts);
  return limit;
}

size_t tc_threads_within_quota(const char* root) {
  FILE* groups = open_in(root, "proc/self/cgroup");
  if (!groups) return SIZE_MAX;
  size_t limit = SIZE_MAX;
  char* line = NULL;
  // "ID:CONTROLLERS:GROUP", with no controllers in version 2.
  for (size_t room = 0; getline(&line, &room, groups) > 0;) {
    char* rest = line;
    strsep(&rest, ":");
    char* controllers = strsep(&rest, ":");
    if (!rest) continue;
    bool is_v2 = *controllers == '\0';
    if (is_v2 || lists_cpu(controllers)) {
      limit = least(limit, limit_of_group(root, strsep(&rest, "\n"), is_v2));
    }
  }
  free(line);
  fclose(groups);
  return limit;
}
