// All that differs between the f32 and the f64 math functions. The numbers come
// from tools/make_math_tables.py, and are exact in their type.
#ifndef TC_LOWER_MATH_TABLES_H_
#define TC_LOWER_MATH_TABLES_H_

typedef struct {
  int count;
  const double* items;
} Coefficients;

typedef struct {
  int fraction_bits;
  int bias;
  double erf_limit;   // from where erf rounds to 1
  double erfc_limit;  // from where erfc rounds to 0

  // Each is the sum of its parts, the largest first.
  double ln2[2];
  double log2_e[2];
  double log10_2[2];
  double log10_e[2];
  double two_thirds[2];
  double half_pi[3];
  // 2/pi = sum of items[i] / 2^(i * fraction_bits)
  Coefficients two_over_pi;

  // Minimax polynomials P, the constant term first.
  Coefficients exp;    // e^r = 1 + r + r^2 P(r), |r| <= ln(2)/2
  Coefficients expm1;  // the same, fitted to the relative error of e^r - 1
  Coefficients sinh;   // sinh x = x + x^3 P(x^2), |x| <= 1
  Coefficients log;    // ln(1+f) = f + f^2 P(f), 1/2 <= (1+f)^2 <= 2
  // ln(1+f) = 2s + 2/3 s^3 + s^5 P(s^2), s = f/(2+f), with bits to spare
  Coefficients precise_log;
  Coefficients sin;   // sin r = r + r^3 P(r^2), |r| <= pi/4
  Coefficients cos;   // cos r = 1 + r^2 P(r^2), |r| <= pi/4
  Coefficients atan;  // atan x = x + x^3 P(x^2), |x| <= 1
  Coefficients erf;   // erf x = 1 - e^-(x + x P(x)), x >= 0
  // erfc x = e^-(x^2) (1 + u P(u - 1/2)) / (1 + 2x), u = x/(x+3), x >= 0
  Coefficients erfc;
} MathTables;

// For f32. GELU is x times a distribution function, whose tail beyond a >= 0 is
// 2^(a P(a)) / 2.
typedef struct {
  double limit;       // from where the tail vanishes beside 1
  Coefficients exp2;  // 2^f = 1 + f P(f), |f| <= 1/2
  Coefficients erf_tail, tanh_tail;
} GeluTables;

extern const GeluTables gelu_tables;
extern const MathTables f32_math_tables;
extern const MathTables f64_math_tables;

#endif  // TC_LOWER_MATH_TABLES_H_
