// Emits tc.sort and tc.top_k for a CPU, a row to a thread. Integer keys are
// sorted by counting or by radix, after a top-k has dropped most of them. A
// comparator gets a merge sort.
#include "emit/records.h"

enum {
  RADIX = 256,
  MOST_KEY_BYTES = 8,
  // Counting takes quadratic time, and beats a radix sort up to this many
  // vectors.
  MOST_COUNTED_VECTORS = 24,
  // Keys that the filter tests between branches. Tables have this much to
  // spare.
  FILTER_LANES = 32,
  // A row is filtered if it has this many keys for each group.
  LEAST_GROUP_SIZE = 3,
};

// The records are in the first table. A step that moves them swaps the two.
typedef struct {
  Table full;
  Table spare;
} Tables;

typedef struct {
  Sorter s;
  int lanes;     // of keys
  Value counts;  // scratch memory: RADIX for each byte of a key, or ranks
} CpuSort;

static void swap_tables(Tables* tables) {
  *tables = (Tables){tables->spare, tables->full};
}

// The tables' addresses, as the variables of a loop or branch.
typedef struct {
  int count;
  Value values[(2 * MAX_FIELDS) + 1];
} Carried;

static Carried carry(const Sorter* s, const Tables* tables) {
  Carried carried = {0};
  for (int i = 0; i < s->field_count; i++) {
    carried.values[carried.count++] = tables->full.arrays[i];
    carried.values[carried.count++] = tables->spare.arrays[i];
  }
  return carried;
}

static Tables tables_in(const Carried* carried) {
  Tables tables = {0};
  for (int i = 0; i < carried->count; i++) {
    (i % 2 ? &tables.spare : &tables.full)->arrays[i / 2] = carried->values[i];
  }
  return tables;
}

static Loop begin_counting(Emitter* e, Value end) {
  return begin_for(&e->b, index_constant(e, 0), end, 1);
}

// Keys that come after all others follow the records.
static void pad_keys(const Sorter* s, const Table* table, Value count,
                     int lanes) {
  Builder* b = &s->e->b;
  Type key = s->types[KEY];
  store_array(b, table->arrays[KEY], count,
              int_constant(b, vector_type(lanes, key),
                           INT64_MAX >> (64 - bit_width(key))));
}

// Sorting by counting: a key's rank is how many go before it.

// Adds -1 for each of a vector's worth of keys from `first` on that goes before
// a lane of `keys`, or with `after` goes after it.
static Value tally(const CpuSort* c, const Table* table, Value first,
                   Value keys, Value sum, bool after) {
  Builder* b = &c->s.e->b;
  for (int i = 0; i < c->lanes; i++) {
    Value other = splat(
        b, load_field(&c->s, table, KEY, add_const(b, first, i), 1), c->lanes);
    sum = add(b, sum,
              convert(b, compare(b, after ? GREATER : LESS, other, keys),
                      c->s.types[KEY]));
  }
  return sum;
}

// How many equal keys of the same vector lie in earlier lanes, negated.
static Value tally_ties(const CpuSort* c, const Table* table, Value first,
                        Value keys) {
  Builder* b = &c->s.e->b;
  Value sum = zero(b, type_of(keys));
  Value lanes = lane_numbers(b, type_of(keys));
  for (int i = 0; i + 1 < c->lanes; i++) {
    Value other = splat(
        b, load_field(&c->s, table, KEY, add_const(b, first, i), 1), c->lanes);
    Value is_tie = both(b, compare(b, EQUAL, other, keys),
                        compare_const(b, GREATER, lanes, i));
    sum = add(b, sum, convert(b, is_tie, c->s.types[KEY]));
  }
  return sum;
}

