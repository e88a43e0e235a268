#include "common/compiling.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "common/flags.h"

char* tc_find_cache_folder(void) {
  const char* own = getenv("TC_CACHE_DIR");
  if (own) return *own ? strdup(own) : NULL;
  const char* caches = getenv("XDG_CACHE_HOME");
  bool is_given = caches && *caches == '/';
  const char* parent = is_given ? caches : getenv("HOME");
  char* folder = NULL;
  if (!parent || !*parent ||
      asprintf(&folder, is_given ? "%s/tc" : "%s/.cache/tc", parent) < 0) {
    return NULL;
  }
  return folder;
}

bool tc_find_cache_limit(size_t* bytes) {
  const char* text = getenv("TC_CACHE_MIB");
  if (!text || !*text) return true;
  char* end = NULL;
  long long mebibytes = strtoll(text, &end, 10);
  if (*end || mebibytes < 1 || mebibytes > INT_MAX) return false;
  *bytes = (size_t)mebibytes << 20;
  return true;
}

int tc_read_cache_limit(const char* tool, size_t* bytes) {
  if (tc_find_cache_limit(bytes)) return TC_EXIT_SUCCESS;
  return tc_usage_error(tool,
                        "TC_CACHE_MIB must be a positive number, not '%s'",
                        getenv("TC_CACHE_MIB"));
}

bool tc_print_message(void* tool, const void* bytes, size_t size) {
  // A message with no place in the input comes from the tool itself.
  if (strncmp(bytes, "error: ", strlen("error: ")) == 0) {
    (void)fprintf(stderr, "%s: ", (const char*)tool);
  }
  return fwrite(bytes, 1, size, stderr) == size;
}

bool tc_is_same_file(const char* first, const char* second) {
  struct stat a;
  struct stat b;
  return stat(first, &a) == 0 && stat(second, &b) == 0 && S_ISREG(a.st_mode) &&
         a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

const char* tc_parameter_path(const char* flag_value) {
  size_t scope = strcspn(flag_value, "=/");
  return flag_value[scope] == '=' ? flag_value + scope + 1 : flag_value;
}
