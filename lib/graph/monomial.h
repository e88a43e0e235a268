// An integer on the host as a constant times other values, so that extents
// which are computed apart can be seen to be equal, or to divide.
#ifndef TC_GRAPH_MONOMIAL_H_
#define TC_GRAPH_MONOMIAL_H_

#include "ir/builder.h"

enum { MAX_TERMS = 6 };

typedef struct {
  int64_t factor;
  int count;
  Value terms[MAX_TERMS];
} Product;

// Looks through constants and multiplications.
Product product_of(Value index);
// Where that is dynamic, it may build what it asks.
Product dim_product(Builder* b, Value tensor, int dim);
Value build_product(Builder* b, const Product* product);

// False where the result is too large to hold.
bool multiply_products(const Product* x, const Product* y, Product* out);
// False unless y's terms are among x's, and its factor is positive and divides.
bool divide_products(const Product* x, const Product* y, Product* out);
static inline bool is_one(const Product* product) {
  return product->count == 0 && product->factor == 1;
}
bool same_product(const Product* x, const Product* y);

#endif  // TC_GRAPH_MONOMIAL_H_
