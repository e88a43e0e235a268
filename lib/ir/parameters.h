// Weights whose data is not in the program. Each is a dense_resource that has
// no blob, so that it is a constant like any other, and its name says all else:
//   dense_resource<"parameter tensor<4xui8> net::fc.bias">
//   dense_resource<"elided tensor<4xf32> ::7">
#ifndef TC_IR_PARAMETERS_H_
#define TC_IR_PARAMETERS_H_

#include "ir/types.h"

typedef struct {
  const char* scope;  // has no colon, and may be empty
  const char* key;
  Type type;  // as declared; the attribute's may be any of as many bytes
  bool is_elided;
} Parameter;

Attr parameter_attr(Parameter parameter);
// False for any other attribute. The strings belong to the context.
bool match_parameter(Attr literal, Parameter* out);
// Of a dense_resource, wherever its data is.
int64_t resource_size(Attr resource);

#endif  // TC_IR_PARAMETERS_H_
