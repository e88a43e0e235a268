#include "emit/hopper_sync.h"

#include "emit/hopper_tma.h"
#include "emit/warp.h"
#include "mlir-c/Dialect/LLVM.h"

enum { ALL_LANES = -1, BLOCK_REGISTERS = 1 << 16 };

static void perform(Builder* b, const char* intrinsic, Values operands) {
  call_intrinsic(b, intrinsic, (Type){0}, operands);
}

static Value uniform_quotient(Emitter* e, int64_t threads) {
  Builder* b = &e->b;
  Value thread = convert(b, e->thread, int_type(b, 32));
  return from_lane(e, div_const(b, thread, threads), i32_constant(b, 0));
}

Value uniform_warp(Emitter* e) { return uniform_quotient(e, warp_size(e)); }

Value warpgroup_number(Emitter* e) {
  return uniform_quotient(e, WARPGROUP_THREADS);
}

Value elect_one(Builder* b) {
  Type fields[] = {int_type(b, 32), int_type(b, 1)};
  Value elected =
      call_intrinsic(b, "llvm.nvvm.elect.sync",
                     mlirLLVMStructTypeLiteralGet(b->context, 2, fields, false),
                     VALUES(i32_constant(b, ALL_LANES)));
  return BUILD_VALUE(
      b, fields[1], "llvm.extractvalue", .operands = VALUES(elected),
      .attrs =
          ATTRS({"position", i64_array_attr(b->context, 1, (int64_t[]){1})}));
}

void claim_all_registers(Emitter* e) {
  set_attr(e->function, "nvvm.minctasm", i32_attr(e->b.context, 1));
}

void set_register_count(Emitter* e, int count) {
  perform(&e->b,
          count > BLOCK_REGISTERS / e->block_size / 8 * 8
              ? "llvm.nvvm.setmaxnreg.inc.sync.aligned.u32"
              : "llvm.nvvm.setmaxnreg.dec.sync.aligned.u32",
          VALUES(i32_constant(&e->b, count)));
}

void warp_barrier(Builder* b) {
  perform(b, "llvm.nvvm.bar.warp.sync", VALUES(i32_constant(b, ALL_LANES)));
}

void named_barrier(Builder* b, Value number, int threads) {
  perform(b, "llvm.nvvm.barrier.cta.sync.aligned.count",
          VALUES(number, i32_constant(b, threads)));
}

void named_barrier_arrive(Builder* b, Value number, int threads) {
  perform(b, "llvm.nvvm.barrier.cta.arrive.aligned.count",
          VALUES(number, i32_constant(b, threads)));
}

void fence_async_proxy(Builder* b) {
  perform(b, "llvm.nvvm.fence.proxy.async.shared_cta", (Values){0});
}

void init_barrier(Builder* b, Value barrier, int64_t arrivals) {
  perform(b, "llvm.nvvm.mbarrier.init.shared",
          VALUES(barrier, i32_constant(b, arrivals)));
}

void publish_barriers(Builder* b, int64_t cluster_size) {
  fence_async_proxy(b);
  if (cluster_size <= 1) {
    barrier(b);
    return;
  }
  perform(b, "llvm.nvvm.fence.mbarrier_init.release.cluster", (Values){0});
  perform(b, "llvm.nvvm.barrier.cluster.arrive.relaxed.aligned", (Values){0});
  perform(b, "llvm.nvvm.barrier.cluster.wait.aligned", (Values){0});
}

void arrive(Builder* b, Value barrier) {
  call_intrinsic(b, "llvm.nvvm.mbarrier.arrive.scope.cta.space.cta",
                 int_type(b, 64), VALUES(barrier, i32_constant(b, 1)));
}

void arrive_expecting(Builder* b, Value barrier, int64_t bytes) {
  call_intrinsic(b, "llvm.nvvm.mbarrier.arrive.expect.tx.scope.cta.space.cta",
                 int_type(b, 64), VALUES(barrier, i32_constant(b, bytes)));
}

