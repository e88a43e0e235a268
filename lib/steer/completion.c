#include "steer/completion.h"

#include <math.h>

#include "emit/config.h"

enum { MAX_TRIALS = 1500, MOVES_AT_ONCE = 3 };

static int entry_count(Attr dictionary) {
  return dictionary.ptr ? (int)mlirDictionaryAttrGetNumElements(dictionary) : 0;
}

static NamedAttr entry_at(Attr dictionary, int index) {
  MlirNamedAttribute entry = mlirDictionaryAttrGetElement(dictionary, index);
  return (NamedAttr){mlirIdentifierStr(entry.name).data, entry.attribute};
}

// A null value removes the entry.
static Attr with_entry(Attr dictionary, NamedAttr changed) {
  ARRAY(NamedAttr) entries = {0};
  PUSH(entries, changed);
  for (int i = 0; i < entry_count(dictionary); i++) {
    NamedAttr entry = entry_at(dictionary, i);
    if (strcmp(entry.name, changed.name) != 0) PUSH(entries, entry);
  }
  Attr made = dictionary_attr(mlirAttributeGetContext(dictionary),
                              (NamedAttrs){entries.count, entries.items});
  free(entries.items);
  return made;
}

static bool is_dictionary(Attr attr) {
  return attr.ptr && mlirAttributeIsADictionary(attr);
}

Attr overlay(Attr base, Attr changes) {
  if (!is_dictionary(base) || !is_dictionary(changes)) return changes;
  for (int i = 0; i < entry_count(changes); i++) {
    NamedAttr entry = entry_at(changes, i);
    entry.value = overlay(dictionary_entry(base, entry.name), entry.value);
    base = with_entry(base, entry);
  }
  return base;
}

// Another value for a key that is not pinned.
typedef struct {
  NamedAttr entry;
  double cost;
  int order;
} Move;

typedef struct {
  Op kernel;
  const Target* target;
  const Choice* model;
  Attr pinned;
  ARRAY(Move) moves;
  int trials_left;
} Search;

static bool works(const Search* s, Attr config, Text* reason) {
  return config_works(s->kernel, s->target,
                      &(Choice){.config = config, .hero = s->model->hero},
                      reason);
}

static void add_move(Search* s, NamedAttr entry, double cost) {
  for (int i = 0; i < s->moves.count; i++) {
    const NamedAttr* known = &s->moves.items[i].entry;
    if (known->name == entry.name && known->value.ptr == entry.value.ptr)
      return;
  }
  PUSH(s->moves, (Move){entry, cost, s->moves.count});
}

// Growing costs more than shrinking, since it may run out of registers.
static void add_number(Search* s, const char* key, int64_t old, int64_t value) {
  if (value < 1 || value == old) return;
  double ratio = log2((double)value / (double)old);
  add_move(s, (NamedAttr){key, i64_attr(context_of(s->kernel), value)},
           ratio > 0 ? 2 * ratio : -ratio);
}

// Sizes mostly have to divide each other.
static void add_numbers(Search* s, const char* key, int64_t old) {
  for (int64_t factor = 2; factor <= 4; factor *= 2) {
    if (old % factor == 0) add_number(s, key, old, old / factor);
  }
  add_number(s, key, old, 2 * old);
  for (int i = 0; i < entry_count(s->pinned); i++) {
    int64_t given = dictionary_int(s->pinned, entry_at(s->pinned, i).name, 0);
    if (given < 2) continue;
    add_number(s, key, old, round_up(old, given));
    add_number(s, key, old, old / given * given);
    int64_t divisor = min64(min64(old, given), UINT16_MAX);
    while (given % divisor != 0) divisor--;
    add_number(s, key, old, divisor);
  }
}

static int cheapest_first(const void* left, const void* right) {
  const Move* x = left;
  const Move* y = right;
  if (x->cost != y->cost) return x->cost < y->cost ? -1 : 1;
  return x->order - y->order;
}

