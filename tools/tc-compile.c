#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/compiling.h"
#include "common/flags.h"
#include "common/input_file.h"
#include "common/output_file.h"
#include "common/progress_bar.h"
#include "tc/compiler.h"

static const char tool[] = "tc-compile";

// Opened at the first write, so that a failed compile touches no file.
typedef struct {
  const char* path;
  tc_output_file file;
  int error;
} Output;

static bool write_output(void* data, const void* bytes, size_t size) {
  Output* output = data;
  if ((output->file.stream ||
       tc_output_file_open(&output->file, output->path)) &&
      fwrite(bytes, 1, size, output->file.stream) == size) {
    return true;
  }
  output->error = errno;
  return false;
}

static void show_progress(void* bar, size_t done, size_t total) {
  tc_progress_bar_show(bar, "compiled", done, total);
  if (done == total) tc_progress_bar_erase(bar);
}

static bool write_dump(void* data, const char* name, const char* text,
                       size_t size) {
  const char* folder = *(const char**)data;
  char* path = NULL;
  bool ok = (mkdir(folder, ACCESSPERMS) == 0 || errno == EEXIST) &&
            asprintf(&path, "%s/%s", folder, name) >= 0 &&
            tc_write_file(path, text, size);
  if (!ok)
    tc_tool_error(tool, "cannot write to %s: %s", folder, strerror(errno));
  free(path);
  return ok;
}

static int set_mlir_flags(const tc_word_list* flags) {
  for (size_t i = 0; i < flags->count; i++) {
    if (strncmp(flags->items[i], "--mlir-", strlen("--mlir-")) != 0) {
      return tc_usage_error(tool, "unknown flag '%s'", flags->items[i]);
    }
  }
  if (flags->count == 0) return TC_EXIT_SUCCESS;
  const char** argv = (const char**)calloc(flags->count + 1, sizeof *argv);
  if (!argv) return tc_tool_error(tool, "out of memory");
  argv[0] = tool;
  memcpy((void*)(argv + 1), (const void*)flags->items,
         flags->count * sizeof *argv);
  bool ok = tc_set_mlir_flags((int)flags->count + 1, argv);
  free((void*)argv);
  return ok ? TC_EXIT_SUCCESS : TC_EXIT_USAGE;
}

static int compile(const tc_compile_options* options, const char* input_path,
                   const char* output_path) {
  tc_input_file source;
  if (!tc_input_file_open(&source, input_path)) {
    return tc_cannot_read(tool, input_path);
  }
  Output output = {.path = output_path};
  int code = (int)tc_compile(options, source.bytes, source.size,
                             strcmp(input_path, "-") ? input_path : "<stdin>",
                             (tc_sink){write_output, &output});
  tc_input_file_close(&source);
  if (code == TC_EXIT_SUCCESS && !tc_output_file_commit(&output.file)) {
    output.error = errno;
  }
  tc_output_file_discard(&output.file);
  if (output.error == 0) return code;
  return tc_tool_error(tool, "cannot write %s: %s", output_path,
                       strerror(output.error));
}

static int check_and_compile(tc_compile_options* options, const char* stage,
                             const char* input_path, const char* output_path) {
  if (!tc_stage_from_name(stage, &options->emit)) {
    return tc_usage_error(tool,
                          "unknown stage '%s'; the stages are linalg, kernels, "
                          "vector, gpu, llvm, asm, binary and module",
                          stage);
  }
  if (!output_path &&
      (options->emit == TC_STAGE_MODULE || options->emit == TC_STAGE_BINARY)) {
    return tc_usage_error(tool, "name the output file with -o");
  }
  if (output_path && tc_is_same_file(input_path, output_path)) {
    return tc_usage_error(tool, "the output would overwrite the input");
  }
  for (size_t i = 0; output_path && i < options->parameter_count; i++) {
    if (tc_is_same_file(tc_parameter_path(options->parameters[i]),
                        output_path)) {
      return tc_usage_error(tool, "the output would overwrite the parameters");
    }
  }
  const char* spec_path = options->spec_name;
  if (spec_path && output_path && tc_is_same_file(spec_path, output_path)) {
    return tc_usage_error(tool, "the output would overwrite the spec");
  }
  char* spec = NULL;
  if (spec_path && !tc_read_file(spec_path, &spec, &options->spec_size)) {
    return tc_cannot_read(tool, spec_path);
  }
  options->spec = spec;
  int code = compile(options, input_path, output_path ? output_path : "-");
  free(spec);
  return code;
}

