#include "bisect/compare.h"

#include <math.h>
#include <string.h>
#include <sys/param.h>

enum { ELEMENTS_AT_ONCE = 512 };

// NaN and infinity must be just where the reference has them.
static double float_difference(double got, double expected) {
  if (got == expected || (isnan(got) && isnan(expected))) return 0;
  return isfinite(got) && isfinite(expected) ? fabs(got - expected) : INFINITY;
}

static void add_element(comparison* c, int64_t index, double difference,
                        double allowance) {
  c->largest_allowance = fmax(c->largest_allowance, allowance);
  if (difference == 0) return;
  c->wrong += difference > allowance;
  c->largest_difference = fmax(c->largest_difference, difference);
  double share = allowance > 0 ? difference / allowance : INFINITY;
  if (share <= c->worst_share) return;
  c->worst = index;
  c->worst_share = share;
  c->worst_allowance = allowance;
}

comparison compare_output(const host_tensor* got, host_tensor* expected,
                          const host_tensor* bounds,
                          const tc_tolerance* tolerance) {
  tc_element_type type = got->type.element_type;
  bool is_float = tc_element_type_info(type)->kind == TC_NUMBER_FLOAT;
  int64_t bytes = tc_element_type_info(type)->bits / 8;
  int64_t count = tc_tensor_type_elements(&got->type);
  comparison c = {0};
  double values[ELEMENTS_AT_ONCE];
  double wanted[ELEMENTS_AT_ONCE];
  for (int64_t i = 0; i < count; i++) {
    int64_t at = i % ELEMENTS_AT_ONCE;
    if (at == 0) {
      tc_scalars_decode(type, got->data, i, MIN(count - i, ELEMENTS_AT_ONCE),
                        values);
      tc_scalars_decode(type, expected->data, i,
                        MIN(count - i, ELEMENTS_AT_ONCE), wanted);
    }
    const char* got_bytes = (const char*)got->data + (i * bytes);
    char* expected_bytes = (char*)expected->data + (i * bytes);
    // The reference may err as far to one side as the kernel to the other.
    double allowance =
        2 * ((const double*)bounds->data)[bounds->type.rank > 0 ? i : 0];
    if (!isfinite(allowance)) {
      memmove(expected_bytes, got_bytes, (size_t)bytes);
      c.unbounded++;
      continue;
    }
    double difference = float_difference(values[at], wanted[at]);
    // A double cannot tell all i64 apart.
    if (!is_float && memcmp(got_bytes, expected_bytes, (size_t)bytes) != 0)
      difference = fmax(difference, 1);
    if (is_float && tolerance) {
      allowance = isfinite(wanted[at])
                      ? tolerance->atol + (tolerance->rtol * fabs(wanted[at]))
                      : 0;
    }
    add_element(&c, i, difference, allowance);
  }
  return c;
}
