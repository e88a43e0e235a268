// Compiles the text in argv[1], loads the result, and lists its functions.
#include <stdio.h>
#include <string.h>
#include <tc/compiler.h>
#include <tc/runtime.h>

static void print_error(void* stream, const tc_diagnostic* diagnostic) {
  if (diagnostic->severity != TC_SEVERITY_ERROR) return;
  fprintf(stream, "line %u, column %u: %s\n", diagnostic->line,
          diagnostic->column, diagnostic->message);
}

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  tc_compile_options options = {.size = sizeof options,
                                .diagnostic = print_error,
                                .diagnostic_data = stderr};
  tc_compile_output output;
  if (tc_compile_source(&options, argv[1], strlen(argv[1]), NULL, &output) !=
      TC_COMPILE_OK) {
    return 1;
  }

  tc_module* module = NULL;
  tc_status error =
      tc_module_from_bytes(output.data, output.size, NULL, &module);
  tc_compile_output_free(&output);
  if (error) {
    fprintf(stderr, "%s\n", tc_status_message(error));
    tc_status_free(error);
    return 1;
  }
  for (size_t i = 0; i < tc_module_function_count(module); i++) {
    puts(tc_module_function(module, i)->name);
  }
  tc_module_free(module);
  return 0;
}