static void sort_by_counting(const CpuSort* c, Tables* tables, Value count) {
  const Sorter* s = &c->s;
  Emitter* e = s->e;
  Builder* b = &e->b;
  const Table* table = &tables->full;
  pad_keys(s, table, count, c->lanes);
  Loop vectors = begin_for(b, index_constant(e, 0), count, c->lanes);
  Value keys = load_field(s, table, KEY, vectors.index, c->lanes);
  // Of the earlier keys all go before, but those that are greater.
  Value rank = splat(b, convert(b, vectors.index, s->types[KEY]), c->lanes);
  Loop earlier = begin_for_carrying(b, index_constant(e, 0), vectors.index,
                                    c->lanes, 1, &rank);
  rank = tally(c, table, earlier.index, keys, rank, true);
  end_for(b, &earlier);
  Value negated = tally_ties(c, table, vectors.index, keys);
  Loop later =
      begin_for_carrying(b, vectors.index, count, c->lanes, 1, &negated);
  negated = tally(c, table, later.index, keys, negated, false);
  end_for(b, &later);
  store_array(b, c->counts, vectors.index, sub(b, rank, negated));
  end_for(b, &vectors);

  Loop each = begin_counting(e, count);
  Record record = load_record(s, table, each.index);
  store_record(s, &tables->spare,
               load_array(b, s->types[KEY], c->counts, each.index, 1), &record);
  end_for(b, &each);
  swap_tables(tables);
}

// Radix sort, from the lowest byte up.

// Where the count is of the key's digit in this byte.
static Value digit_slot(const CpuSort* c, Value key, Value byte) {
  Builder* b = &c->s.e->b;
  Type type = type_of(key);
  Value sign = int_constant(b, type, INT64_MIN >> (64 - (8 * c->s.key_bytes)));
  Value shifted = binary(b, "arith.shrui", binary(b, "arith.xori", key, sign),
                         convert(b, mul_const(b, byte, 8), type));
  Value digit =
      cast(b, "arith.extui", mod_const(b, shifted, RADIX), c->s.e->index);
  return add(b, mul_const(b, byte, RADIX), digit);
}

static Value load_count(const CpuSort* c, Value slot) {
  return load_array(&c->s.e->b, c->s.types[POSITION], c->counts, slot, 1);
}

// Returns what it was.
static Value raise_count(const CpuSort* c, Value slot) {
  Builder* b = &c->s.e->b;
  Value count = load_count(c, slot);
  store_array(b, c->counts, slot, add_const(b, count, 1));
  return count;
}

static void count_digits(const CpuSort* c, const Table* table, Value count) {
  Emitter* e = c->s.e;
  Builder* b = &e->b;
  Loop clear =
      begin_for(b, index_constant(e, 0),
                index_constant(e, (int64_t)RADIX * c->s.key_bytes), c->lanes);
  store_array(b, c->counts, clear.index,
              zero(b, vector_type(c->lanes, c->s.types[POSITION])));
  end_for(b, &clear);
  Loop each = begin_counting(e, count);
  Value key = load_field(&c->s, table, KEY, each.index, 1);
  for (int byte = 0; byte < c->s.key_bytes; byte++) {
    raise_count(c, digit_slot(c, key, index_constant(e, byte)));
  }
  end_for(b, &each);
}

static void distribute(const CpuSort* c, Tables* tables, Value count,
                       Value byte) {
  const Sorter* s = &c->s;
  Builder* b = &s->e->b;
  Value first = mul_const(b, byte, RADIX);
  Value sum = zero(b, s->types[POSITION]);
  Loop digits =
      begin_for_carrying(b, first, add_const(b, first, RADIX), 1, 1, &sum);
  Value digit_count = load_count(c, digits.index);
  store_array(b, c->counts, digits.index, sum);
  sum = add(b, sum, digit_count);
  end_for(b, &digits);

  Loop each = begin_counting(s->e, count);
  Record record = load_record(s, &tables->full, each.index);
  store_record(s, &tables->spare,
               raise_count(c, digit_slot(c, record.fields[KEY], byte)),
               &record);
  end_for(b, &each);
  swap_tables(tables);
}

static void sort_by_radix(const CpuSort* c, Tables* tables, Value count) {
  const Sorter* s = &c->s;
  Emitter* e = s->e;
  Builder* b = &e->b;
  count_digits(c, &tables->full, count);
  Value any_key = load_field(s, &tables->full, KEY, index_constant(e, 0), 1);
  Carried carried = carry(s, tables);
  Loop bytes = begin_for_carrying(b, index_constant(e, 0),
                                  index_constant(e, s->key_bytes), 1,
                                  carried.count, carried.values);
  Value alike = load_count(c, digit_slot(c, any_key, bytes.index));
  Branch differ =
      begin_if_carrying(b, compare(b, LESS, convert(b, alike, e->index), count),
                        carried.count, carried.values);
  *tables = tables_in(&carried);
  distribute(c, tables, count, bytes.index);
  carried = carry(s, tables);
  end_if(b, &differ);
  end_for(b, &bytes);
  *tables = tables_in(&carried);
}

