// Recognizes a contraction by what its body computes and what its maps index,
// whatever the op was called, and sees it as
//   result[batch][m][n] += lhs[batch][m][k] * rhs[batch][n][k]
#ifndef TC_EMIT_CONTRACTION_H_
#define TC_EMIT_CONTRACTION_H_

#include "emit/evaluate.h"

enum { BATCH, GROUP_M, GROUP_N, GROUP_K };

// One side of the product: any expression of the hero's inputs.
typedef struct {
  Value value;    // in the hero's body
  int group;      // GROUP_M or GROUP_N
  unsigned axes;  // a bit for each that it depends on
  // The narrowest float, or signed integer, known to hold it exactly.
  Type exact_type;
  int input;            // the largest that it reads, or -1
  Offset offset;        // into that input
  bool reads_more;      // than that input's element and constants
  unsigned other_axes;  // those that the rest depends on
  bool k_contiguous;
} Factor;

typedef struct {
  Kernel kernel;
  Space space;
  Factor lhs, rhs;
  Type sum_type;
  Size batch, m, n, k;
} Contraction;

bool is_contraction(const Generic* generic);
// The factors are ordered so that N is the group along which the kernel's
// result is contiguous. False after an error.
bool read_contraction(Op kernel, Contraction* out);
// The same, for an op that is not in a kernel yet.
Contraction view_contraction(const Generic* generic);
// The tensor that a factor reads, where it reads one.
Value factor_input(const Contraction* c, const Factor* factor);
// The op behind that tensor; null where there is none.
Op factor_source(const Contraction* c, const Factor* factor);

// Before kernels are formed, any tensor may be.
bool may_be_loaded(const Contraction* c, Value tensor);

// Whether a value of the hero's body is computed from this input.
bool reads_input(const Contraction* c, Value value, int input);

// `input`, where not null, stands for the lanes of the factor's input.
Value evaluate_factor(Emitter* e, const Contraction* c, const Factor* factor,
                      Point point, Value input);
// A value of the hero's body. Frees `given`, which has the lanes of others.
Value evaluate_given(Emitter* e, const Contraction* c, Value wanted,
                     Point point, PointerMap* given);
// The kernel's first result, as finish_contraction would store it.
Value contraction_result(Emitter* e, const Contraction* c, Point point,
                         Value sum);
// Adds the initial value to the sum of the products, applies the fused
// epilogue, and stores.
void finish_contraction(Emitter* e, const Contraction* c, Point point,
                        Value sum);
// The same, at the point of an evaluator that may know some operands already.
void finish_sums(Evaluator* evaluator, const Contraction* c, Value sum);

#endif  // TC_EMIT_CONTRACTION_H_