int main(int argc, char** argv) {
  tc_guard_output_files();
  const char* input_path = NULL;
  const char* output_path = NULL;
  const char* stage = "module";
  const char* dump_folder = NULL;
  tc_word_list targets = {0};
  tc_word_list parameters = {0};
  tc_word_list mlir_flags = {0};
  bool without_cache = false;
  tc_progress_bar bar = tc_progress_bar_start();
  tc_compile_options options = {.size = sizeof options,
                                .survive_crashes = true,
                                .progress = show_progress,
                                .progress_data = &bar,
                                .messages = {tc_print_message, (void*)tool}};
  const tc_flag flags[] = {
      {"-o", "OUT", "Where to write; text goes to standard output without it",
       .value = &output_path},
      {"--target", "T[,T...]",
       "cpu (this machine; the default), cpu:NAME (an LLVM CPU name,\n"
       "such as x86-64-v3, znver4, aarch64 or neoverse-n1),\n"
       "cuda:sm_80, cuda:sm_86, cuda:sm_89, cuda:sm_90a, rocm:gfx90a,\n"
       "rocm:gfx942, or one of those GPUs simulated, such as sim:sm_80;\n"
       "cuda alone is sm_80 and sm_90a, for every GPU from Ampere on;\n"
       "@aarch64 after a GPU is for a host of that architecture",
       .values = &targets},
      {"--emit", "STAGE",
       "linalg, kernels, vector, gpu: MLIR, which tc-compile reads back\n"
       "llvm, asm: the kernels' LLVM IR, or assembly (PTX on CUDA)\n"
       "binary: one target's kernels as an object, cubin or hsaco\n"
       "module: a .tcm file for tc-run (the default)",
       .value = &stage},
      {"-O0", NULL, "No fusion or tiling: plain loops on one thread",
       .is_on = &options.unoptimized},
      {"-g", NULL, "Add line tables, for profilers and disassemblers",
       .is_on = &options.line_tables},
      {"--remarks", NULL,
       "Say what each kernel fuses, what not, and how it is tiled",
       .is_on = &options.remarks},
      {"--allow-tf32", NULL, "Let CUDA round the inputs of f32 matmuls to TF32",
       .is_on = &options.allow_tf32},
      {"--params", "[SCOPE=]FILE",
       "A .safetensors file whose weights go into the module; may\n"
       "be repeated. Without it, tc-run --params supplies them",
       .values = &parameters},
      {"--transform-spec", "FILE",
       "A transform-dialect script that runs before fusion, to rewrite\n"
       "ops or pin their configs",
       .value = &options.spec_name},
      {"--dump-dir", "DIR",
       "Also write every stage and kernel into this folder",
       .value = &dump_folder},
      {"--no-cache", NULL,
       "Neither read nor fill the kernel cache, which is in\n"
       "$TC_CACHE_DIR or ~/.cache/tc",
       .is_on = &without_cache},
  };
  const tc_command command = {
      .name = tool,
      .operand_name = "IN",
      .summary = "Compiles an mps or linalg program, as MLIR text or bytecode.",
      .epilogue =
          "MLIR's --mlir-print-ir-after-all, --mlir-timing and other --mlir-* "
          "flags work too.\n\n"
          "Example:\n"
          "  tc-compile model.mlir --target=cpu,cuda:sm_90a -o model.tcm",
      .flags = flags,
      .flag_count = sizeof flags / sizeof *flags,
      .unknown_flags = &mlir_flags};
  int code = TC_EXIT_SUCCESS;
  if (tc_parse_flags(&command, argc, argv, &input_path, &code) &&
      (code = set_mlir_flags(&mlir_flags)) == TC_EXIT_SUCCESS &&
      (code = tc_read_cache_limit(tool, &options.cache_bytes)) ==
          TC_EXIT_SUCCESS) {
    char* cache_folder = without_cache ? NULL : tc_find_cache_folder();
    options.cache_folder = cache_folder;
    options.dump = dump_folder ? write_dump : NULL;
    options.dump_data = (void*)&dump_folder;
    options.parameters = parameters.items;
    options.parameter_count = parameters.count;
    options.targets = targets.count ? targets.items[0] : NULL;
    code =
        targets.count > 1
            ? tc_usage_error(
                  tool, "give --target once, with commas between the targets")
            : check_and_compile(&options, stage, input_path, output_path);
    free(cache_folder);
  }
  free((void*)targets.items);
  free((void*)parameters.items);
  free((void*)mlir_flags.items);
  return code;
}