static void sort_keys(const CpuSort* c, Tables* tables, Value count) {
  Builder* b = &c->s.e->b;
  Value is_short = compare_const(b, LESS_EQUAL, count,
                                 (int64_t)MOST_COUNTED_VECTORS * c->lanes);
  Carried carried = carry(&c->s, tables);
  Branch branch = begin_if_carrying(b, is_short, carried.count, carried.values);
  sort_by_counting(c, tables, count);
  carried = carry(&c->s, tables);
  begin_else(b, &branch);
  *tables = tables_in(&carried);
  sort_by_radix(c, tables, count);
  carried = carry(&c->s, tables);
  end_if(b, &branch);
  *tables = tables_in(&carried);
}

// Top-k. Of the least keys of about 2k groups, the kth is a key that at least k
// reach, and seldom many more.

static Value find_threshold(const CpuSort* c, const Tables* tables,
                            Value groups) {
  const Sorter* s = &c->s;
  Emitter* e = s->e;
  Builder* b = &e->b;
  Tables least = {tables->spare, tables->spare};
  for (int i = 0; i < s->field_count; i++) {
    least.spare.arrays[i] = element_address(
        b, least.full.arrays[i], s->types[i], add_const(b, groups, c->lanes));
  }
  Value group_size = divide(b, s->length, groups);
  Loop vectors = begin_for(b, index_constant(e, 0), groups, c->lanes);
  Value keys = load_field(s, &tables->full, KEY, vectors.index, c->lanes);
  Loop members =
      begin_for_carrying(b, index_constant(e, 1), group_size, 1, 1, &keys);
  Value at = add(b, mul(b, members.index, groups), vectors.index);
  keys = binary(b, "arith.minsi", keys,
                load_field(s, &tables->full, KEY, at, c->lanes));
  end_for(b, &members);
  store_array(b, least.full.arrays[KEY], vectors.index, keys);
  end_for(b, &vectors);
  sort_keys(c, &least, groups);
  return load_field(s, &least.full, KEY, add_const(b, s->kept, -1), 1);
}

// Moves the records whose keys reach the threshold to the front, and counts
// them.
static Value keep_up_to(const CpuSort* c, const Table* table, Value threshold) {
  const Sorter* s = &c->s;
  Emitter* e = s->e;
  Builder* b = &e->b;
  pad_keys(s, table, s->length, FILTER_LANES);
  Value count = index_constant(e, 0);
  Loop vectors =
      begin_for_carrying(b, count, s->length, FILTER_LANES, 1, &count);
  Value reach = compare(b, LESS_EQUAL,
                        load_field(s, table, KEY, vectors.index, FILTER_LANES),
                        splat(b, threshold, FILTER_LANES));
  Value state[] = {count, bitcast(b, reach, int_type(b, FILTER_LANES))};
  SetBits bits = begin_set_bits(b, COUNT_OF(state), state, e->index);
  Value at = add(b, vectors.index, bits.bit);
  Record record = {
      {convert(b, at, s->types[POSITION]), load_field(s, table, KEY, at, 1)}};
  store_record(s, table, state[0], &record);
  state[0] =
      add(b, state[0],
          cast(b, "arith.extui", compare(b, LESS, at, s->length), e->index));
  end_for(b, &bits.loop);
  count = state[0];
  end_for(b, &vectors);
  return count;
}

// Returns how many records are left.
static Value drop_hopeless(const CpuSort* c, const Tables* tables) {
  Builder* b = &c->s.e->b;
  Value count = c->s.length;
  Value groups = round_up_const(b, mul_const(b, c->s.kept, 2), c->lanes);
  Branch pays = begin_if_carrying(
      b,
      compare(b, GREATER_EQUAL, count, mul_const(b, groups, LEAST_GROUP_SIZE)),
      1, &count);
  count = keep_up_to(c, &tables->full, find_threshold(c, tables, groups));
  end_if(b, &pays);
  return count;
}

// Merge sort. No run grows past what is kept, and the comparator's answers
// never move the end of one.

