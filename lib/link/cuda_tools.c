#include "link/cuda_tools.h"

#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "link/scratch_folder.h"

static char* executable_in(const char* folder, size_t length, const char* below,
                           const char* name) {
  if (length == 0) return NULL;
  char* path = format_string("%.*s/%s%s", (int)length, folder, below, name);
  if (access(path, X_OK) == 0) return path;
  free(path);
  return NULL;
}

// CUDA_HOME and CUDA_PATH, where set, replace the default.
char* find_cuda_tool(const char* name) {
  const char* toolkit = getenv("CUDA_HOME");
  if (!toolkit) toolkit = getenv("CUDA_PATH");
  char* found =
      toolkit ? executable_in(toolkit, strlen(toolkit), "bin/", name) : NULL;
  const char* search = getenv("PATH");
  while (!found && search && *search) {
    size_t length = strcspn(search, ":");
    found = executable_in(search, length, "", name);
    search += length + (search[length] == ':');
  }
  if (found || toolkit) return found;
  toolkit = "/usr/local/cuda";
  return executable_in(toolkit, strlen(toolkit), "bin/", name);
}

bool check_assembler(const Target* target, MlirLocation loc) {
  if (target->driver != TC_DRIVER_CUDA) return true;
  char* ptxas = find_cuda_tool("ptxas");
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
  char* ptxas = find_cuda_tool("ptxas");
  char* arch = format_string("-arch=%s", unit->target->arch);
  char* lines = strstr(out->ptx.data, "\t.loc\t") ? "-lineinfo" : NULL;
  char* argv[] = {ptxas, "-v", arch, source, "-o", cubin, lines, NULL};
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

bool assemble_ptx(const Unit* unit, Binary* binary) {
  ScratchFolder folder;
  if (!open_scratch_folder(&folder, unit->loc)) return false;
  bool ok = run_ptxas(unit, &folder, binary);
  close_scratch_folder(&folder);
  return ok;
}

static bool disassemble(const Unit* unit, char* nvdisasm, const Text* code,
                        Text* out) {
  ScratchFolder folder;
  if (!open_scratch_folder(&folder, unit->loc)) return false;
  char* cubin = scratch_path(&folder, "cubin");
  char* listing = scratch_path(&folder, "sass");
  char* argv[] = {nvdisasm, "--print-code", "--print-line-info", cubin, NULL};
  bool succeeded = false;
  bool ok = write_scratch_file(&folder, cubin, code) &&
            run_program(argv, listing, unit->loc, &succeeded) &&
            read_scratch_file(&folder, listing, out);
  close_scratch_folder(&folder);
  // One that is older than ptxas refuses the cubin, which spoils no other dump.
  if (ok && !succeeded)
    warning_at(unit->loc, "%s failed: %s", nvdisasm, out->data);
  return ok;
}

bool append_sass(const Unit* unit, const Text* ptx, Text* out) {
  if (unit->target->driver != TC_DRIVER_CUDA) return true;
  char* ptxas = find_cuda_tool("ptxas");
  char* nvdisasm = find_cuda_tool("nvdisasm");
  Binary binary = {.ptx = *ptx};
  bool ok = !ptxas || !nvdisasm ||
            (assemble_ptx(unit, &binary) &&
             disassemble(unit, nvdisasm, &binary.code, out));
  free(binary.code.data);
  free(nvdisasm);
  free(ptxas);
  return ok;
}
