// What a sort moves about: for each element of a row, a record of what is
// compared and where it came from. Results are gathered at the end.
#ifndef TC_EMIT_RECORDS_H_
#define TC_EMIT_RECORDS_H_

#include "emit/order.h"

// The position is field 0. With no comparator, field 1 is a signed integer that
// rises in the sort's order; with one, the inputs that it reads follow.
enum { POSITION = 0, KEY = 1, MAX_FIELDS = 1 + MAX_ORDERED };

typedef struct {
  Value fields[MAX_FIELDS];
} Record;

// An array for each field.
typedef struct {
  Value arrays[MAX_FIELDS];
} Table;

typedef struct {
  Emitter* e;
  Sort sort;
  Rows rows;
  Rows result_rows;
  Value length;
  Value kept;  // how many of a row's records give results
  int field_count;
  Type types[MAX_FIELDS];
  int inputs[MAX_FIELDS];  // that each field is made from
  int record_bytes;
  int key_bytes;  // the rest of a key only repeats its sign
} Sorter;

Sorter make_sorter(Emitter* e, Op op);

// Of the elements from `position` on, in the row that begins at `start`. With
// more than one lane, the row is contiguous.
Record read_record(const Sorter* s, Value start, Value position, int lanes);
// Ties go to the lower position.
Value goes_before(const Sorter* s, const Record* x, const Record* y);
// Makes the element at `position` the results' at `rank`.
void write_results(const Sorter* s, Value row, Value rank, Value position);

// How many times runs of one record double before they hold `count`.
Value ceil_log2(Builder* b, Value count);

// Within `capacity * record_bytes` at `memory`. The capacity is a multiple
// of 8.
Table table_at(const Sorter* s, Value memory, Value capacity);
Value load_field(const Sorter* s, const Table* table, int field, Value at,
                 int lanes);
Record load_record(const Sorter* s, const Table* table, Value at);
void store_record(const Sorter* s, const Table* table, Value at,
                  const Record* record);

#endif  // TC_EMIT_RECORDS_H_
