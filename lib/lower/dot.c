#include "ir/builder.h"
#include "passes.h"
#include "target/target.h"

// Every `group`th lane from `first` on, widened to i32.
static Value strided_lanes(Builder* b, Value vector, int first, int group,
                           const char* widening) {
  int count = (int)element_count(type_of(vector)) / group;
  int64_t* mask = NEW(int64_t, count);
  for (int i = 0; i < count; i++) mask[i] = first + (int64_t)i * group;
  Value lanes = shuffle(b, vector, vector, count, mask);
  free(mask);
  return cast(b, widening, lanes, int_type(b, 32));
}

static Value lower_dot(Op op, const CpuModel* cpu) {
  Builder b = builder_before(op);
  Value lhs = operand(op, 0);
  Value rhs = operand(op, 1);
  Value sum = operand(op, 2);
  Type type = type_of(sum);
  int group = 32 / bit_width(type_of(lhs));
  bool all_signed = group == 2 || get_attr(op, "all_signed").ptr;
  if (cpu && byte_size(type) == cpu->vector_bytes) {
    if (group == 2 && cpu->dot_of_shorts) {
      return add(
          &b, sum,
          call_intrinsic(&b, cpu->dot_of_shorts, type, VALUES(lhs, rhs)));
    }
    if (group == 4 && cpu->dot_of_bytes &&
        all_signed == cpu->dots_signed_bytes) {
      return call_intrinsic(&b, cpu->dot_of_bytes, type, VALUES(sum, lhs, rhs));
    }
  }
  // For a dump that was tiled for another CPU.
  for (int i = 0; i < group; i++) {
    Value x = strided_lanes(&b, lhs, i, group,
                            all_signed ? "arith.extsi" : "arith.extui");
    sum = mul_add(&b, x, strided_lanes(&b, rhs, i, group, "arith.extsi"), sum);
  }
  return sum;
}

static bool run(Op root, RunningPass* pass) {
  (void)pass;
  OpArray dots = collect_ops(root, "tc.dot");
  Target target = {0};
  bool ok = dots.count == 0 || target_of(root, &target);
  for (int i = 0; ok && i < dots.count; i++) {
    replace_op(dots.items[i], lower_dot(dots.items[i], target.cpu));
  }
  free(dots.items);
  return ok;
}

const PassDefinition lower_dot_pass = {
    .name = "tc-lower-dot",
    .summary = "Turn tc.dot into the CPU's integer dot-product instructions",
    .run = run,
    .dialects = "arith llvm vector"};
