#include "link/binary.h"

#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "bridge/toolchain.h"
#include "link/scratch_folder.h"

void free_binary(Binary* binary) {
  free(binary->code.data);
  free(binary->ptx.data);
}

static bool link_objects(const Text* objects, int count, const char* extra,
                         MlirLocation loc, Text* out) {
  ScratchFolder folder;
  if (!open_scratch_folder(&folder, loc)) return false;
  const char* linked = scratch_path(&folder, "linked");
  const char* flags[] = {"ld.lld",      "-shared", "-Bsymbolic",
                         "--threads=1", "-o",      linked};
  ARRAY(const char*) argv = {0};
  for (int i = 0; i < COUNT_OF(flags); i++) PUSH(argv, flags[i]);
  bool ok = true;
  for (int i = 0; ok && i < count; i++) {
    const char* path = scratch_path(&folder, "o");
    PUSH(argv, path);
    ok = write_scratch_file(&folder, path, &objects[i]);
  }
  PUSH(argv, extra);
  Text messages = {0};
  if (ok &&
      !bridge_run_lld(argv.count, argv.items, append_callback, &messages)) {
    ok = error_at(loc, "linking failed: %s", messages.data);
  }
  ok = ok && read_scratch_file(&folder, linked, out);
  free(messages.data);
  free((void*)argv.items);
  close_scratch_folder(&folder);
  return ok;
}

// compiler-rt has the conversions of small floats that a CPU may lack.
bool link_host_objects(const Text* objects, int count, MlirLocation loc,
                       Text* out) {
  return link_objects(objects, count, TC_BUILTINS_ARCHIVE, loc, out);
}

// The unsigned value of a key in a code object's MessagePack note.
static int64_t note_value(const Text* code, const char* key) {
  enum { LARGEST_FIXINT = 0x7f, UINT8 = 0xcc };
  const unsigned char* at = memmem(code->data, code->length, key, strlen(key));
  if (!at) return 0;
  at += strlen(key);
  if (*at <= LARGEST_FIXINT) return *at;
  int64_t value = 0;
  for (int i = 1; i <= 1 << ((*at - UINT8) & 3); i++)
    value = value << 8 | at[i];
  return value;
}

static bool build_hsaco(Unit* unit, Binary* out) {
  Text object = {0};
  bool ok = append_object(unit, &object) &&
            link_objects(&object, 1, "--no-undefined", unit->loc, &out->code);
  free(object.data);
  if (!ok) return false;
  out->registers = note_value(&out->code, ".vgpr_count");
  out->spill_bytes = 4 * note_value(&out->code, ".vgpr_spill_count");
  return true;
}

static char* executable_in(const char* folder, size_t length,
                           const char* name) {
  if (length == 0) return NULL;
  char* path = format_string("%.*s/%s", (int)length, folder, name);
  if (access(path, X_OK) == 0) return path;
  free(path);
  return NULL;
}

// CUDA_HOME and CUDA_PATH, where set, replace the default.
char* find_ptxas(void) {
  const char* toolkit = getenv("CUDA_HOME");
  if (!toolkit) toolkit = getenv("CUDA_PATH");
  char* found =
      toolkit ? executable_in(toolkit, strlen(toolkit), "bin/ptxas") : NULL;
  const char* search = getenv("PATH");
  while (!found && search && *search) {
    size_t length = strcspn(search, ":");
    found = executable_in(search, length, "ptxas");
    search += length + (search[length] == ':');
  }
  if (found || toolkit) return found;
  toolkit = "/usr/local/cuda";
  return executable_in(toolkit, strlen(toolkit), "bin/ptxas");
}

bool check_assembler(const Target* target, MlirLocation loc) {
  if (target->driver != TC_DRIVER_CUDA) return true;
  char* ptxas = find_ptxas();
  bool found = ptxas != NULL;
  free(ptxas);
  return found ||
         error_at(
             loc,
             "%s needs ptxas: install the CUDA Toolkit, version 12 or later "
             "(https://developer.nvidia.com/cuda-downloads), and put its bin "
             "folder on PATH or set CUDA_HOME",
             target->name);
}

// Both of the program's streams go to `log`.
static bool run_program(char* const* argv, const char* log, MlirLocation loc,
                        bool* succeeded) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, log,
                                   O_WRONLY | O_CREAT, S_IRUSR | S_IWUSR);
  posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
  pid_t child = 0;
  int error = posix_spawn(&child, argv[0], &actions, NULL, argv, environ);
  posix_spawn_file_actions_destroy(&actions);
  int status = 0;
  if (!error && TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) < 0)
    error = errno;
  if (error)
    return error_at(loc, "cannot run %s: %s", argv[0], strerror(error));
  *succeeded = WIFEXITED(status) && WEXITSTATUS(status) == 0;
  return true;
}

// ptxas reports "Used 58 registers" and "0 bytes spill stores".
static int64_t number_before(const Text* report, const char* words) {
  const char* at = strstr(report->data, words);
  if (!at) return 0;
  while (at > report->data && at[-1] != ' ') at--;
  return strtoll(at, NULL, 10);
}

static bool run_ptxas(const Unit* unit, ScratchFolder* folder, Binary* out) {
  char* source = scratch_path(folder, "ptx");
  char* cubin = scratch_path(folder, "cubin");
  char* log = scratch_path(folder, "log");
  char* ptxas = find_ptxas();
  char* arch = format_string("-arch=%s", unit->target->arch);
  char* argv[] = {ptxas, "-v", arch, source, "-o", cubin, NULL};
  Text report = {0};
  bool assembled = false;
  bool ok = ptxas && write_scratch_file(folder, source, &out->ptx) &&
            run_program(argv, log, unit->loc, &assembled) &&
            read_scratch_file(folder, log, &report);
  if (ok && !assembled)
    ok = error_at(unit->loc, "%s failed: %s", ptxas, report.data);
  if (ok) {
    out->registers = number_before(&report, " registers");
    out->spill_bytes = number_before(&report, " bytes spill stores");
    ok = read_scratch_file(folder, cubin, &out->code);
  }
  free(report.data);
  free(arch);
  free(ptxas);
  return ok;
}

static bool build_cubin(Unit* unit, Binary* out) {
  ScratchFolder folder;
  if (!append_assembly(unit, &out->ptx) ||
      !open_scratch_folder(&folder, unit->loc)) {
    return false;
  }
  bool ok = run_ptxas(unit, &folder, out);
  close_scratch_folder(&folder);
  return ok;
}

static bool build_simulator_image(Unit* unit, Binary* out) {
  Text object = {0};
  bool ok = append_object(unit, &object) &&
            link_host_objects(&object, 1, unit->loc, &out->code);
  free(object.data);
  return ok;
}

bool build_binary(Unit* unit, Binary* out) {
  switch (unit->target->driver) {
    case TC_DRIVER_CUDA:
      return build_cubin(unit, out);
    case TC_DRIVER_ROCM:
      return build_hsaco(unit, out);
    case TC_DRIVER_SIM:
      return build_simulator_image(unit, out);
    default:
      return append_object(unit, &out->code);
  }
}
