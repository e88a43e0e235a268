// What the parts of tc-build-host share.
#ifndef TC_LOWER_HOST_PROGRAM_H_
#define TC_LOWER_HOST_PROGRAM_H_

#include "graph/lifetime.h"
#include "lower/host.h"
#include "lower/host_values.h"

// A weight, or the result of a launch in the prepare step.
typedef struct {
  Op source;
  int slot;  // in the constants table, where calls need it; else -1
  int prepare_uses;
  Value address;  // in prepare, once it is there
} Constant;

typedef struct {
  HostModule module;
  OpArray kernels, globals;
  PointerMap kernel_number, global_number, site_number;
  PointerMap constant_number;
  ARRAY(Constant) constants;
  int slot_count;
} Host;

static inline bool runs_in_prepare(Op op) {
  return get_attr(op, PREPARE_ATTR).ptr;
}

// host_launch.c

// False after an error, where the launch and its kernel disagree.
bool check_launch(const Host* host, Op launch);
// Of a workspace that has the same size in every launch; otherwise 0.
int64_t static_workspace_bytes(const Host* host, Op launch);
void define_result_extents(HostValues* values, Op launch);

typedef struct {
  Value tasks;
  Value workspace_bytes;  // null where the kernel takes none
  int map_word_count;
  Value map_words[TC_FILE_MAX_MAPS * 2 * TC_FILE_MAP_RANK];
} LaunchSize;
// `words` start with the launch's operands. Reserves the scratch memory too.
LaunchSize size_launch(const Host* host, HostFunction* f, Op launch,
                       Values words);
// `words` are all the kernel's arguments; this may append to them.
void start_launch(const Host* host, HostFunction* f, Op launch,
                  const LaunchSize* size, ValueArray* words);
// Takes out of the kernels' modules what was there for the host alone.
void finish_kernels(const Host* host);

// host_constants.c

// In a call: the address of a weight or of what prepare has made.
Value constant_address(Host* host, HostFunction* f, Value storage);
// The same for the `value` of an op that has WEIGHT_ATTR.
Value weight_address(Host* host, HostFunction* f, Op holder);
// Follows the functions, whose use of constants it depends on.
void build_prepare(Host* host, OpArray host_ops);

// host_order.c

// The prepare step's launches, in an order that keeps little alive at once.
// The caller frees the items.
OpArray order_prepare_launches(OpArray host_ops);

// host_globals.c

// The literal that a global starts as; null where that is all zeros.
Attr first_value(Op global);
void build_global_initializer(Host* host, const char* name);
// Defines the result's extents, and returns its address.
Value load_global(const Host* host, HostValues* values, Op load);
void store_global(const Host* host, HostValues* values, Op store,
                  Value address);

// From after `after`, or the block's start where that is null, nothing can see
// the global's value before it is stored again.
typedef struct {
  Op after;
  int64_t global;
} Abandonment;
typedef ARRAY(Abandonment) AbandonmentArray;
// The caller frees the items.
AbandonmentArray find_abandonments(const Host* host, MlirBlock block);

// host_plan.c

typedef struct {
  int64_t arena_bytes;  // -1 where nothing is in the arena
  // By the tensor's storage, or for a workspace by its launch.
  PointerMap arena_offset;
  // By storage: the output in whose buffer it is best made.
  PointerMap output_number;
} MemoryPlan;
// The caller frees the maps.
MemoryPlan plan_memory(const Host* host, Op function, const Outputs* outputs);

// host_function.c

void build_call(Host* host, Op function, const char* name);

#endif  // TC_LOWER_HOST_PROGRAM_H_
