#include "graph/k_major.h"

#include "emit/gpu_choice.h"
#include "emit/hopper_config.h"
#include "graph/graph.h"
#include "graph/permute.h"

static int operand_number(const Contraction* c, const Factor* factor) {
  return (int)mlirBlockArgumentGetArgNumber(factor_input(c, factor));
}

static Value outer_tensor(const Contraction* c, const Factor* factor) {
  return operand(c->kernel.op, operand_number(c, factor));
}

// Moves the dimensions that K indexes to the end, in the order of its group.
// False where the input cannot be copied so, or would stay as it is.
static bool find_order(const Contraction* c, const Factor* factor,
                       Projection* order) {
  const Generic* hero = &c->kernel.hero;
  Projection read;
  if (!wgmma_factor_type(c, factor) || factor->k_contiguous) return false;
  Value input = factor_input(c, factor);
  if (!mlirValueIsABlockArgument(input) || !has_one_use(input) ||
      !is_static(type_of(input)) ||
      !match_projection(hero, factor->input, &read)) {
    return false;
  }
  order->rank = 0;
  for (int dim = 0; dim < read.rank; dim++) {
    if (read.loop[dim] == NO_LOOP || !hero->is_reduction[read.loop[dim]]) {
      order->loop[order->rank++] = dim;
    }
  }
  const Group* k = &c->space.groups[GROUP_K];
  for (int i = 0; i < k->count; i++) {
    for (int dim = 0; dim < read.rank; dim++) {
      if (read.loop[dim] == k->axes[i]) order->loop[order->rank++] = dim;
    }
  }
  return true;
}

// Changes the factor as a copy would, and returns what that adds to a call.
static double imagine_copy(const Contraction* c, const GpuModel* gpu,
                           Projection order, Factor* factor) {
  Type type = type_of(factor_input(c, factor));
  Coordinates old = operand_coordinates(&c->kernel.hero, factor->input,
                                        &c->kernel.hero_loops);
  Coordinates element = old;
  for (int i = 0; i < old.rank; i++) element.dims[i] = old.dims[order.loop[i]];
  factor->offset = row_major_offset(permuted_type(type, order), &element);
  factor->k_contiguous = true;
  if (is_prepared(outer_tensor(c, factor))) return 0;
  return gpu->rates.launch_cycles + (2 * gpu->rates.memory_latency) +
         (2 * (double)byte_size(type) / gpu->rates.memory_bytes);
}

static Op make_copy(const Contraction* c, const Factor* factor,
                    Projection order) {
  Value tensor = outer_tensor(c, factor);
  Builder b = builder_before(c->kernel.op);
  Op copy = defining_op(permuted(&b, tensor, order));
  Op empty = defining_op(operand(copy, 1));
  Op kernel =
      build_kernel(&b, (OpArray){&copy, 1}, VALUES(result(copy, 0)), HERO_NONE);
  mlirOperationDestroy(copy);
  if (!is_used(empty)) mlirOperationDestroy(empty);
  if (is_prepared(tensor)) {
    set_attr(kernel, PREPARE_ATTR, mlirUnitAttrGet(b.context));
  }
  Value input = factor_input(c, factor);
  mlirOperationSetOperand(c->kernel.op, operand_number(c, factor),
                          result(kernel, 0));
  mlirValueSetType(input, permuted_type(type_of(input), order));
  permute_operand(c->kernel.hero.op, factor->input, input, order);
  return kernel;
}

bool could_gain_by_copies(const GpuModel* gpu, Attr config) {
  return gpu->has_warpgroup_mma && !is_hopper_config(config);
}

OpArray copy_operands_along_k(const Contraction* c, const GpuModel* gpu) {
  OpArray copies = {0};
  HopperPlan plan;
  if (!gpu->has_warpgroup_mma || get_attr(c->kernel.op, "config").ptr ||
      get_attr(c->kernel.op, PREPARE_ATTR).ptr ||
      !plan_hopper_operands(c, false, &plan)) {
    return copies;
  }
  const Factor* factors[] = {&c->lhs, &c->rhs};
  Projection orders[2];
  unsigned possible = 0;
  for (int i = 0; i < 2; i++) {
    possible |= (unsigned)find_order(c, factors[i], &orders[i]) << i;
  }
  double least = possible ? choose_gpu_kernel(c, gpu).cycles : 0;
  unsigned chosen = 0;
  for (unsigned sides = 1; sides <= possible; sides++) {
    if (sides & ~possible) continue;
    Contraction trial = *c;
    double cycles = 0;
    if (sides & 1) cycles += imagine_copy(c, gpu, orders[0], &trial.lhs);
    if (sides & 2) cycles += imagine_copy(c, gpu, orders[1], &trial.rhs);
    GpuChoice choice = choose_gpu_kernel(&trial, gpu);
    if (is_hopper_config(choice.config) && cycles + choice.cycles < least) {
      least = cycles + choice.cycles;
      chosen = sides;
    }
  }
  for (int i = 0; i < 2; i++) {
    if (chosen >> i & 1) PUSH(copies, make_copy(c, factors[i], orders[i]));
  }
  return copies;
}
