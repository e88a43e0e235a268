// Builds one function of the host program: calls through tc_host_api.
#ifndef TC_LOWER_HOST_CALLS_H_
#define TC_LOWER_HOST_CALLS_H_

#include "emit/emitter.h"
#include "tc/host_abi.h"

typedef struct {
  Builder b;
  int text_count;
} HostModule;

typedef struct {
  Builder b;
  HostModule* module;
  Value api, call, constants;
  Value arguments;  // null in prepare
  Value words;      // stack memory for what calls take by address
  Op word_count;
  Op last_examined;  // by keep_block_short
} HostFunction;

HostFunction begin_host_function(HostModule* module, const char* name,
                                 bool takes_arguments);
void end_host_function(HostFunction* f);
// At the function's top level, after a loop or branch: goes on in a new block.
// Lowering each of those moves the rest of its block, which is quadratic.
void keep_block_short(HostFunction* f);

// Device addresses are i64 values.
Value host_int(HostFunction* f, int64_t value);
Value load_constant(HostFunction* f, int slot);
void store_constant(HostFunction* f, int slot, Value address);

typedef struct {
  Value address;
  int rank;
  Value extents[MAX_DIMS];
} HostTensor;

// A record is a pointer to a tc_host_tensor.
Value argument_record(HostFunction* f, int index);
Value record_address(HostFunction* f, Value record);
Value record_extent(HostFunction* f, Value record, int dim);

// `result_type` is null for an entry that returns nothing.
Value call_entry(HostFunction* f, size_t entry, Values operands,
                 Type result_type);
#define CALL_RUNTIME(f, entry, ...) \
  call_entry(f, offsetof(tc_host_api, entry), VALUES(__VA_ARGS__), (Type){0})
#define ASK_RUNTIME(f, entry, ...)                                 \
  call_entry(f, offsetof(tc_host_api, entry), VALUES(__VA_ARGS__), \
             int_type(&(f)->b, 64))

// The entries that take something by address.
void call_launch(HostFunction* f, int64_t kernel, int64_t site, Value tasks,
                 Values arguments);
Value call_measure(HostFunction* f, int element_bits, const HostTensor* tensor);
void call_deliver(HostFunction* f, int count, const HostTensor* outputs);
void call_check(HostFunction* f, Op check, const HostTensor* got,
                const HostTensor* want);
void call_fail(HostFunction* f, Op require, Values numbers);
// Returns a record.
Value call_load_global(HostFunction* f, int64_t index);
void call_store_global(HostFunction* f, int64_t index, const HostTensor* value,
                       Value bytes);

#endif  // TC_LOWER_HOST_CALLS_H_
