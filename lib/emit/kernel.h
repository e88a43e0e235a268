// What the ops inside a tc.kernel compute, and where they read and write.
#ifndef TC_EMIT_KERNEL_H_
#define TC_EMIT_KERNEL_H_

#include "emit/space.h"

// The values of tc.kernel's `hero`.
#define HERO_NONE "none"
#define HERO_REDUCE "reduce"
#define HERO_CONTRACT "contract"
#define HERO_CONV "conv"
#define HERO_WINDOW "window"
#define HERO_PACK "pack"
#define HERO_POINTS "points"
#define HERO_LOOPS "loops"

// On a tc.kernel or tc.launch that runs once, when the module is prepared.
#define PREPARE_ATTR "tc.prepare"
// On either op too, these two give for each result an operand's position, or
// -1. The result starts as that operand's contents. The kernel writes what
// changes, and reaches both only through the result's address.
#define UPDATES_ATTR "tc.updates"
// The result may be given that operand's memory. So the kernel must store each
// element once, after its last load of the operand's element at that offset.
#define OVERWRITES_ATTR "tc.overwrites"

bool has_hero(Op kernel, const char* hero);

// Whether evaluate.h can compute the op's results element by element.
bool is_fusable(const Generic* generic);
// Whether each result's elements pair off with the parallel iterations.
bool has_independent_results(const Generic* generic);
bool has_loop_in_body(const Generic* generic);
// Whether a kernel may hold it beside its generics.
bool is_leaf_op(Op op);

// A kernel of fusable generics.
typedef struct {
  Op op;
  Generic hero;  // the one with a reduction, or else the root
  Coordinates hero_loops;
  Generic root;  // its results are the kernel's
  Coordinates root_loops;
} Kernel;

// False after an error, where the region is not as fusion leaves it.
bool read_kernel(Op op, Kernel* out);
Offset result_offset(const Kernel* kernel, int result_index);

// The values of the generic's body, arguments included, that `wanted` are
// computed from, as keys. The caller frees the map.
PointerMap find_needed(const Generic* generic, Values wanted);

typedef struct {
  Value tensor;
  Offset offset;
} Access;
typedef ARRAY(Access) AccessArray;

// Every read of an argument and write of a result, except by tensor.extract.
// The caller frees the items.
AccessArray find_accesses(const Kernel* kernel);

#endif  // TC_EMIT_KERNEL_H_
