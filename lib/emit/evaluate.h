// Computes the tensors of a kernel's region at one point, as scalars or as
// vectors of the point's lanes. Every emitter and target reads its operands
// and finishes its results through this, which is what fuses them.
#ifndef TC_EMIT_EVALUATE_H_
#define TC_EMIT_EVALUATE_H_

#include "emit/emitter.h"
#include "emit/facts.h"

typedef struct {
  Value tensor;
  Offset offset;
  Value lanes;
} KnownElement;

// Remembers what it has computed, so it serves one point in one block.
typedef struct {
  Emitter* e;
  const Space* space;
  Point point;
  ARRAY(KnownElement) known;
  // An emitter may narrow this to where the point lies, which settles more.
  Domain domain;
  // An emitter that writes only to its results may set this. LLVM can then move
  // loads out of its loops, with what is computed from them.
  bool hoists_loads;
  // Where set, the condition under which whole vectors are stored past the
  // caches. See streaming.h.
  Value streams;
} Evaluator;

Evaluator evaluator_at(Emitter* e, const Space* space, Point point);
void free_evaluator(Evaluator* evaluator);

// Has the evaluator take `lanes` for this element, and not compute it.
void give_element(Evaluator* evaluator, Value tensor,
                  const Coordinates* element, Value lanes);
// Clipped lanes hold some value, and touch no memory.
Value evaluate(Evaluator* evaluator, Value tensor, const Coordinates* element);
// Computes the `wanted` values of the generic's body at `loops`, and adds them
// to `values`. What that holds already is taken as given.
void evaluate_body(Evaluator* evaluator, const Generic* generic,
                   const Coordinates* loops, Values wanted, PointerMap* values);
// The `outs` element of one of the hero's results.
Value evaluate_init(Evaluator* evaluator, const Kernel* kernel, int index);
// Of the kernel, once the hero's are known.
Value evaluate_result(Evaluator* evaluator, const Kernel* kernel, int index);
// Computes and stores the kernel's results, given the hero's; or given none,
// where the hero has no reduction.
void store_results(Evaluator* evaluator, const Kernel* kernel,
                   Values hero_results);

// Which lanes lie inside their group; null where all do.
Value lane_mask(Emitter* e, const Space* space, const Point* point);

#endif  // TC_EMIT_EVALUATE_H_
