// One warp fetches keys and another values, each into a ring of tiles. The
// other warpgroups take 64 queries each. They start the products with one tile
// of keys and with the values of the tile before, and work out the weights
// while the second of those runs.
#include "emit/gpu_attention_wgmma.h"

#include "emit/gpu_attention_factor.h"
#include "emit/gpu_attention_results.h"
#include "emit/gpu_attention_softmax.h"
#include "emit/gpu_attention_stream.h"
#include "emit/gpu_moves.h"
#include "emit/hopper_tma.h"
#include "emit/warp.h"

enum { STEP = 16, STEP_WEIGHTS = 8, MAX_KEY_STEPS = 256 / STEP };
// Each warpgroup has a named barrier of either kind.
enum { QUERY_BARRIERS = 1, TURN_BARRIERS = 8 };

typedef struct {
  Emitter* e;
  Builder* b;
  const AttentionForm* form;
  const GpuAttentionConfig* config;
  int64_t warpgroups;  // that hold queries
  Stream keys, values;
  Value queries, results;  // in shared memory
  Value jobs;
} Pipeline;

static Value reserve_shared(Emitter* e, int64_t bytes) {
  Builder* b = &e->b;
  Value shared = BUILD_VALUE(b, pointer_type(b->context, SHARED_MEMORY),
                             "tc.shared_memory");
  e->shared_bytes += bytes;
  return byte_address(b, shared, e->shared_bytes - bytes);
}

static SharedTile query_tile(const Pipeline* p) {
  return shared_tile(p->config->element, WGMMA_ROWS, p->config->features);
}

static void set_up(Pipeline* p) {
  Emitter* e = p->e;
  Builder* b = p->b;
  const GpuAttentionConfig* config = p->config;
  plan_stream(e, config, &p->form->key, config->features, &p->keys);
  plan_stream(e, config, &p->form->value, config->channels, &p->values);
  Stream* streams[] = {&p->keys, &p->values};
  for (int i = 0; i < COUNT_OF(streams); i++) {
    streams[i]->stages =
        reserve_shared(e, config->stages * tile_bytes(&streams[i]->tile));
  }
  SharedTile queries = query_tile(p);
  p->queries = reserve_shared(e, p->warpgroups * tile_bytes(&queries));
  for (int i = 0; i < COUNT_OF(streams); i++) {
    streams[i]->ring = (Ring){reserve_shared(e, ring_bytes(config->stages)),
                              config->stages, .reading_warps = config->warps};
  }
  p->results = reserve_shared(e, 0);
  Branch first = begin_if(b, compare_const(b, EQUAL, e->thread, 0));
  for (int i = 0; i < COUNT_OF(streams); i++) {
    prefetch_tensor_map(b, streams[i]->map);
    init_ring(b, &streams[i]->ring);
  }
  end_if(b, &first);
  publish_barriers(b, 1);
}

// A job is a tile of one head's queries. The loop over a block's jobs carries
// the job, and the place in the rings.
typedef union {
  struct {
    Value number;
    RingPlace place;
  };
  Value values[3];
} Job;

static Job first_job(const Pipeline* p) {
  Job job;
  job.number = mul_const(p->b, p->e->task, jobs_in_a_row(p->form, p->config));
  job.place = ring_start(p->b);
  return job;
}

static Value job_after(const Pipeline* p, Value job) {
  Builder* b = p->b;
  int64_t run = jobs_in_a_row(p->form, p->config);
  Value next = add_const(b, job, 1);
  Value others = mul_const(b, add_const(b, persistent_grid(p->e), -1), run);
  return choose(b, compare_const(b, EQUAL, mod_const(b, next, run), 0),
                add(b, next, others), next);
}

static Loop begin_jobs(const Pipeline* p, Job* job) {
  if (!p->config->is_persistent) return (Loop){0};
  Loop loop = begin_while(p->b, COUNT_OF(job->values), job->values);
  continue_if(p->b, &loop, compare(p->b, LESS, job->number, p->jobs));
  return loop;
}

static void end_jobs(const Pipeline* p, const Loop* loop, Job* job) {
  if (!p->config->is_persistent) return;
  job->number = job_after(p, job->number);
  end_for(p->b, loop);
}

