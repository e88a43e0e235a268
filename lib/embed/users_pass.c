// Passes that a plugin or the host writes in C.
#include "bridge/passes.h"
#include "ir/support.h"
#include "passes.h"
#include "tc/compiler_mlir.h"

typedef struct UsersPass {
  PassDefinition definition;
  bool (*run)(MlirOperation op);
  const struct UsersPass* earlier;
} UsersPass;

// MLIR's table refers to them until the process ends.
static const UsersPass* registered;

static bool run_users_pass(MlirOperation op, RunningPass* pass) {
  return ((const UsersPass*)bridge_pass_definition(pass))->run(op);
}

bool tc_register_pass(const char* name, const char* summary,
                      const char* dialects, bool (*run)(MlirOperation op)) {
  register_passes();
  if (!*name || bridge_knows_pass(name)) return false;
  UsersPass* pass = NEW(UsersPass, 1);
  *pass =
      (UsersPass){{.name = format_string("%s", name),
                   .summary = format_string("%s", summary ? summary : ""),
                   .run = run_users_pass,
                   .dialects = format_string("%s", dialects ? dialects : "")},
                  run,
                  registered};
  registered = pass;
  bridge_register_pass(&pass->definition);
  return true;
}
