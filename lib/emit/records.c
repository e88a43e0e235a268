#include "emit/records.h"

#include <math.h>

static void add_field(Sorter* s, Type type, int input) {
  s->inputs[s->field_count] = input;
  s->types[s->field_count++] = type;
  s->record_bytes += element_bytes(type);
}

Sorter make_sorter(Emitter* e, Op op) {
  Builder* b = &e->b;
  Sorter s = {.e = e, .sort = read_sort(op)};
  s.rows = s.result_rows = rows_along(operand(op, 0), s.sort.axis);
  s.length = s.kept = size_value(e, s.rows.length);
  if (op_is(op, "tc.top_k")) {
    s.result_rows.length = rows_along(result(op, 0), s.sort.axis).length;
    s.kept = minimum(b, size_value(e, s.result_rows.length), s.length);
  }
  bool is_short = is_known(s.rows.length) && s.rows.length.factor < INT32_MAX;
  add_field(&s, int_type(b, is_short ? 32 : 64), 0);
  if (!s.sort.has_comparator) {
    s.key_bytes = element_bytes(type_of(operand(op, 0)));
    add_field(&s, int_type(b, s.key_bytes > 4 ? 64 : 32), 0);
    return s;
  }
  for (int i = 0; i < s.sort.count; i++) {
    if (has_uses(argument(body_of(op), 2 * i)) ||
        has_uses(argument(body_of(op), (2 * i) + 1))) {
      add_field(&s, element_of(type_of(operand(op, i))), i);
    }
  }
  return s;
}

static int64_t largest_signed(int bits) { return INT64_MAX >> (64 - bits); }

// A float's magnitude rises with its bits, and negating it makes zeros tie.
static Value float_key(Builder* b, Value x, KeyOrder order) {
  int width = bit_width(type_of(x));
  Value bits = cast(b, "arith.bitcast", x, int_type(b, width));
  Type type = type_of(bits);
  int64_t largest = largest_signed(width);
  Value magnitude =
      binary(b, "arith.andi", bits, int_constant(b, type, largest));
  Value negated = sub(b, zero(b, type), magnitude);
  Value is_low =
      compare_const(b, order.descending ? GREATER_EQUAL : LESS, bits, 0);
  Value infinity =
      cast(b, "arith.bitcast", float_constant(b, type_of(x), INFINITY),
           element_of(type));
  return choose(b, compare(b, GREATER, magnitude, infinity),
                int_constant(b, type, order.nan_first ? -largest : largest),
                choose(b, is_low, negated, magnitude));
}

static Value integer_key(Builder* b, Value x, KeyOrder order) {
  Type stored = storage_type(type_of(x));
  x = order.as_unsigned && bit_width(type_of(x)) == 1
          ? cast(b, "arith.extui", x, stored)
          : convert(b, x, stored);
  int64_t flipped = order.as_unsigned ? ~largest_signed(bit_width(stored)) : 0;
  return binary(
      b, "arith.xori", x,
      int_constant(b, type_of(x), order.descending ? ~flipped : flipped));
}

Record read_record(const Sorter* s, Value start, Value position, int lanes) {
  Emitter* e = s->e;
  Builder* b = &e->b;
  Value offset = add(b, start, mul(b, position, size_value(e, s->rows.stride)));
  Record record = {{convert(b, position, s->types[POSITION])}};
  if (lanes > 1) {
    Value first = splat(b, record.fields[POSITION], lanes);
    record.fields[POSITION] = add(b, first, lane_numbers(b, type_of(first)));
  }
  for (int i = KEY; i < s->field_count; i++) {
    record.fields[i] =
        load_elements(e, operand(s->sort.op, s->inputs[i]), offset, lanes);
  }
  if (!s->sort.has_comparator) {
    Value x = record.fields[KEY];
    Value key =
        (is_float(type_of(x)) ? float_key : integer_key)(b, x, s->sort.order);
    record.fields[KEY] = convert(b, key, s->types[KEY]);
  }
  return record;
}

static Value compares_true(const Sorter* s, const Record* x, const Record* y) {
  if (!s->sort.has_comparator) {
    return compare(&s->e->b, LESS, x->fields[KEY], y->fields[KEY]);
  }
  Value first[MAX_ORDERED] = {0};
  Value second[MAX_ORDERED] = {0};
  for (int i = KEY; i < s->field_count; i++) {
    first[s->inputs[i]] = x->fields[i];
    second[s->inputs[i]] = y->fields[i];
  }
  Value holds;
  apply_region(s->e, s->sort.op, first, second, &holds);
  return holds;
}

Value goes_before(const Sorter* s, const Record* x, const Record* y) {
  Builder* b = &s->e->b;
  Value forward = compares_true(s, x, y);
  Value is_tie = compare(b, EQUAL, forward, compares_true(s, y, x));
  return choose(b, is_tie,
                compare(b, LESS, x->fields[POSITION], y->fields[POSITION]),
                forward);
}

void write_results(const Sorter* s, Value row, Value rank, Value position) {
  Emitter* e = s->e;
  Builder* b = &e->b;
  Op op = s->sort.op;
  Value stride = size_value(e, s->rows.stride);
  Value from = add(b, row_start(e, &s->rows, row),
                   mul(b, convert(b, position, e->index), stride));
  Value to = add(b, row_start(e, &s->result_rows, row), mul(b, rank, stride));
  for (int i = 0; i < result_count(op); i++) {
    Value element =
        i < s->sort.count
            ? load_elements(e, operand(op, i), from, 1)
            : convert(b, position, element_of(type_of(result(op, i))));
    store_elements(e, result(op, i), to, element);
  }
}

Value ceil_log2(Builder* b, Value count) {
  Value zeros = unary(b, "math.ctlz", max_const(b, add_const(b, count, -1), 0));
  return sub(b, int_constant(b, type_of(count), bit_width(type_of(count))),
             zeros);
}

Table table_at(const Sorter* s, Value memory, Value capacity) {
  Table table = {0};
  for (int i = 0; i < s->field_count; i++) {
    table.arrays[i] = memory;
    memory =
        element_address(&s->e->b, memory, storage_type(s->types[i]), capacity);
  }
  return table;
}

Value load_field(const Sorter* s, const Table* table, int field, Value at,
                 int lanes) {
  return load_array(&s->e->b, s->types[field], table->arrays[field], at, lanes);
}

Record load_record(const Sorter* s, const Table* table, Value at) {
  Record record = {0};
  for (int i = 0; i < s->field_count; i++) {
    record.fields[i] = load_field(s, table, i, at, 1);
  }
  return record;
}

void store_record(const Sorter* s, const Table* table, Value at,
                  const Record* record) {
  for (int i = 0; i < s->field_count; i++) {
    store_array(&s->e->b, table->arrays[i], at, record->fields[i]);
  }
}