// They run ahead of the others, into the next job during their epilogue.
static void fetch_jobs(const Pipeline* p, Value warp) {
  Builder* b = p->b;
  Branch fetches = begin_if(b, compare_const(b, LESS, warp, 2));
  Job job = first_job(p);
  Loop loop = begin_jobs(p, &job);
  AttentionBlock block = place_attention(p->e, p->form, p->config, job.number);
  find_key_tiles(&block);
  Branch one_lane = begin_if(b, elect_one(b));
  Branch keys = begin_if(b, compare_const(b, EQUAL, warp, 0));
  fetch_tiles(&block, &p->keys, job.place);
  begin_else(b, &keys);
  fetch_tiles(&block, &p->values, job.place);
  end_if(b, &keys);
  end_if(b, &one_lane);
  ring_skip(b, &p->keys.ring, &job.place, tile_total(&block));
  end_jobs(p, &loop, &job);
  end_if(b, &fetches);
}

// One warpgroup at work on a job. After the block's own state, its loops carry
// the place in the rings of the last tile, and that tile's weights.
typedef struct {
  const Pipeline* p;
  Value number;  // among those that hold queries
  Value queries;
  AttentionBlock block;
  RingPlace* place;
  Value* weights;
  int steps;  // along a tile's keys
} Warpgroup;

// Returns the products, which must be waited for.
static Value start_scoring(const Warpgroup* g, Value stage) {
  const Pipeline* p = g->p;
  Builder* b = p->b;
  const char* type = wgmma_type(p->config->element);
  SharedTile tile = query_tile(p);
  Descriptor queries = tile_descriptor(b, &tile, g->queries, true);
  Descriptor keys = stage_descriptor(b, &p->keys, CHANNELS, stage);
  Value products =
      BUILD_VALUE(b, vector_type(g->block.scores.vector_lanes, f32_type(b)),
                  "llvm.mlir.undef");
  wgmma_fence(b, 0, NULL);
  for (int64_t k = 0; k < extent_in(p->form, CHANNELS).factor; k += STEP) {
    products =
        wgmma(b, &(Wgmma){type, type, descriptor_at(b, &queries, 0, k),
                          descriptor_at(b, &keys, 0, k), false, !keys.k_major,
                          products, int_constant(b, int_type(b, 1), k > 0)});
  }
  wgmma_commit(b);
  return products;
}

// The sums and the weights, which the second product has in use.
static int mixed_registers(const Warpgroup* g, Value* out) {
  out[0] = *sums_of(&g->block, 0);
  memcpy(out + 1, g->weights, g->steps * sizeof *out);
  return 1 + g->steps;
}

static void start_mixing(const Warpgroup* g, Value stage) {
  const Pipeline* p = g->p;
  Builder* b = p->b;
  const char* type = wgmma_type(p->config->element);
  Descriptor values = stage_descriptor(b, &p->values, KEYS, stage);
  Value registers[1 + MAX_KEY_STEPS];
  wgmma_fence(b, mixed_registers(g, registers), registers);
  for (int64_t step = 0; step < g->steps; step++) {
    registers[0] =
        wgmma(b, &(Wgmma){type, type, registers[1 + step],
                          descriptor_at(b, &values, 0, step * STEP), false,
                          !values.k_major, .sums = registers[0]});
  }
  wgmma_commit(b);
  *sums_of(&g->block, 0) = registers[0];
}

static void keep_weights(const Warpgroup* g, Value weights) {
  Builder* b = g->p->b;
  for (int step = 0; step < g->steps; step++) {
    Value slice = slice_lanes(b, weights, step * STEP_WEIGHTS, STEP_WEIGHTS);
    g->weights[step] =
        in_words(b, round_weights(&g->block, slice, g->p->config->element));
  }
}

// The warpgroups start their products in turn, so that one has the tensor cores
// while another works out its weights.
static bool take_turns(const Pipeline* p) {
  return p->config->take_turns && p->warpgroups > 1;
}

static void await_turn(const Warpgroup* g) {
  if (!take_turns(g->p)) return;
  named_barrier(g->p->b, add_const(g->p->b, g->number, TURN_BARRIERS),
                2 * WARPGROUP_THREADS);
}

static void pass_turn(const Warpgroup* g) {
  Builder* b = g->p->b;
  if (!take_turns(g->p)) return;
  Value next = mod_const(b, add_const(b, g->number, 1), g->p->warpgroups);
  named_barrier_arrive(b, add_const(b, next, TURN_BARRIERS),
                       2 * WARPGROUP_THREADS);
}