static void merge_runs(const Sorter* s, const Tables* tables, Value left,
                       Value width) {
  Emitter* e = s->e;
  Builder* b = &e->b;
  Value right = minimum(b, add(b, left, width), s->length);
  Value longest = minimum(b, width, s->kept);
  Value left_end = minimum(b, add(b, left, longest), s->length);
  Value right_end = minimum(b, add(b, right, longest), s->length);
  Value end = minimum(b, add(b, left_end, sub(b, right_end, right)),
                      add(b, left, s->kept));
  Value next[] = {left, right};
  Loop merged = begin_for_carrying(b, left, end, 1, COUNT_OF(next), next);
  Record x = load_record(s, &tables->full, next[0]);
  Record y = load_record(s, &tables->full, next[1]);
  Value takes_right = binary(
      b, "arith.ori", compare(b, EQUAL, next[0], left_end),
      both(b, compare(b, LESS, next[1], right_end), goes_before(s, &y, &x)));
  Value step = cast(b, "arith.extui", takes_right, e->index);
  // Loading again, where a select would do, keeps LLVM from branching.
  Value from = add(b, next[0], mul(b, step, sub(b, next[1], next[0])));
  Record taken = load_record(s, &tables->full, from);
  store_record(s, &tables->spare, merged.index, &taken);
  next[0] = sub(b, add_const(b, next[0], 1), step);
  next[1] = add(b, next[1], step);
  end_for(b, &merged);
}

static void merge_sort(const Sorter* s, Tables* tables) {
  Emitter* e = s->e;
  Builder* b = &e->b;
  Carried carried = carry(s, tables);
  Loop levels =
      begin_for_carrying(b, index_constant(e, 0), ceil_log2(b, s->length), 1,
                         carried.count, carried.values);
  *tables = tables_in(&carried);
  Value width = binary(b, "arith.shli", index_constant(e, 1), levels.index);
  Value pair = mul_const(b, width, 2);
  Loop pairs = begin_counting(
      e, divide(b, add(b, s->length, add_const(b, pair, -1)), pair));
  merge_runs(s, tables, mul(b, pairs.index, pair), width);
  end_for(b, &pairs);
  swap_tables(tables);
  carried = carry(s, tables);
  end_for(b, &levels);
  *tables = tables_in(&carried);
}

static void sort_row(const CpuSort* c, Tables tables, Value row) {
  const Sorter* s = &c->s;
  Emitter* e = s->e;
  Builder* b = &e->b;
  Value start = row_start(e, &s->rows, row);
  for (Strips each = strips(index_constant(e, 0), s->length,
                            size_is(s->rows.stride, 1) ? c->lanes : 1);
       next_strips(b, &each);) {
    Record records = read_record(s, start, each.position, each.lanes);
    store_record(s, &tables.full, each.position, &records);
  }
  if (s->sort.has_comparator) {
    merge_sort(s, &tables);
  } else {
    bool keeps_all = same_value(s->kept, s->length);
    sort_keys(c, &tables, keeps_all ? s->length : drop_hopeless(c, &tables));
  }
  Loop ranks = begin_counting(e, s->kept);
  write_results(s, row, ranks.index,
                load_field(s, &tables.full, POSITION, ranks.index, 1));
  end_for(b, &ranks);
}

void emit_cpu_sort(Emitter* e, Op op) {
  Builder* b = &e->b;
  CpuSort c = {.s = make_sorter(e, op)};
  const Sorter* s = &c.s;
  c.lanes = vector_lanes(e, s->types[s->sort.has_comparator ? POSITION : KEY]);
  c.counts = reserve_scratch(
      e, index_constant(e, (int64_t)RADIX * MOST_KEY_BYTES * sizeof(int64_t)));
  Value capacity =
      add_const(b, round_up_const(b, s->length, FILTER_LANES), FILTER_LANES);
  Value bytes = mul_const(b, capacity, s->record_bytes);
  Tables tables;
  tables.full = table_at(s, reserve_scratch(e, bytes), capacity);
  tables.spare = table_at(s, reserve_scratch(e, bytes), capacity);
  Value rows = mul(b, size_value(e, s->rows.count), min_const(b, s->kept, 1));
  Loop share = begin_cpu_share(e, rows, s->length);
  sort_row(&c, tables, share.index);
  end_for(b, &share);
}
