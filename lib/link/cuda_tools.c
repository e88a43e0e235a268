#include "link/cuda_tools.h"

#include <elf.h>
#include <errno.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "link/scratch_file.h"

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

// The program can open the `files`. Both of its streams go to `printed`.
static bool run_program(char* const* argv, const ScratchFile* files,
                        int file_count, MlirLocation loc, Text* printed,
                        bool* succeeded) {
  ScratchFile log;
  if (!open_scratch_file(&log, NULL, loc)) return false;
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (int i = 0; i < file_count; i++) {
    posix_spawn_file_actions_adddup2(&actions, files[i].descriptor,
                                     files[i].descriptor);
  }
  posix_spawn_file_actions_adddup2(&actions, log.descriptor, STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, log.descriptor, STDERR_FILENO);
  pid_t child = 0;
  int error = posix_spawn(&child, argv[0], &actions, NULL, argv, environ);
  posix_spawn_file_actions_destroy(&actions);
  int status = 0;
  // A host that ignores SIGCHLD, or reaps every child, leaves no status.
  if (!error && TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) < 0 &&
      errno != ECHILD)
    error = errno;
  *succeeded = WIFEXITED(status) && WEXITSTATUS(status) == 0;
  if (error) error_at(loc, "cannot run %s: %s", argv[0], strerror(error));
  bool ok = !error && read_scratch_file(&log, loc, printed);
  close_scratch_file(&log);
  return ok;
}

// ptxas reports "Used 58 registers" and "0 bytes spill stores".
static int64_t number_before(const Text* report, const char* words) {
  const char* at = strstr(report->data, words);
  if (!at) return 0;
  while (at > report->data && at[-1] != ' ') at--;
  return strtoll(at, NULL, 10);
}

// ptxas succeeds even where its writes fail. A cubin ends in these two tables.
static bool is_whole_cubin(const Text* code) {
  Elf64_Ehdr header;
  if (code->length < sizeof header) return false;
  memcpy(&header, code->data, sizeof header);
  return header.e_shoff + (header.e_shnum * sizeof(Elf64_Shdr)) <=
             code->length &&
         header.e_phoff + (header.e_phnum * sizeof(Elf64_Phdr)) <= code->length;
}

bool assemble_ptx(const Unit* unit, Binary* binary) {
  ScratchFile files[2] = {0};
  ScratchFile* source = &files[0];
  ScratchFile* cubin = &files[1];
  char* ptxas = find_cuda_tool("ptxas");
  char* arch = format_string("-arch=%s", unit->target->arch);
  char* lines = strstr(binary->ptx.data, "\t.loc\t") ? "-lineinfo" : NULL;
  char* argv[] = {ptxas, "-v",        arch,  source->path,
                  "-o",  cubin->path, lines, NULL};
  Text report = {0};
  bool assembled = false;
  bool ok = ptxas && open_scratch_file(source, &binary->ptx, unit->loc) &&
            open_scratch_file(cubin, NULL, unit->loc) &&
            run_program(argv, files, COUNT_OF(files), unit->loc, &report,
                        &assembled) &&
            read_scratch_file(cubin, unit->loc, &binary->code);
  if (ok && (!assembled || binary->code.length == 0))
    ok = error_at(unit->loc, "%s failed: %s", ptxas, report.data);
  if (ok && !is_whole_cubin(&binary->code))
    ok = error_at(unit->loc, "%s did not write all of its output", ptxas);
  if (ok) {
    binary->registers = number_before(&report, " registers");
    binary->spill_bytes = number_before(&report, " bytes spill stores");
  }
  close_scratch_file(cubin);
  close_scratch_file(source);
  free(report.data);
  free(arch);
  free(ptxas);
  return ok;
}

static bool disassemble(const Unit* unit, char* nvdisasm, const Text* code,
                        Text* out) {
  ScratchFile cubin;
  if (!open_scratch_file(&cubin, code, unit->loc)) return false;
  char* argv[] = {nvdisasm, "--print-code", "--print-line-info", cubin.path,
                  NULL};
  bool succeeded = false;
  bool ok = run_program(argv, &cubin, 1, unit->loc, out, &succeeded);
  close_scratch_file(&cubin);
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
