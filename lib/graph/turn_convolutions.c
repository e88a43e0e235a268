// A GPU multiplies a convolution's operands as matrices, in wide loads along
// the channels. This transposes the operands that lie otherwise. Filters that
// are weights are then turned once, when the module is prepared.
#include "emit/gpu_image.h"
#include "graph/graph.h"
#include "graph/permute.h"
#include "passes.h"

// Sorts the operand's dimensions by their keys, keeping the order of equals.
// Fusion leaves a copy before a convolution in a kernel of its own.
static void sort_dimensions(Op op, int index, const int* keys) {
  Shape shape = shape_of(type_of(operand(op, index)));
  Projection order = {.rank = shape.rank};
  for (int dim = 0; dim < shape.rank; dim++) {
    int at = dim;
    for (; at > 0 && keys[order.loop[at - 1]] > keys[dim]; at--) {
      order.loop[at] = order.loop[at - 1];
    }
    order.loop[at] = dim;
  }
  bool moves = false;
  for (int i = 0, last = -1; i < shape.rank; i++) {
    if (shape.dims[order.loop[i]] == 1) continue;
    moves |= order.loop[i] < last;
    last = order.loop[i];
  }
  if (!moves) return;
  Builder b = builder_before(op);
  permute_operand(op, index, permuted(&b, operand(op, index), order), order);
}

// tc-channels-last has dealt with one that is padded.
static void turn_image(const Generic* generic, const Window* window) {
  int channels = channels_to_turn(generic, window);
  Image image;
  if (channels == NO_LOOP ||
      match_pad(defining_op(operand(generic->op, window->input)), &image)) {
    return;
  }
  int keys[MAX_DIMS] = {0};
  for (int i = 0; i < window->rank; i++) {
    keys[i] = window->dims[i].tap == channels;
  }
  sort_dimensions(generic->op, window->input, keys);
}

// Puts K last, in the image's order.
static void turn_filters(const Generic* generic, const Window* window,
                         int input) {
  Value filters = operand(generic->op, input);
  Projection loops;
  if (!is_tensor(filters) || is_sub_byte(type_of(filters)) ||
      !match_projection(generic, input, &loops)) {
    return;
  }
  int keys[MAX_DIMS] = {0};
  int last_key = 0;
  bool has_image_order = true;
  for (int dim = 0; dim < loops.rank; dim++) {
    for (int i = 0; i < window->rank && loops.loop[dim] != NO_LOOP; i++) {
      if (window->dims[i].tap == loops.loop[dim]) keys[dim] = 1 + i;
    }
    if (keys[dim] == 0) continue;
    has_image_order &= keys[dim] > last_key;
    last_key = keys[dim];
  }
  // Turning them on each call pays only where they would be gathered.
  if (is_prepared(filters) || (!has_image_order && has_channels_last(window))) {
    sort_dimensions(generic->op, input, keys);
  }
}

static void turn_in(MlirBlock block) {
  FOR_EACH_OP(op, block) {
    Generic generic;
    Window window;
    if (!match_generic(op, &generic) || !match_window(&generic, &window) ||
        !is_dense_convolution(&window)) {
      continue;
    }
    turn_image(&generic, &window);
    if (!match_generic(op, &generic) || !match_window(&generic, &window))
      continue;
    for (int i = 0; i < generic.input_count; i++) {
      if (i != window.input) turn_filters(&generic, &window, i);
    }
  }
}

static bool run(Op module, RunningPass* pass) {
  (void)pass;
  Target target;
  return target_of(module, &target) &&
         (!target.gpu || on_each_block(module, turn_in));
}

const PassDefinition turn_convolutions_pass = {
    .name = "tc-turn-convolutions",
    .summary = "Give a GPU's convolutions operands with their channels last",
    .run = run,
    .dialects = "arith linalg tensor"};
