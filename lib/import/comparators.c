// A comparator that only compares its two keys and combines the answers depends
// on nothing but how the keys relate. So it is run once for each relation.
#include "import/comparators.h"

// Each is also the bit that it has in a predicate's truth table.
typedef enum { BELOW = 1, SAME = 2, ABOVE = 4, UNORDERED = 8 } Relation;
typedef enum { LOW_NUMBER, HIGH_NUMBER, NOT_A_NUMBER } Sample;

typedef struct {
  Value keys[2];
  Sample samples[2];
  PointerMap bits;
  bool saw_signed, saw_unsigned;
  bool failed;
} Trial;

static Sample sample_of(Trial* trial, Value value) {
  bool is_second = same_value(value, trial->keys[1]);
  trial->failed |= !is_second && !same_value(value, trial->keys[0]);
  return trial->samples[is_second];
}

static Relation relate(Sample x, Sample y) {
  if (x == NOT_A_NUMBER || y == NOT_A_NUMBER) return UNORDERED;
  if (x == y) return SAME;
  return x < y ? BELOW : ABOVE;
}

static bool run_comparison(Trial* trial, Op op) {
  // In the order of arith's CmpFPredicate and CmpIPredicate.
  static const int floats[] = {0,  2,  4,  6, 1,  3,  5, 7,
                               10, 12, 14, 9, 11, 13, 8, 15};
  static const int integers[] = {2, 5, 1, 3, 4, 6, 1, 3, 4, 6};
  enum { FIRST_SIGNED = 2, FIRST_UNSIGNED = 6 };
  int64_t predicate = mlirIntegerAttrGetValueInt(get_attr(op, "predicate"));
  bool on_floats = op_is(op, "arith.cmpf");
  if (!on_floats && predicate >= FIRST_SIGNED) {
    trial->saw_signed |= predicate < FIRST_UNSIGNED;
    trial->saw_unsigned |= predicate >= FIRST_UNSIGNED;
  }
  return (on_floats ? floats : integers)[predicate] &
         relate(sample_of(trial, operand(op, 0)),
                sample_of(trial, operand(op, 1)));
}

static bool bit_of(Trial* trial, Value value) {
  int64_t known;
  if (match_int(value, &known)) return known != 0;
  const MapItem* found = map_find(&trial->bits, value.ptr);
  trial->failed |= !found;
  return found && found->number;
}

static bool run_op(Trial* trial, Op op) {
  if (op_is(op, "arith.cmpf") || op_is(op, "arith.cmpi")) {
    return run_comparison(trial, op);
  }
  if (op_is(op, "math.isnan")) {
    return sample_of(trial, operand(op, 0)) == NOT_A_NUMBER;
  }
  bool bits[3] = {0};
  for (int i = 0; i < operand_count(op) && i < COUNT_OF(bits); i++) {
    bits[i] = bit_of(trial, operand(op, i));
  }
  if (op_is(op, "arith.andi")) return bits[0] && bits[1];
  if (op_is(op, "arith.ori")) return bits[0] || bits[1];
  if (op_is(op, "arith.xori")) return bits[0] != bits[1];
  trial->failed |= !op_is(op, "arith.select");
  return bits[0] ? bits[1] : bits[2];
}

static bool holds(Trial* trial, Op op, Sample first, Sample second) {
  Op yield = terminator_of(op);
  trial->samples[0] = first;
  trial->samples[1] = second;
  FOR_EACH_OP(nested, body_of(op)) {
    if (same_op(nested, yield) || op_is(nested, "arith.constant")) continue;
    Type type =
        result_count(nested) == 1 ? type_of(result(nested, 0)) : (Type){0};
    trial->failed |= !same_type(type, type_of(operand(yield, 0)));
    if (trial->failed) return false;
    bool bit = run_op(trial, nested);
    map_insert(&trial->bits, result(nested, 0).ptr)->number = bit;
  }
  return bit_of(trial, operand(yield, 0));
}

int match_key_order(Op op, KeyOrder* order) {
  MlirBlock block = body_of(op);
  for (int i = 0; i < argument_count(block); i += 2) {
    Trial trial = {.keys = {argument(block, i), argument(block, i + 1)}};
    bool rises = holds(&trial, op, LOW_NUMBER, HIGH_NUMBER);
    bool falls = holds(&trial, op, HIGH_NUMBER, LOW_NUMBER);
    bool nan_first = is_float(type_of(trial.keys[0])) &&
                     holds(&trial, op, NOT_A_NUMBER, LOW_NUMBER);
    map_free(&trial.bits);
    if (!trial.failed && rises != falls &&
        !(trial.saw_signed && trial.saw_unsigned)) {
      *order = (KeyOrder){falls, trial.saw_unsigned, nan_first};
      return i / 2;
    }
  }
  return -1;
}
