#include "emit/warp.h"

#include "passes.h"

static Value shuffle_by(Emitter* e, const char* mode, Value word, Value lane) {
  Builder* b = &e->b;
  Type i32 = int_type(b, 32);
  Value source = convert(b, lane, i32);
  Value width = int_constant(b, i32, warp_size(e));
  Op op = BUILD(b, "gpu.shuffle", .operands = VALUES(word, source, width),
                .results = TYPES(type_of(word), int_type(b, 1)),
                .attrs = ATTRS({"mode", parse_attr(b->context, mode)}));
  return result(op, 0);
}

static Value shuffle_word(Emitter* e, Value word, Value lane) {
  return shuffle_by(e, "#gpu<shuffle_mode idx>", word, lane);
}

Value from_partner(Emitter* e, Value x, int distance) {
  return shuffle_by(e, "#gpu<shuffle_mode xor>", x,
                    index_constant(e, distance));
}

Value from_first_lane(Emitter* e, Value x) {
  if (e->target.gpu->vendor == NVIDIA) {
    return shuffle_word(e, x, index_constant(e, 0));
  }
  return call_intrinsic(&e->b, "llvm.amdgcn.readfirstlane", type_of(x),
                        VALUES(x));
}

Value from_lane(Emitter* e, Value x, Value lane) {
  Builder* b = &e->b;
  Type type = type_of(x);
  Type i32 = int_type(b, 32);
  Type integer = int_type(b, bit_width(type));
  Value bits = is_float(type) ? bitcast(b, x, integer) : convert(b, x, integer);
  Value got = shuffle_word(e, convert(b, bits, i32), lane);
  if (bit_width(type) > 32) {
    Value half = int_constant(b, integer, 32);
    Value high = shuffle_word(
        e, convert(b, binary(b, "arith.shrui", bits, half), i32), lane);
    got = binary(b, "arith.ori", cast(b, "arith.extui", got, integer),
                 binary(b, "arith.shli", convert(b, high, integer), half));
  }
  got = convert(b, got, integer);
  return is_float(type) ? bitcast(b, got, type) : convert(b, got, type);
}

// Upstream calls gpu.shuffle pure, and would sink it into a branch that only
// some of a warp's lanes take.
static bool sink_into_branches(Op root, RunningPass* pass) {
  OpArray shuffles = collect_ops(root, "gpu.shuffle");
  free(shuffles.items);
  return shuffles.count > 0 ||
         bridge_run_nested(pass, root, "control-flow-sink");
}

const PassDefinition sink_into_branches_pass = {
    .name = "tc-sink-into-branches",
    .summary = "Run control-flow-sink on a kernel that has no shuffles",
    .run = sink_into_branches};
