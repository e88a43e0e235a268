// A target is data: a new chip is a new row in cpus.c or gpus.c.
#ifndef TC_TARGET_TARGET_H_
#define TC_TARGET_TARGET_H_

#include "ir/ops.h"
#include "tc/module_format.h"

typedef struct {
  int rows;
  int vectors;
} RegisterTile;

enum { MAX_REGISTER_TILES = 6 };

typedef struct {
  const char* needs[3];  // LLVM's feature names
  const char* family;    // how a CPU's name must begin; or null
  int vector_bytes;
  int l2_bytes;  // the least among the chips of this row
  // The intrinsics behind tc.dot. Either may be null.
  const char* dot_of_shorts;
  const char* dot_of_bytes;
  bool dots_signed_bytes;  // otherwise one operand's are unsigned
  // A multiply can take its factor from any one lane of a register.
  bool multiplies_by_lane;
  // Moves 32-bit lanes anywhere in a register, by indices in another; or null.
  const char* permute_words;
  // Those that fit the vector registers, the best for large problems first.
  RegisterTile tiles[MAX_REGISTER_TILES];
  // One with fewer loads than those, that fits only where multiplies are fused
  // with their adds; or zeros.
  RegisterTile fused_tile;
} CpuModel;

typedef struct {
  const char* name;      // as a module records it, and as its triple begins
  const char* baseline;  // the NAME of cpu:NAME that all its CPUs run
  const char* title;     // for messages
  int elf_machine;
  // The intrinsic that orders stores past the caches, where they need one.
  const char* store_fence;
  const CpuModel* models;  // best first; the last needs nothing
} Architecture;

// How far one bit of a lane's or an element's number moves within a matrix.
typedef struct {
  int row;
  int column;
} Step;

enum { MAX_LANE_BITS = 6, MAX_ELEMENT_BITS = 4 };

// Element e of lane l lies at the sum of the steps of the bits set in l and e.
typedef struct {
  Step lane[MAX_LANE_BITS];
  int element_bits;
  Step element[MAX_ELEMENT_BITS];
} Fragment;

// acc[m][n] += lhs[m][k] * rhs[n][k], by one warp.
typedef struct {
  const char* name;
  tc_element_type input;  // integers sum in i32, and floats in f32
  bool rounds_to_tf32;
  int m, n, k;
  const Fragment* lhs;
  const Fragment* rhs;
  const Fragment* acc;
  tc_element_type rhs_input;  // where it is not `input`
  // It is reported to keep fewer bits of a sum than f32 has.
  bool sums_coarsely;
} MatrixInstruction;

// The IR has such an input as an i8 of its bits.
static inline bool is_f8(tc_element_type type) {
  return type == TC_F8E4M3FN || type == TC_F8E5M2 || type == TC_F8E4M3FNUZ ||
         type == TC_F8E5M2FNUZ;
}

static inline tc_element_type rhs_input_of(const MatrixInstruction* row) {
  return row->rhs_input ? row->rhs_input : row->input;
}

typedef enum { NVIDIA, AMD } Vendor;

// For cost models, in cycles of the flagship chip. They come from data sheets,
// less what real code usually falls short by, and are not measured.
typedef struct {
  // Loaded in a cycle: by the chip from memory and from its L2 caches, and by
  // one multiprocessor.
  double memory_bytes, l2_bytes, multiprocessor_bytes;
  double line_bytes;       // the least that memory delivers at full speed
  double bytes_in_flight;  // the most that a multiprocessor can wait for
  double memory_latency, launch_cycles;
  // Multiply-adds in a multiprocessor's cycle: of f32, and of 16-bit floats by
  // a warp's matrix instructions and by a warpgroup's.
  double vector_products, matrix_products, warpgroup_products;
} GpuRates;

typedef struct {
  const char* arch;
  Vendor vendor;
  const char*
      ptx_version;  // as LLVM's feature: the least with all that is used
  int warp_size;
  int multiprocessors;  // of the flagship chip
  int chiplets;  // each has its own L2 cache; blocks are dealt to them in turn
  int l2_bytes;  // of one chiplet

  // Shared memory: what a kernel may declare statically, what it may ask for at
  // its launch, and what a multiprocessor has for all its blocks.
  int shared_bytes, max_shared_bytes, multiprocessor_shared_bytes;
  // What a cost model may ask for: later chips that run this code have no more.
  int portable_shared_bytes;
  // Of 32 bits. AMD's accumulation registers count too.
  int thread_registers, multiprocessor_registers;
  int multiprocessor_threads;

  bool has_load_matrices;  // ldmatrix
  bool has_async_copies;   // cp.async
  bool has_warpgroup_mma;  // wgmma, with TMA to feed it
  bool has_clusters;       // of blocks that reach each other's shared memory
  bool has_buffer_loads;   // which give zeros past the end of a buffer
  const MatrixInstruction* instructions;  // ends with a null name
  // For the types that those lack: a k of 1, and no instruction behind it.
  const MatrixInstruction* outer_product;
  GpuRates rates;
} GpuModel;

typedef struct {
  tc_driver_kind driver;
  char arch[48];
  char name[64];
  const CpuModel* cpu;  // exactly one of these two is set
  const GpuModel* gpu;
  // Where the host program runs, and kernels too unless on a real GPU.
  const Architecture* host;
  char host_cpu[48];
  char host_features[4096];  // "+avx2,-avx512f"
  // Where not empty, code is scheduled for this CPU instead of `host_cpu`.
  char tuned_cpu[48];
} Target;

extern const Architecture x86_64, aarch64;
extern const GpuModel gpu_models[];  // ends with a null arch

// False where there is no such target.
bool parse_target(const char* name, Target* out);
// The caller frees.
char* unknown_target_message(const char* name);
// Steps through the host's enabled features, from a `*feature` of zeros. False
// at the end.
bool next_feature(const Target* target, MlirStringRef* feature);
// Null where the GPU has none of that name.
const MatrixInstruction* find_instruction(const GpuModel* gpu,
                                          const char* name);

// These read the nearest module that has the attribute. The default target is
// "cpu"; an unknown one gives false after an error.
bool target_of(Op op, Target* out);
Attr inherited_attr(Op op, const char* name);

#endif  // TC_TARGET_TARGET_H_
