// Kernels' configs as a module spells them, and as a spec pins them. The tuner
// knows no key by name, so it tunes whatever an emitter has.
#ifndef TC_TOOLS_TUNE_CONFIG_H_
#define TC_TOOLS_TUNE_CONFIG_H_

#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>

enum { MAX_SETTINGS = 32, MAX_WORD = 64, MAX_NEIGHBOURS = 6 };

typedef struct {
  char key[MAX_WORD];
  char value[MAX_WORD];
} setting;

typedef struct {
  size_t count;
  setting settings[MAX_SETTINGS];
} config;

// From "tile_m=64 tile_n=32". It leaves out variants, which are in braces.
config config_parse(const char* text);
void config_set(config* into, const setting* given);
// Keeps the settings that `other` has too, or only those that it lacks.
void config_filter(config* into, const config* other, bool keep_shared);
bool config_equal(const config* x, const config* y);
void config_print(const config* shown, FILE* stream);

// Fills `out` with the values worth trying after this one, and counts them.
size_t setting_neighbours(const setting* from, setting out[MAX_NEIGHBOURS]);

typedef struct {
  const char* label;
  config pinned;
  double ratio;  // of its time to that of the cost model's config; or 0
} kernel_pin;

// A transform spec. The caller frees it; NULL where memory ran out.
char* spec_text(const char* target, const kernel_pin* pins, size_t count);

#endif  // TC_TOOLS_TUNE_CONFIG_H_
