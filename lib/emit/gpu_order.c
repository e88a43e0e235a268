#include "emit/gpu_order.h"

Value chiplet_order(Emitter* e, Value number, Value count) {
  Builder* b = &e->b;
  int chiplets = e->target.gpu->chiplets;
  if (chiplets == 1) return number;
  Value chiplet = take_digit(b, &number, chiplets);
  Value longer_runs = take_digit(b, &count, chiplets);
  Value first =
      add(b, mul(b, chiplet, count), minimum(b, chiplet, longer_runs));
  return add(b, first, number);
}

TileNumbers ordered_tile(Emitter* e, Value number, Value tiles_m, Value tiles_n,
                         int64_t group_m) {
  Builder* b = &e->b;
  int64_t known_m = 0;
  if (match_int(tiles_m, &known_m)) group_m = max64(1, min64(group_m, known_m));
  Value group = take_dynamic_digit(b, &number, mul(b, tiles_m, tiles_n));
  Value within = take_dynamic_digit(b, &group, mul_const(b, tiles_n, group_m));
  Value first_m = mul_const(b, group, group_m);
  // The last group may be shorter.
  bool all_whole = group_m == 1 || (known_m > 0 && known_m % group_m == 0);
  Value height = all_whole ? int_constant(b, type_of(number), group_m)
                           : min_const(b, sub(b, tiles_m, first_m), group_m);
  Value m = add(b, first_m, take_dynamic_digit(b, &within, height));
  return (TileNumbers){number, m, within};
}
