// Takes a scratch file's path, then modules. Each must open, and be refused
// when cut to any length or with any one bit flipped outside its weights: from
// memory, and from a file.
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "require.h"
#include "tc/module_records.h"

// A module's bytes, and the same in a file.
typedef struct {
  char* bytes;
  size_t size;
  const char* path;
  int descriptor;
} copies;

static copies copy_module(const char* module_path, const char* scratch_path) {
  int descriptor = open(module_path, O_RDONLY);
  struct stat file;
  if (descriptor < 0 || fstat(descriptor, &file) != 0) abort();
  size_t size = (size_t)file.st_size;
  copies c = {
      mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE, descriptor, 0),
      size, scratch_path,
      open(scratch_path, O_WRONLY | O_CREAT | O_TRUNC, 0600)};
  close(descriptor);
  if (c.bytes == MAP_FAILED || c.descriptor < 0) abort();
  REQUIRE(write(c.descriptor, c.bytes, size) == file.st_size);
  return c;
}

// The weights come last, and opening a module does not read them.
static size_t start_of_weights(const copies* c) {
  tc_module* module = NULL;
  REQUIRE_OK(tc_module_from_bytes(c->bytes, c->size, NULL, &module));
  tc_module_free(module);
  REQUIRE_OK(tc_module_open(c->path, NULL, &module));
  size_t start = c->size;
  for (size_t i = 0; tc_module_section(module, i); i++) {
    const tc_file_section* section = tc_module_section(module, i);
    if (section->kind == TC_SECTION_WEIGHT_DATA) start = section->offset;
  }
  tc_module_free(module);
  return start;
}

static void require_refused(const copies* c, size_t size, const char* words,
                            size_t at) {
  // Flips are many, and a copy of each would take most of the test's time.
  tc_module_options options = {.size = sizeof options,
                               .borrows_bytes = size == c->size};
  for (int from_file = 0; from_file < 2; from_file++) {
    tc_module* module = NULL;
    tc_status status =
        from_file ? tc_module_open(c->path, NULL, &module)
                  : tc_module_from_bytes(c->bytes, size, &options, &module);
    if (module || tc_status_get_code(status) != TC_STATUS_BAD_MODULE ||
        !strstr(tc_status_message(status), words)) {
      fprintf(stderr, "damage at byte %zu gave '%s'\n", at,
              tc_status_message(status));
      exit(EXIT_FAILURE);
    }
    tc_status_free(status);
  }
}

static void set_byte(const copies* c, size_t at, int value) {
  c->bytes[at] = (char)value;
  REQUIRE(pwrite(c->descriptor, c->bytes + at, 1, (off_t)at) == 1);
}

static void flip_each_bit(const copies* c, size_t end) {
  for (size_t at = 0; at < end; at++) {
    char original = c->bytes[at];
    for (int bit = 0; bit < 8; bit++) {
      set_byte(c, at, original ^ (1 << bit));
      require_refused(c, c->size, "module", at);
    }
    set_byte(c, at, original);
  }
}

static void cut_to_each_length(const copies* c) {
  for (size_t size = c->size; size-- > 0;) {
    REQUIRE(ftruncate(c->descriptor, (off_t)size) == 0);
    require_refused(c, size, size ? "truncated module" : "empty", size);
  }
}

int main(int argc, char** argv) {
  for (int i = 2; i < argc; i++) {
    copies c = copy_module(argv[i], argv[1]);
    size_t end = start_of_weights(&c);
    flip_each_bit(&c, end);
    REQUIRE(start_of_weights(&c) == end);
    cut_to_each_length(&c);
    printf("refused %zu flips and %zu truncations\n", 8 * end, c.size);
    munmap(c.bytes, c.size);
    close(c.descriptor);
  }
  return EXIT_SUCCESS;
}
