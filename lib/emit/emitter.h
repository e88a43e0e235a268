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

// HIP needs grid * block to fit 32 bits; past this, blocks loop.
enum { GPU_MAX_BLOCKS = 1 << 20 };

// Beside a tc.launch_size, the numbers that it yields are 1 for "some" here.
typedef struct {
  int64_t arguments;  // operands and results
  int64_t tasks;      // CPU tasks, or GPU blocks
  int64_t block_size;
  int64_t shared_bytes;
  int64_t scratch_bytes;
  // Where nonzero, one more argument points to this much device memory.
  int64_t workspace_bytes;
  int64_t shared_alignment, cluster_size;  // 0 for the default
  bool is_persistent;
  int64_t tensor_maps;  // how many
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
  // The emitter sets these. A value is of type `index` above, and is computed
  // from constants and size_value alone, with no division by 0: the host
  // computes it again.
  Value tasks;  // CPU tasks, or GPU blocks; there may be none
  int64_t block_size, shared_bytes;
  int64_t shared_alignment;  // where 16 bytes is not enough
  int64_t cluster_size;      // in blocks, which must divide `tasks`; or 0
  Value scratch_bytes;       // by reserve_scratch
  Value workspace_bytes;     // with add_workspace

  Op function;
  int argument_count;
  ValueArray inputs;  // an address or a scalar's word, for each operand
  PointerMap addresses;
  // Kept by gpu_launch.h.
  Value grid_size;
  ARRAY(Attr) tensor_maps;
  ValueArray map_words;
} Emitter;

// Runs `emit` on each outlined kernel within `root` that has this hero. It
// returns false after an error.
bool emit_kernels(Op root, RunningPass* pass, const char* hero,
                  bool (*emit)(Emitter* e));
// Ends the function and erases the kernel. That follows `emit` by itself; only
// an emitter that runs passes on its own output calls it.
void finish_function(Emitter* e);

// Writes down how to launch the kernel. That too follows `emit` by itself; an
// emitter calls it before it runs a pass that could erase the values above.
void describe_launch(Emitter* e);

// Of an argument of the kernel's region, or a result of the kernel. For a
// scalar argument, its value.
Value address_of(const Emitter* e, Value tensor);
Value index_constant(Emitter* e, int64_t value);
Value size_value(Emitter* e, Size size);
// How many tiles cover `extent`.
Value tile_count(Emitter* e, Size extent, int64_t tile);
// At the first lane. Groups that the offset does not depend on need no
// position.
Value offset_value(Emitter* e, const Space* space, const Offset* offset,
                   const Point* point);
// Computes here, anew, a value that follows from constants and size_value.
Value recomputed(Emitter* e, Value value);
// Takes the next digit, in base `extent`, off the low end of `number`.
Value take_digit(Builder* b, Value* number, int64_t extent);
Value take_dynamic_digit(Builder* b, Value* number, Value extent);
// Memory of the CPU worker's own, aligned to a cache line.
Value reserve_scratch(Emitter* e, Value bytes);
// Adds the workspace argument; the emitter sets its size.
Value add_workspace(Emitter* e);
Value add_gpu_parameter(Emitter* e, int64_t position, Type type);

// Covers [begin, end) in vectors. The C loop's body emits the code for whole
// ones, and then for the clipped one where the extent leaves any:
//   for (VectorLoop v = vector_loop(...); next_vectors(b, &v);) { ... }
// `begin` is a multiple of `lanes`; so is `end`, unless it is the extent.
typedef struct {
  Value position;
  bool clipped;
  int64_t width;  // the most positions that may lie inside

  Value begin, end, whole_end;
  Size extent;
  int64_t lanes;
  bool started;
  Loop whole;
  Branch tail;
} VectorLoop;

VectorLoop vector_loop(Emitter* e, Value begin, Value end, Size extent,
                       int64_t lanes);
bool next_vectors(Builder* b, VectorLoop* loop);

#endif  // TC_EMIT_EMITTER_H_
