// How a CPU contraction reads a right operand that tc.pack has laid out.
#ifndef TC_EMIT_CPU_WEIGHTS_H_
#define TC_EMIT_CPU_WEIGHTS_H_

#include "emit/cpu_task.h"

// Where the panel that holds column `n` has word 0, in words.
Value prepacked_panel(const CpuTask* t, Value n);
// About where the panel that starts at column `n` has this word.
Value prepacked_address(const CpuTask* t, Value n, Value word);
// For a factor that is not dequantized.
Value read_prepacked(const CpuTask* t, Value offset);

// How many consecutive steps along K share their scales and zero points: all of
// K, a multiple of WORDS_PER_STEP that divides it, or 1.
int64_t group_length(const Contraction* c);

// A vector of a packed weight, at k + step.
typedef struct {
  Value panel;  // its number
  int column;   // within it
  Value k;      // a multiple of WORDS_PER_STEP
  int step;     // less than that
  Value group;  // any k in the same group
} WeightPlace;

// Computes the right factor, or a value on the way to it, in the sum's type.
// That must be a float.
Value read_weights(const CpuTask* t, Value wanted, const WeightPlace* place);

// Fills the scratch's panels with the task's block, in the sum's type.
void convert_prepacked(const CpuTask* t);

#endif  // TC_EMIT_CPU_WEIGHTS_H_
