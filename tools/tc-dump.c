// tc-dump: describes a compiled module.
#include "common/flags.h"
#include "common/module_file.h"
#include "dump/dump.h"

int main(int argc, char** argv) {
  bool as_dot = false;
  const tc_flag dot_flag = {"--dot", NULL,
                            "draw the launches and the tensors between them:\n"
                            "tc-dump m.tcm --dot | dot -Tsvg > m.svg",
                            .is_on = &as_dot};
  const tc_command command = {
      .name = "tc-dump",
      .operand_name = "MODULE.tcm",
      .summary =
          "Lists a module's functions, targets, kernels and weights. It runs\n"
          "none of the module's code, and needs no GPU.",
      .flags = &dot_flag,
      .flag_count = 1};
  const char* path = NULL;
  int exit_code = TC_EXIT_SUCCESS;
  if (!tc_parse_flags(&command, argc, argv, &path, &exit_code))
    return exit_code;
  tc_module* module = tc_load_module(command.name, path);
  if (!module) return TC_EXIT_FAILURE;
  (as_dot ? dump_dot : dump_listing)(module);
  tc_module_free(module);
  return tc_finish_output(command.name, TC_EXIT_SUCCESS);
}
