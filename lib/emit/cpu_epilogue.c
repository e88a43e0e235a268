#include "emit/cpu_epilogue.h"

#include "emit/evaluate.h"
#include "emit/shuffles.h"

enum {
  // Up to here, an epilogue is worth a copy for each vector of a register tile.
  MAX_COPIED_OPS = 8,
  // What a math function or a branch counts for.
  LONG_OP = 16,
  // A long epilogue waits for its own results unless several run side by side.
  MAX_INTERLEAVED_VECTORS = 4,
  MAX_INTERLEAVED_OPS = 4 * LONG_OP,
};

static int count_vector_ops(MlirBlock block) {
  int count = 0;
  FOR_EACH_OP(op, block) {
    if (op_in_dialect(op, "math") || op_in_dialect(op, "scf")) {
      count += LONG_OP;
    } else if (result_count(op) > 0 && !op_is(op, "arith.constant")) {
      count += mlirTypeIsAVector(type_of(result(op, 0)));
    }
  }
  return count;
}

static void note_access(const CpuTask* t, Value tensor, const Offset* offset,
                        Epilogue* epilogue) {
  const Space* space = &t->c->space;
  int64_t step = lane_step(space, offset, GROUP_N, epilogue->lanes);
  if (step != 0 && step != 1) epilogue->lanes = t->lanes;
  if (epilogue->matrix_count < MAX_EPILOGUE_MATRICES &&
      lane_step(space, offset, GROUP_N, t->lanes) == 1 &&
      lane_step(space, offset, GROUP_M, 1) != 0) {
    epilogue->matrices[epilogue->matrix_count++] = (Matrix){tensor, *offset};
  }
}

// Builds the epilogue in a block of its own, to see what it does.
static int try_epilogue(const CpuTask* t, Epilogue* epilogue) {
  Builder* b = t->b;
  const Kernel* kernel = &t->c->kernel;
  Value origin = index_constant(t->e, 0);
  Builder outside = *b;
  Op holder = BUILD(b, "scf.execute_region", .regions = 1);
  *b = add_block(holder, 0, (Types){0});
  Evaluator evaluator =
      evaluator_at(t->e, &t->c->space,
                   (Point){{origin, origin, origin}, GROUP_N, t->lanes, false});
  evaluate_init(&evaluator, kernel, 0);
  store_results(&evaluator, kernel, VALUES(zero(b, t->sum_vector)));
  for (int i = 0; i < evaluator.known.count; i++) {
    const KnownElement* known = &evaluator.known.items[i];
    if (mlirValueIsABlockArgument(known->tensor)) {
      note_access(t, known->tensor, &known->offset, epilogue);
    }
  }
  int ops = count_vector_ops(b->block);
  free_evaluator(&evaluator);
  mlirOperationDestroy(holder);
  *b = outside;
  return ops;
}

// A count of lanes that divides N and a tile's columns.
static int widest_lanes(const CpuTask* t) {
  int lanes =
      (int)min64(MAX_LANES, (int64_t)MAX_INTERLEAVED_VECTORS * t->lanes);
  while (lanes > t->lanes &&
         !(is_multiple(t->c->n, lanes) &&
           is_constant(mod_const(t->b, t->tiles.n, lanes), 0))) {
    lanes -= t->lanes;
  }
  return lanes;
}

Epilogue survey_epilogue(const CpuTask* t) {
  int64_t columns = t->config.register_n;
  const Kernel* kernel = &t->c->kernel;
  Epilogue epilogue = {.lanes = has_many_rows(t) ? widest_lanes(t) : t->lanes};
  for (int i = 0; i < result_count(kernel->op); i++) {
    Offset offset = result_offset(kernel, i);
    note_access(t, result(kernel->op, i), &offset, &epilogue);
  }
  bool stores_vectors = epilogue.matrix_count == result_count(kernel->op);
  int ops = try_epilogue(t, &epilogue);
  epilogue.in_registers = ops <= MAX_COPIED_OPS && stores_vectors &&
                          has_one_block(t) && has_many_rows(t) &&
                          !offsets_bytes(t) && is_multiple(t->c->n, columns);
  if (ops < LONG_OP || ops > MAX_INTERLEAVED_OPS) epilogue.lanes = t->lanes;
  return epilogue;
}

void finish_tile(const CpuTask* t, const Tile* tile) {
  Builder* b = t->b;
  for (int row = 0; row < tile->rows; row++) {
    Value m = add_const(b, tile->m, row);
    Branch inside = begin_if(b, row > 0 && tile->may_overhang
                                    ? compare(b, LESS, m, t->m_end)
                                    : (Value){0});
    for (int v = 0; v < tile->vectors; v++) {
      Value n = add_const(b, tile->n, (int64_t)v * t->lanes);
      finish_contraction(t->e, t->c,
                         (Point){{t->batch, m, n}, GROUP_N, t->lanes, false},
                         tile->sums[row * tile->vectors + v]);
    }
    end_if(b, &inside);
  }
}

void finish_strip(const CpuTask* t, Value strip, Value rows) {
  Builder* b = t->b;
  int lanes = t->epilogue.lanes;
  Type type = vector_type(lanes, t->c->sum_type);
  Loop row = begin_for(b, index_constant(t->e, 0),
                       minimum(b, sub(b, t->m_end, strip), rows), 1);
  Value m = add(b, strip, row.index);
  Value excess = {0};
  if (offsets_bytes(t)) {
    excess = splat(
        b, load_at(b, t->c->sum_type, t->row_excess, sub(b, m, t->m_begin)),
        lanes);
  }
  for (VectorLoop n = vector_loop(t->e, t->n_begin, t->n_end, t->c->n, lanes);
       next_vectors(b, &n);) {
    Value address = element_address(
        b, t->sums, type, sum_offset(t, strip, row.index, n.position));
    Value sum = load(b, type, address, byte_size(t->sum_vector));
    if (excess.ptr) sum = sub(b, sum, excess);
    finish_contraction(
        t->e, t->c,
        (Point){{t->batch, m, n.position}, GROUP_N, lanes, n.clipped}, sum);
  }
  end_for(b, &row);
}
