#include "bisect/reproducer.h"

#include <errno.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "run/npy.h"
#include "run/run.h"
#include "run/tensor_spec.h"

// As --output spells it: "@", and then a path.
typedef struct {
  char text[PATH_MAX + sizeof(tc_short_text) + 2];
} file_spec;

static file_spec file_in(const char* folder, const char* name) {
  file_spec spec;
  snprintf(spec.text, sizeof spec.text, "@%s/%s", folder, name);
  return spec;
}

static bool cannot_write(const char* path) {
  return FAIL("cannot write %s: %s", path, strerror(errno));
}

static bool write_text(const char* folder, const char* name, const char* text) {
  file_spec spec = file_in(folder, name);
  return tc_write_file(spec.text + 1, text, strlen(text)) ||
         cannot_write(spec.text + 1);
}

static tc_short_text tensor_file(const char* role, size_t index,
                                 const host_tensor* tensor) {
  tc_short_text name;
  snprintf(name.text, sizeof name.text, "%s-%zu.%s", role, index,
           npy_has_type(tensor->type.element_type) ? "npy" : "bin");
  return name;
}

static bool write_tensors(const char* folder, const char* role,
                          const host_tensor* tensors, size_t count) {
  bool ok = true;
  for (size_t i = 0; ok && tensors && i < count; i++) {
    file_spec spec = file_in(folder, tensor_file(role, i, &tensors[i]).text);
    tc_output_file file = {0};
    problem_text problem;
    ok = (spec_write(spec.text, &tensors[i], &file, &problem) &&
          tc_output_file_commit(&file)) ||
         cannot_write(spec.text + 1);
    tc_output_file_discard(&file);
  }
  return ok;
}

static void print_flags(FILE* stream, const char* flag, const char* role,
                        const host_tensor* tensors, size_t count) {
  for (size_t i = 0; tensors && i < count; i++) {
    fprintf(stream, " \\\n  %s=%s=@%s", flag,
            tc_tensor_type_text(&tensors[i].type).text,
            tensor_file(role, i, &tensors[i]).text);
  }
}

static bool write_script(const char* path, const reproducer* r) {
  tc_output_file file = {0};
  if (!tc_output_file_open(&file, path)) return cannot_write(path);
  fputs(
      "#!/bin/sh\n"
      "# Runs the kernel alone on the inputs that it got, and fails while it "
      "is wrong.\n"
      "set -e\n"
      "cd -- \"$(dirname -- \"$0\")\"\n"
      "tc-compile kernel.mlir -o kernel.tcm\n",
      file.stream);
  fprintf(file.stream, "tc-run kernel.tcm --atol=%.9g --rtol=0", r->atol);
  print_flags(file.stream, "--input", "input", r->inputs, r->input_count);
  print_flags(file.stream, "--expect", "expected", r->expected,
              r->output_count);
  fputs(" \"$@\"\n", file.stream);
  return tc_output_file_commit(&file) || cannot_write(path);
}

// The script comes last, so one that is there has all its files.
bool write_reproducer(const char* folder, const reproducer* r) {
  if (mkdir(folder, ACCESSPERMS) != 0 && errno != EEXIST)
    return cannot_write(folder);
  file_spec script = file_in(folder, "run.sh");
  if (unlink(script.text + 1) != 0 && errno != ENOENT)
    return cannot_write(script.text + 1);
  return write_text(folder, "kernel.mlir", r->program) &&
         (!r->reference ||
          write_text(folder, "reference.mlir", r->reference)) &&
         write_tensors(folder, "input", r->inputs, r->input_count) &&
         write_tensors(folder, "expected", r->expected, r->output_count) &&
         write_tensors(folder, "got", r->got, r->output_count) &&
         write_script(script.text + 1, r);
}
