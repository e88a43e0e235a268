// Functions, loops and branches. begin_* moves the builder inside, and end_*
// moves it back out:
//   Loop loop = begin_for(b, first, last, 1);
//   ... loop.index ...
//   end_for(b, &loop);
#ifndef TC_IR_CONTROL_H_
#define TC_IR_CONTROL_H_

#include "ir/builder.h"

// Returns a builder in the new func.func's entry block.
Builder build_function(Builder* b, const char* name, Types arguments,
                       Types results);
// Returns a builder in the new builtin.module or gpu.module.
Builder build_module(Builder* b, const char* kind, const char* name);
static inline Op parent_of(const Builder* b) {
  return mlirBlockGetParentOperation(b->block);
}
const char* symbol_name(Op op);
// The caller frees the items.
TypeArray types_of(Values values);
ValueArray operands_of(Op op);
ValueArray results_of(Op op);
ValueArray arguments_of(MlirBlock block);

typedef struct {
  Value index;
  Op op;
  Builder outside;
  int carried_count;
  Value* carried;
} Loop;

Loop begin_for(Builder* b, Value begin, Value end, int64_t step);
// `carried` acts as an array of variables: it holds the initial values now, the
// current ones inside, what the body leaves there goes to the next iteration,
// and after end_for it holds the final ones.
Loop begin_for_carrying(Builder* b, Value begin, Value end, int64_t step,
                        int count, Value* carried);
// The same, by a `step` above 0 that need not be a constant.
Loop begin_for_stepping(Builder* b, Value begin, Value end, Value step,
                        int count, Value* carried);
void end_for(Builder* b, const Loop* loop);

// The builder is first in the test, and continue_if moves it to the body.
// end_for ends the loop, which has no index.
Loop begin_while(Builder* b, int count, Value* carried);
void continue_if(Builder* b, const Loop* loop, Value condition);

// A loop over the bits, lowest first, that are set in the last of `carried`.
typedef struct {
  Value bit;  // its number, as `type`
  Loop loop;
} SetBits;
SetBits begin_set_bits(Builder* b, int count, Value* carried, Type type);

typedef struct {
  Op op;
  Builder outside;
  int carried_count;
  Value* carried;
} Branch;

// A null condition is true, and builds nothing.
Branch begin_if(Builder* b, Value condition);
// Either side may change the variables in `carried`, as a loop's body does.
Branch begin_if_carrying(Builder* b, Value condition, int count,
                         Value* carried);
void begin_else(Builder* b, const Branch* branch);
void end_if(Builder* b, const Branch* branch);

// A branch that gives a value of `type`. Each side ends with its own.
Branch begin_choice(Builder* b, Value condition, Type type);
void otherwise(Builder* b, const Branch* branch, Value if_true);
Value end_choice(Builder* b, const Branch* branch, Value if_false);

#endif  // TC_IR_CONTROL_H_