// A switch, or a variant within the config, changes the method. So those come
// after the likely sizes.
static void list_moves(Search* s) {
  const double method_cost = 3;
  Attr config = s->model->config;
  for (int i = 0; i < entry_count(config); i++) {
    NamedAttr entry = entry_at(config, i);
    int64_t old = dictionary_int(config, entry.name, 0);
    if (dictionary_entry(s->pinned, entry.name).ptr) continue;
    if (is_dictionary(entry.value)) {
      add_move(s, (NamedAttr){.name = entry.name}, method_cost);
    } else if (mlirAttributeIsABool(entry.value)) {
      entry.value = mlirBoolAttrGet(context_of(s->kernel), !old);
      add_move(s, entry, old ? method_cost : 2 * method_cost);
    } else if (old > 0) {
      add_numbers(s, entry.name, old);
    }
  }
  if (s->moves.count == 0) return;
  qsort(s->moves.items, s->moves.count, sizeof(Move), cheapest_first);
}

// Makes `count` more moves, from those before `end`, so that the dearest move
// is as cheap as it can be.
static Attr search(Search* s, Attr config, int count, int end) {
  if (count == 0) {
    s->trials_left--;
    return works(s, config, NULL) ? config : mlirAttributeGetNull();
  }
  for (int i = 0; i < end && s->trials_left > 0; i++) {
    NamedAttr entry = s->moves.items[i].entry;
    if (dictionary_entry(config, entry.name).ptr !=
        dictionary_entry(s->model->config, entry.name).ptr) {
      continue;
    }
    Attr found = search(s, with_entry(config, entry), count - 1, i);
    if (found.ptr) return found;
  }
  return mlirAttributeGetNull();
}

// No other key can help one that is out of its own range.
static bool blames_pinned_key(Attr pinned, const char* reason) {
  bool blames = false;
  for (int i = 0; i < entry_count(pinned); i++) {
    char* quoted = format_string("'%s'", entry_at(pinned, i).name);
    blames |= strstr(reason, quoted) != NULL;
    free(quoted);
  }
  return blames;
}

static Attr amend(Search* s, Text* reason) {
  Attr config = overlay(s->model->config, s->pinned);
  if (works(s, config, reason)) return config;
  Attr found = {0};
  if (blames_pinned_key(s->pinned, reason->data)) return found;
  list_moves(s);
  for (int count = 1; !found.ptr && count <= MOVES_AT_ONCE; count++) {
    found = search(s, config, count, s->moves.count);
  }
  return found;
}

// Every key that an emitter reads has a range, which this value is outside.
static bool is_read(const Search* s, Attr config, const char* key) {
  NamedAttr absurd = {key, i64_attr(context_of(s->kernel), -2)};
  return !works(s, with_entry(config, absurd), NULL);
}

static bool is_foreign(const Search* s, int index) {
  return !dictionary_entry(s->model->config, entry_at(s->pinned, index).name)
              .ptr;
}

static bool check_keys(const Search* s, Attr config, Text* reason) {
  for (int i = 0; i < entry_count(s->pinned); i++) {
    const char* key = entry_at(s->pinned, i).name;
    if (!is_foreign(s, i) || is_read(s, config, key)) continue;
    reason->length = 0;
    append_format(reason, "it has no key '%s'", key);
    return false;
  }
  return true;
}

// 1 for true, as tc-dump prints it, is the same config.
static Attr with_model_types(Attr pinned, Attr model) {
  MlirContext context = mlirAttributeGetContext(pinned);
  for (int i = 0; i < entry_count(pinned); i++) {
    NamedAttr entry = entry_at(pinned, i);
    Attr like = dictionary_entry(model, entry.name);
    int64_t value = dictionary_int(pinned, entry.name, -1);
    if (!like.ptr || value < 0) continue;
    entry.value = mlirAttributeIsABool(like) && value <= 1
                      ? mlirBoolAttrGet(context, (int)value)
                      : i64_attr(context, value);
    pinned = with_entry(pinned, entry);
  }
  return pinned;
}

Attr complete_config(Op kernel, const Target* target, const Choice* model,
                     Attr pinned, Text* reason) {
  Search s = {.kernel = kernel,
              .target = target,
              .model = model,
              .pinned = with_model_types(pinned, model->config),
              .trials_left = MAX_TRIALS};
  bool has_foreign_keys = false;
  for (int i = 0; i < entry_count(pinned); i++) {
    has_foreign_keys |= is_foreign(&s, i);
  }
  // A whole config may be for another method than the cost model's.
  Attr config = has_foreign_keys && works(&s, s.pinned, NULL)
                    ? s.pinned
                    : amend(&s, reason);
  free(s.moves.items);
  if (config.ptr && check_keys(&s, config, reason)) return config;
  append_format(reason, "; the cost model's config is ");
  append_config(reason, model->config);
  return mlirAttributeGetNull();
}
