#include "dumps.h"

#include "emit/outline.h"
#include "graph/isolate.h"
#include "ir/control.h"
#include "link/listing.h"

bool dump_text(const tc_compile_options* options, const Target* target,
               const char* name, const char* extension, Text text) {
  char* file = format_string("%s%s%s.%s", target ? target->name : "",
                             target ? "." : "", name, extension);
  char* colon = strchr(file, ':');
  if (colon) *colon = '-';
  bool ok = options->dump(options->dump_data, file, text.data, text.length);
  free(file);
  free(text.data);
  return ok;
}

static bool dump_kernel_text(const tc_compile_options* options,
                             const Program* program, Op module,
                             const char* extension, Text text) {
  if (!text.data) return true;
  char* name = format_string("kernel.%s", symbol_name(module));
  bool ok = dump_text(options, &program->target, name, extension, text);
  free(name);
  return ok;
}

static Text standalone_input(Op kernel) {
  Text text = {0};
  append_format(&text, "// From ");
  mlirLocationPrint(location_of(kernel), append_callback, &text);
  append_format(&text, "\n");
  Op module = isolate_kernel(kernel);
  mlirOperationPrint(module, append_callback, &text);
  mlirOperationDestroy(module);
  return text;
}

// Outlining finds the distinct kernels, and gives them their final names.
bool dump_kernel_inputs(const tc_compile_options* options,
                        const Program* program) {
  Op outlined = mlirOperationClone(program->module);
  outline_kernels(outlined);
  OpArray kernels = collect_ops(outlined, "tc.kernel");
  bool ok = true;
  for (int i = 0; ok && i < kernels.count; i++) {
    Op function = mlirOperationGetParentOperation(kernels.items[i]);
    ok = dump_kernel_text(options, program, function, "mlir",
                          standalone_input(kernels.items[i]));
  }
  free(kernels.items);
  mlirOperationDestroy(outlined);
  return ok;
}

bool dump_kernel_code(const tc_compile_options* options,
                      const Program* program) {
  ListingArray listings = list_kernels(program);
  bool ok = true;
  for (int i = 0; i < listings.count; i++) {
    Listing each = listings.items[i];
    const char* const extensions[] = {"ll", "s", "sass"};
    Text texts[] = {each.llvm_ir, each.assembly, each.sass};
    for (int j = 0; j < COUNT_OF(texts); j++) {
      if (ok) {
        ok = dump_kernel_text(options, program, each.kernel, extensions[j],
                              texts[j]);
      } else {
        free(texts[j].data);
      }
    }
    ok &= each.ok;
  }
  free(listings.items);
  return ok;
}
