// Builds one function of the host program: calls through tc_host_api.
#ifndef TC_LOWER_HOST_CALLS_H_
#define TC_LOWER_HOST_CALLS_H_

#include "emit/emitter.h"
#include "tc/host_abi.h"

typedef struct {
  Builder b;
  Builder* module;
  Value api, call, constants;
  Value arguments;  // null in prepare
  Value words;      // stack memory for what calls take by address
  Op word_count;
} HostFunction;

HostFunction begin_host_function(Builder* module, const char* name,
                                 bool takes_arguments);
void end_host_function(HostFunction* f);

// Device addresses are i64 values.
Value host_int(HostFunction* f, int64_t value);
Value argument_address(HostFunction* f, int index);
Value load_constant(HostFunction* f, int slot);
void store_constant(HostFunction* f, int slot, Value address);

Value call_entry(HostFunction* f, size_t entry, Values operands, bool returns);
#define CALL_RUNTIME(f, entry, ...) \
  call_entry(f, offsetof(tc_host_api, entry), VALUES(__VA_ARGS__), false)
#define ASK_RUNTIME(f, entry, ...) \
  call_entry(f, offsetof(tc_host_api, entry), VALUES(__VA_ARGS__), true)

void call_launch(HostFunction* f, int64_t kernel, int64_t tasks,
                 Values arguments);
Value call_result(HostFunction* f, int index, Type type);
// `number` is unique in the module.
void call_check(HostFunction* f, Op check, int number, Value got, Value want);

#endif  // TC_LOWER_HOST_CALLS_H_
