#include "ir/pointer_map.h"

#include "ir/support.h"

typedef struct MapEntry {
  const void* key;
  MapItem item;
} MapEntry;

static MapEntry* probe(const PointerMap* map, const void* key) {
  size_t at = ((uintptr_t)key * UINT64_C(0x9e3779b97f4a7c15)) >> 32;
  for (;; at++) {
    MapEntry* entry = &map->entries[at & (map->capacity - 1)];
    if (!entry->key || entry->key == key) return entry;
  }
}

static void grow(PointerMap* map) {
  PointerMap old = *map;
  map->capacity = old.capacity ? 2 * old.capacity : 16;
  map->entries = NEW(MapEntry, map->capacity);
  for (size_t i = 0; i < old.capacity; i++) {
    if (old.entries[i].key) *probe(map, old.entries[i].key) = old.entries[i];
  }
  free(old.entries);
}

void map_free(PointerMap* map) {
  free(map->entries);
  *map = (PointerMap){0};
}

MapItem* map_find(const PointerMap* map, const void* key) {
  if (map->count == 0) return NULL;
  MapEntry* entry = probe(map, key);
  return entry->key ? &entry->item : NULL;
}

MapItem* map_insert(PointerMap* map, const void* key) {
  if (2 * map->count >= map->capacity) grow(map);
  MapEntry* entry = probe(map, key);
  if (!entry->key) map->count++;
  entry->key = key;
  return &entry->item;
}

void map_value(PointerMap* map, MlirValue from, MlirValue to) {
  map_insert(map, from.ptr)->value = to;
}

MlirValue mapped_value(const PointerMap* map, MlirValue value) {
  const MapItem* item = map_find(map, value.ptr);
  return item ? item->value : value;
}