static void weigh_first_tile(const Warpgroup* g) {
  const Pipeline* p = g->p;
  const AttentionBlock* block = &g->block;
  KeyLoop first = {.tile = add_const(p->b, block->tiles.end, -1),
                   .is_edge = keys_overhang(block) || p->form->limit_count > 0,
                   .may_overhang = keys_overhang(block)};
  ring_wait(p->b, &p->keys.ring, *g->place);
  Value scores = start_scoring(g, g->place->stage);
  wgmma_wait(p->b, 0, 1, &scores);
  ring_release(p->e, &p->keys.ring, g->place->stage, (Value){0});
  weigh_products(block, 0, &first, &scores);
  keep_weights(g, scores);
  ring_wait(p->b, &p->values.ring, *g->place);
}

// ptxas would wait for the second product before the weights are worked out,
// unless a loop lies between. LLVM would sink that work past the loop, unless
// something before it takes the results: here, a wait that is already over.
static Value await_values(const Warpgroup* g, Value weights) {
  Builder* b = g->p->b;
  Value* totals = totals_of(&g->block, 0);
  Value pinned[] = {weights, from_lanes(b, (Values){MAX_LANE_ROWS, totals})};
  wgmma_wait(b, 1, COUNT_OF(pinned), pinned);
  for (int i = 0; i < MAX_LANE_ROWS; i++) {
    totals[i] = extract_lane(b, pinned[1], i);
  }
  ring_wait(b, &g->p->values.ring, *g->place);
  return pinned[0];
}

static void attend_to_tile(const Warpgroup* g, const KeyLoop* loop) {
  const Pipeline* p = g->p;
  Builder* b = p->b;
  RingPlace before = *g->place;
  ring_advance(b, &p->keys.ring, g->place);
  ring_wait(b, &p->keys.ring, *g->place);
  await_turn(g);
  Value scores = start_scoring(g, g->place->stage);
  start_mixing(g, before.stage);
  pass_turn(g);
  wgmma_wait(b, 1, 1, &scores);
  ring_release(p->e, &p->keys.ring, g->place->stage, (Value){0});
  Decay decay = weigh_products(&g->block, 0, loop, &scores);
  scores = await_values(g, scores);
  wgmma_wait(b, 0, 1, sums_of(&g->block, 0));
  ring_release(p->e, &p->values.ring, before.stage, (Value){0});
  decay_sums(&g->block, 0, &decay);
  keep_weights(g, scores);
}

static void mix_last_tile(const Warpgroup* g) {
  const Pipeline* p = g->p;
  start_mixing(g, g->place->stage);
  wgmma_wait(p->b, 0, 1, sums_of(&g->block, 0));
  ring_release(p->e, &p->values.ring, g->place->stage, (Value){0});
}

static void attend_to_keys(Warpgroup* g, RingPlace place) {
  AttentionBlock* block = &g->block;
  Builder* b = block->b;
  int own = block->state.count;
  for (int i = 0; i < COUNT_OF(place.values); i++) {
    PUSH(block->state, place.values[i]);
  }
  for (int i = 0; i < g->steps; i++) PUSH(block->state, (Value){0});
  g->place = (RingPlace*)(block->state.items + own);
  g->weights = block->state.items + own + COUNT_OF(place.values);
  Branch any =
      begin_if_carrying(b, compare_const(b, GREATER, tile_total(block), 0), own,
                        block->state.items);
  weigh_first_tile(g);
  for (KeyLoop loop = key_loop(block, block->state, true); next_keys(&loop);) {
    attend_to_tile(g, &loop);
  }
  mix_last_tile(g);
  end_if(b, &any);
}

// A warpgroup fetches its own queries, which may be in any layout.
typedef struct {
  AttentionBlock block;
  FactorTile tile;
  TileFill fill;
} QueryFill;

static void meet(const Warpgroup* g) {
  named_barrier(g->p->b, add_const(g->p->b, g->number, QUERY_BARRIERS),
                WARPGROUP_THREADS);
}

