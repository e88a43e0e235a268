// What all emitters share: the function that replaces an outlined tc.kernel.
#ifndef TC_EMIT_EMITTER_H_
#define TC_EMIT_EMITTER_H_

#include "bridge/passes.h"
#include "emit/kernel.h"
#include "ir/control.h"
#include "ir/memory.h"
#include "target/target.h"

// The dictionary on a kernel's module that says how to launch it.
#define LAUNCH_ATTR "tc.launch_info"

typedef struct {
  int64_t arguments;  // pointers to operands and results
  int64_t tasks;      // CPU tasks, or GPU blocks
  int64_t block_size;
  int64_t shared_bytes;
  int64_t scratch_bytes;
  // Where nonzero, one more argument points to this much device memory.
  int64_t workspace_bytes;
} LaunchInfo;

// False where `module` holds no emitted kernel.
bool read_launch_info(Op module, LaunchInfo* out);

typedef struct {
  Builder b;
  RunningPass* pass;
  Op kernel;
  Attr config;
  Target target;
  Type index;           // of positions and offsets
  Value task;           // on a GPU, the block
  Value thread;         // GPU only
  Value previous_task;  // CPU only
  Value scratch;        // CPU only
  LaunchInfo launch;    // the emitter fills in all but `arguments`
  PointerMap addresses;
} Emitter;

// Runs `emit` on each outlined kernel within `root` that has this hero. It
// returns false after an error.
bool emit_kernels(Op root, RunningPass* pass, const char* hero,
                  bool (*emit)(Emitter* e));
// Ends the function and erases the kernel. That follows `emit` by itself; only
// an emitter that runs passes on its own output calls it.
void finish_function(Emitter* e);

// Of an argument of the kernel's region, or a result of the kernel.
Value address_of(const Emitter* e, Value tensor);
Value index_constant(Emitter* e, int64_t value);
// Takes the next digit, in base `extent`, off the low end of `number`.
Value take_digit(Builder* b, Value* number, int64_t extent);
// Memory of the CPU worker's own, aligned to a cache line.
Value reserve_scratch(Emitter* e, int64_t bytes);
// Adds the workspace argument; the emitter sets its size.
Value add_workspace(Emitter* e);

// Covers [begin, end) in vectors. The C loop's body emits the code for whole
// ones, and then for the clipped one where the extent leaves any:
//   for (VectorLoop v = vector_loop(...); next_vectors(b, &v);) { ... }
// `begin` is a multiple of `lanes`; so is `end`, unless it is the extent.
typedef struct {
  Value position;
  bool clipped;

  Value begin, end;
  int64_t extent, lanes;
  bool started;
  Loop whole;
  Branch tail;
} VectorLoop;

VectorLoop vector_loop(Value begin, Value end, int64_t extent, int64_t lanes);
bool next_vectors(Builder* b, VectorLoop* loop);

#endif  // TC_EMIT_EMITTER_H_
