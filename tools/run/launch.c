#include "run/launch.h"

#include "common/flags.h"
#include "common/module_file.h"
#include "run/invocation.h"

bool launch_fetch(const tc_launch* launch, size_t operand, host_tensor* out) {
  problem_text problem;
  if (!host_tensor_create(out, &launch->operands[operand].type, &problem)) {
    tc_tool_error(TOOL, "%s", problem.text);
    return false;
  }
  return tc_succeeded(TOOL,
                      tc_launch_read(launch, operand, out->data, out->size));
}

size_t launch_input_count(const tc_launch* launch) {
  size_t count = 0;
  while (count < launch->operand_count &&
         launch->operands[count].role != TC_OPERAND_OUTPUT)
    count++;
  return count;
}

void launch_print(const tc_launch* launch, size_t number, FILE* stream) {
  fprintf(stream, "launch %zu%s: ", number,
          launch->function ? "" : " (prepare)");
  tc_print_text(stream, launch->name);
  if (*launch->location) fputs(" at ", stream);
  tc_print_text(stream, launch->location);
}