static void begin_queries(const Warpgroup* g, Value job, QueryFill* out) {
  const Pipeline* p = g->p;
  Builder* b = p->b;
  out->block = place_attention(p->e, p->form, p->config, job);
  out->block.config.warps = WARPGROUP_WARPS;
  out->block.thread = mod_const(b, p->e->thread, WARPGROUP_THREADS);
  out->tile = plan_factor_tile(
      &out->block, &p->form->query,
      gpu_tile(p->config->element, WGMMA_ROWS, p->config->features), false);
  out->tile.shared = g->queries;
  Value row = mul_const(b, convert(b, g->number, p->e->index), WGMMA_ROWS);
  out->fill = begin_fill(&out->tile, add(b, out->block.first_query, row),
                         queries_overhang(&out->block));
}

static void finish_queries(const Warpgroup* g, QueryFill* queries) {
  finish_fill(&queries->fill);
  fence_async_proxy(g->p->b);
  meet(g);
}

static void begin_block(Warpgroup* g, Value job) {
  const Pipeline* p = g->p;
  const GpuAttentionConfig* config = p->config;
  const MatrixInstruction* instruction = config->instruction;
  AttentionBlock* block = &g->block;
  *block = place_attention(p->e, p->form, config, job);
  find_key_tiles(block);
  block->thread = add_const(p->b, p->e->thread, -WARPGROUP_THREADS);
  block->synchronize = warp_barrier;
  block->strip_rows = instruction->m;
  block->scores = block->sums = (StripLayout){*instruction->acc, instruction->n,
                                              1, (int)config->tile_k / 2};
  block->sums.vector_lanes = (int)config->channels / 2;
  begin_attention(block);
}

static void attend_to_jobs(const Pipeline* p, Value warp) {
  Emitter* e = p->e;
  Builder* b = p->b;
  SharedTile tile = query_tile(p);
  Warpgroup g = {p, div_const(b, warp, WARPGROUP_WARPS),
                 .steps = (int)p->config->tile_k / STEP};
  g.queries = element_address(b, p->queries, int_type(b, 8),
                              mul_const(b, g.number, tile_bytes(&tile)));
  Job job = first_job(p);
  QueryFill queries;
  begin_queries(&g, job.number, &queries);
  Branch last =
      begin_if(b, compare_const(b, EQUAL, g.number, p->warpgroups - 1));
  pass_turn(&g);
  end_if(b, &last);
  finish_queries(&g, &queries);

  Loop loop = begin_jobs(p, &job);
  begin_block(&g, job.number);
  attend_to_keys(&g, job.place);
  ring_skip(b, &p->keys.ring, &job.place, tile_total(&g.block));
  if (p->config->is_persistent) {
    meet(&g);
    begin_queries(
        &g, minimum(b, job_after(p, job.number), add_const(b, p->jobs, -1)),
        &queries);
  }
  e->shared_bytes += store_block(
      &g.block, p->results, e->target.gpu->max_shared_bytes - e->shared_bytes);
  if (p->config->is_persistent) finish_queries(&g, &queries);
  free(g.block.state.items);
  end_jobs(p, &loop, &job);

  Branch first = begin_if(b, compare_const(b, EQUAL, g.number, 0));
  await_turn(&g);
  end_if(b, &first);
}

void emit_on_warpgroups(Emitter* e, const AttentionForm* form,
                        const GpuAttentionConfig* config) {
  // For each number of warpgroups, what the first and the others keep of the
  // registers that they start with. With two, each has all it can address.
  static const int registers[][2] = {[2] = {40, 232}, [3] = {32, 160}};
  Builder* b = &e->b;
  Pipeline p = {e,
                b,
                form,
                config,
                config->warps / WARPGROUP_WARPS,
                .jobs = attention_jobs(e, form, config)};
  e->tasks = ceil_div_const(b, p.jobs, jobs_in_a_row(form, config));
  e->block_size = (1 + p.warpgroups) * WARPGROUP_THREADS;
  e->shared_alignment = TILE_ALIGNMENT;
  claim_all_registers(e);
  set_up(&p);
  Value warp = uniform_warp(e);
  Branch role = begin_if(b, compare_const(b, LESS, warp, WARPGROUP_WARPS));
  if (p.warpgroups > 1) set_register_count(e, registers[p.warpgroups][0]);
  fetch_jobs(&p, warp);
  begin_else(b, &role);
  if (p.warpgroups > 1) set_register_count(e, registers[p.warpgroups][1]);
  attend_to_jobs(&p, add_const(b, warp, -WARPGROUP_WARPS));
  end_if(b, &role);
}
