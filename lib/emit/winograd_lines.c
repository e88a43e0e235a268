// Toom-Cook at the points 0, then pairs p and -p, then infinity. A pair shares
// its work, as an even and an odd part.
#include "emit/winograd.h"

enum { MAX_PAIRS = MAX_OUTPUT_TILE / 2, NO_PAIR = -1 };

// For m = 4, these lose fewer bits than 1 and 2, and their powers are exact.
static double pair_point(int m, int pair) {
  static const double for_four[MAX_PAIRS] = {0.625, 1.5};
  return m == 2 ? 1 : for_four[pair];
}

// In the square of the variable, lowest power first.
typedef struct {
  int degree;
  double terms[MAX_PAIRS + 1];
} Polynomial;

// The monic one that is 0 at every pair but `except`.
static Polynomial vanishing(int m, int except) {
  Polynomial p = {0, {1}};
  for (int pair = 0; pair < m / 2; pair++) {
    if (pair == except) continue;
    double root = pair_point(m, pair) * pair_point(m, pair);
    for (int i = ++p.degree; i >= 0; i--) {
      p.terms[i] = (i > 0 ? p.terms[i - 1] : 0) - (root * p.terms[i]);
    }
  }
  return p;
}

// sum + scale * x; the sum may be null.
static Value add_scaled(Builder* b, Value sum, double scale, Value x) {
  if (scale == 1) return sum.ptr ? add(b, sum, x) : x;
  if (scale == -1 && sum.ptr) return sub(b, sum, x);
  Value factor = float_constant(b, type_of(x), scale);
  return sum.ptr ? mul_add(b, factor, x, sum) : mul(b, factor, x);
}

// Every other pixel, weighted by the terms.
static Value weigh(Builder* b, const Polynomial* p, const Value* pixels) {
  Value sum = {0};
  for (ptrdiff_t i = p->degree; i >= 0; i--) {
    sum = add_scaled(b, sum, p->terms[i], pixels[2 * i]);
  }
  return sum;
}

void transform_image_line(Builder* b, int m, const Value* pixels,
                          Value* points) {
  Polynomial all = vanishing(m, NO_PAIR);
  points[0] = weigh(b, &all, pixels);
  for (int pair = 0; pair < m / 2; pair++) {
    Polynomial others = vanishing(m, pair);
    Value even = weigh(b, &others, pixels + 2);
    Value odd = weigh(b, &others, pixels + 1);
    points[1 + (2 * pair)] = add_scaled(b, even, pair_point(m, pair), odd);
    points[2 + (2 * pair)] = add_scaled(b, even, -pair_point(m, pair), odd);
  }
  points[m + 1] = weigh(b, &all, pixels + 1);
}

// Lagrange's divisors all go here, where they cost a call nothing.
void transform_filter_line(Builder* b, int m, const Value* taps,
                           Value* points) {
  Value none = {0};
  points[0] = add_scaled(b, none, 1 / vanishing(m, NO_PAIR).terms[0], taps[0]);
  for (int pair = 0; pair < m / 2; pair++) {
    double p = pair_point(m, pair);
    Polynomial others = vanishing(m, pair);
    double value = 0;
    for (int i = others.degree; i >= 0; i--) {
      value = (value * p * p) + others.terms[i];
    }
    Value even = add_scaled(b, taps[0], p * p, taps[2]);
    for (int side = 0; side < 2; side++) {
      points[1 + (2 * pair) + side] =
          add_scaled(b, none, 1 / (2 * p * p * value),
                     add_scaled(b, even, side ? -p : p, taps[1]));
    }
  }
  points[m + 1] = taps[2];
}

void transform_result_line(Builder* b, int m, const Value* points,
                           Value* pixels) {
  for (int i = 0; i < m; i++) pixels[i] = (Value){0};
  pixels[0] = points[0];
  pixels[m - 1] = points[m + 1];
  for (int pair = 0; pair < m / 2; pair++) {
    const Value* both_signs = &points[1 + (2 * pair)];
    Value parts[] = {add(b, both_signs[0], both_signs[1]),
                     sub(b, both_signs[0], both_signs[1])};
    double power = 1;
    for (int i = 0; i < m; i++) {
      pixels[i] = add_scaled(b, pixels[i], power, parts[i % 2]);
      power *= pair_point(m, pair);
    }
  }
}
