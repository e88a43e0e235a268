// A hash table keyed by the pointer inside an MLIR handle. It cannot be
// iterated, so no output depends on addresses.
#ifndef TC_IR_POINTER_MAP_H_
#define TC_IR_POINTER_MAP_H_

#include <stddef.h>
#include <stdint.h>

#include "mlir-c/IR.h"

typedef union {
  int64_t number;
  MlirValue value;
} MapItem;

// Starts zeroed.
typedef struct {
  struct MapEntry* entries;
  size_t count;
  size_t capacity;
} PointerMap;

void map_free(PointerMap* map);
// Null where absent. Valid until the next insertion.
MapItem* map_find(const PointerMap* map, const void* key);
// Inserts a zeroed item where absent.
MapItem* map_insert(PointerMap* map, const void* key);

void map_value(PointerMap* map, MlirValue from, MlirValue to);
// `value` itself where it is not mapped.
MlirValue mapped_value(const PointerMap* map, MlirValue value);

#endif  // TC_IR_POINTER_MAP_H_
