// From a CPU's name to the instructions that host code may use. Each of these
// sets a target's `host`, `host_cpu` and `host_features`.
#ifndef TC_TARGET_CPU_NAMES_H_
#define TC_TARGET_CPU_NAMES_H_

#include "target/target.h"

#define SET_TEXT(field, ...) (void)snprintf(field, sizeof(field), __VA_ARGS__)

void use_baseline(Target* target, const Architecture* host);
// These set `arch` too, to the CPU's usual name.
void use_this_machine(Target* target);
// False where there is no such CPU.
bool use_named_cpu(Target* target, const char* name);

// The CPU that a mistyped name most likely means, or null. The caller frees.
char* nearest_cpu(const char* name);

#endif  // TC_TARGET_CPU_NAMES_H_