// A reader has no stores to publish, and the cluster's scope would wait for all
// of its earlier ones.
void arrive_in_block(Builder* b, Value barrier, Value rank) {
  Value remote = call_intrinsic(b, "llvm.nvvm.mapa.shared.cluster",
                                pointer_type(b->context, CLUSTER_MEMORY),
                                VALUES(barrier, rank));
  perform(b, "llvm.nvvm.mbarrier.arrive.scope.cta.space.cluster",
          VALUES(remote, i32_constant(b, 1)));
}

void wait_for_phase(Builder* b, Value barrier, Value parity) {
  Loop spin = begin_while(b, 0, NULL);
  Value ended = call_intrinsic(
      b, "llvm.nvvm.mbarrier.try.wait.parity.scope.cta.space.cta",
      int_type(b, 1), VALUES(barrier, parity));
  continue_if(b, &spin, compare_const(b, EQUAL, ended, 0));
  end_for(b, &spin);
}

static Value full_barrier(Builder* b, const Ring* ring, Value stage) {
  return element_address(b, ring->barriers, int_type(b, 64), stage);
}

static Value free_barrier(Builder* b, const Ring* ring, Value stage) {
  return byte_address(b, full_barrier(b, ring, stage),
                      ring->stages * BARRIER_BYTES);
}

void init_ring(Builder* b, const Ring* ring) {
  for (int64_t stage = 0; stage < ring->stages; stage++) {
    init_barrier(b, full_barrier(b, ring, i32_constant(b, stage)), 1);
    init_barrier(b, free_barrier(b, ring, i32_constant(b, stage)),
                 ring->reading_warps * max64(ring->cluster_size, 1));
  }
}

RingPlace ring_start(Builder* b) {
  return (RingPlace){.values = {i32_constant(b, 0), i32_constant(b, 0)}};
}

void ring_advance(Builder* b, const Ring* ring, RingPlace* place) {
  Value next = add_const(b, place->stage, 1);
  Value wraps = compare_const(b, EQUAL, next, ring->stages);
  place->stage = choose(b, wraps, i32_constant(b, 0), next);
  place->parity = binary(b, "arith.xori", place->parity,
                         cast(b, "arith.extui", wraps, int_type(b, 32)));
}

void ring_skip(Builder* b, const Ring* ring, RingPlace* place, Value count) {
  Value laps = add(b, place->stage, count);
  place->stage = take_digit(b, &laps, ring->stages);
  place->parity = mod_const(b, add(b, place->parity, laps), 2);
}

// On the first lap this passes at once.
static void wait_until_free(Builder* b, const Ring* ring, RingPlace place) {
  wait_for_phase(b, free_barrier(b, ring, place.stage),
                 binary(b, "arith.xori", place.parity, i32_constant(b, 1)));
}

Value ring_acquire(Builder* b, const Ring* ring, RingPlace place,
                   int64_t bytes) {
  wait_until_free(b, ring, place);
  Value full = full_barrier(b, ring, place.stage);
  arrive_expecting(b, full, bytes);
  return full;
}

void ring_drain(Builder* b, const Ring* ring, RingPlace place) {
  Loop lap =
      begin_for_carrying(b, i32_constant(b, 0), i32_constant(b, ring->stages),
                         1, COUNT_OF(place.values), place.values);
  wait_until_free(b, ring, place);
  ring_advance(b, ring, &place);
  end_for(b, &lap);
}

void ring_wait(Builder* b, const Ring* ring, RingPlace place) {
  wait_for_phase(b, full_barrier(b, ring, place.stage), place.parity);
}

// Lane r tells block r.
void ring_release(Emitter* e, const Ring* ring, Value stage, Value condition) {
  Builder* b = &e->b;
  Value lane = convert(b, lane_id(e), int_type(b, 32));
  Value tells = compare_const(b, LESS, lane, max64(ring->cluster_size, 1));
  Branch teller = begin_if(b, both(b, condition, tells));
  if (ring->cluster_size > 1) {
    arrive_in_block(b, free_barrier(b, ring, stage), lane);
  } else {
    arrive(b, free_barrier(b, ring, stage));
  }
  end_if(b, &teller);
}
