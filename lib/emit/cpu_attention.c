// Attention on a CPU. A task takes some queries of one head through the keys, a
// block at a time. Each strip of queries gets its scores for the block, turns
// them into weights against a running maximum, and adds the weighted values to
// its sums, while the scores are in the L1 cache.
#include <float.h>

#include "emit/attention_config.h"
#include "emit/attention_scores.h"
#include "emit/gpu_attention.h"
#include "passes.h"

enum { MAX_PREFETCHED_KEYS = 4 };

typedef struct {
  Emitter* e;
  Builder* b;
  const Attention* a;
  AttentionConfig config;
  Type floats;  // one register of them
  Size query_extent, key_extent;
  bool has_one_block;
  bool may_pack;
  Value packs;  // where the number of queries decides that at run time

  Value head, first_query, query_count;
  Value is_first_block, is_last_block;  // null where there is only one
  Value next_head, next_key;            // of the block that follows
  FactorBlock keys, values;
  // A row for each of the task's queries, or with one block for each of a
  // strip's. Peaks and totals are a vector each.
  ScratchRows queries, sums, peaks, totals;
  // Of a strip. A drop is how far below the new peak the old one lies.
  ScratchRows products, scores, drops;
} Task;

typedef struct {
  Value first_query;
  Value first_row;  // in the scratch
  Value count;
  Stretch keys;  // those that are not skipped
} QueryStrip;

// One query of a strip, within a loop over them.
typedef struct {
  Loop loop;
  Value row;
  ScoreRow scores;
} Query;

static Value origin(const Task* t) { return index_constant(t->e, 0); }

static Value row_of(const Task* t, ScratchRows rows, Value row) {
  return scratch_element(t->b, rows, row, origin(t));
}

static Value load_state(const Task* t, ScratchRows state, const Query* q) {
  return load_at(t->b, t->floats, row_of(t, state, q->row), origin(t));
}

static void store_state(const Task* t, ScratchRows state, const Query* q,
                        Value lanes) {
  store_at(t->b, lanes, row_of(t, state, q->row), origin(t));
}

// end_for ends the loop. `carried` may be null.
static Query begin_queries(const Task* t, const QueryStrip* strip,
                           Value* carried) {
  Builder* b = t->b;
  Loop loop = begin_for_carrying(b, origin(t), strip->count, 1, carried != NULL,
                                 carried);
  return (Query){
      loop,
      add(b, strip->first_row, loop.index),
      {t->e, t->a, t->head, add(b, strip->first_query, loop.index), strip->keys,
       row_of(t, t->products, loop.index), row_of(t, t->scores, loop.index)}};
}

static VectorLoop channel_loop(const Task* t, const AttentionProduct* product) {
  Size channels = group_extent(&product->space, CHANNELS);
  return vector_loop(t->e, origin(t), size_value(t->e, channels), channels,
                     float_lanes(t->e));
}

static Point channel_point(const Task* t, const Query* q, const VectorLoop* v) {
  return (Point){{[HEADS] = t->head,
                  [QUERIES] = q->scores.query,
                  [CHANNELS] = v->position},
                 CHANNELS,
                 float_lanes(t->e),
                 v->clipped};
}

// A null `factor` clears the query's sums.
static void scale_sums(const Task* t, const Query* q, Value factor) {
  Builder* b = t->b;
  Value sums = row_of(t, t->sums, q->row);
  Loop loop = begin_for(b, origin(t), t->sums.stride, float_lanes(t->e));
  store_at(b,
           factor.ptr ? mul(b, load_at(b, t->floats, sums, loop.index), factor)
                      : zero(b, t->floats),
           sums, loop.index);
  end_for(b, &loop);
}

// The peak starts finite, so that a score of -inf always has the weight 0.
static void begin_strip(const Task* t, const QueryStrip* strip) {
  Builder* b = t->b;
  Query q = begin_queries(t, strip, NULL);
  for (VectorLoop v = channel_loop(t, &t->a->scoring); next_vectors(b, &v);) {
    Value lanes = evaluate_padded(t->e, &t->a->scoring.space, &t->a->query,
                                  channel_point(t, &q, &v));
    store_at(b, lanes, row_of(t, t->queries, q.row), v.position);
  }
  store_state(t, t->peaks, &q, float_constant(b, t->floats, -FLT_MAX));
  if (!t->has_one_block) {
    store_state(t, t->totals, &q, zero(b, t->floats));
    scale_sums(t, &q, (Value){0});
  }
  end_for(b, &q.loop);
}

static Value count_needed_keys(const Task* t, const QueryStrip* strip) {
  Builder* b = t->b;
  Value needed = origin(t);
  Query q = begin_queries(t, strip, &needed);
  Branch open = begin_if_carrying(
      b, compare(b, LESS, needed, strip->keys.count), 1, &needed);
  needed = binary(b, "arith.maxsi", needed,
                  count_unmasked(&q.scores, load_state(t, t->peaks, &q)));
  end_if(b, &open);
  end_for(b, &q.loop);
  return needed;
}

// Each query fetches its share of what is packed next, so that packing does not
// wait for memory. After the last block, that is the next task's first.
static void prefetch_for(const Task* t, const Query* q) {
  Emitter* e = t->e;
  Builder* b = t->b;
  const Attention* a = t->a;
  int64_t share = ceil_div(t->config.tile_k, t->config.tile_m);
  if (!t->may_pack || share > MAX_PREFETCHED_KEYS) return;
  Value query = q->scores.query;
  Value key =
      add(b, t->next_key, mul_const(b, sub(b, query, t->first_query), share));
  for (int i = 0; i < share; i++) {
    prefetch_key(&t->keys, t->next_head, add_const(b, key, i));
    prefetch_key(&t->values, t->next_head, add_const(b, key, i));
  }
  Point point = {.position = {[HEADS] = t->head, [QUERIES] = query}};
  Branch last = begin_if(b, t->is_last_block);
  Access stored = {result(a->kernel.op, 0), result_offset(&a->kernel, 0)};
  prefetch_channels(e, &a->mixing.space, &stored, point);
  end_if(b, &last);
  Branch first = begin_if(b, t->is_first_block);
  Access read = source_of(&a->query);
  point.position[QUERIES] = add_const(b, query, t->config.register_m);
  prefetch_channels(e, &a->scoring.space, &read, point);
  end_if(b, &first);
}

// The two loops are apart so that one row's maximum is not waited for.
static void weigh_strip(const Task* t, const QueryStrip* strip) {
  Builder* b = t->b;
  Query q = begin_queries(t, strip, NULL);
  Value before = load_state(t, t->peaks, &q);
  Value peak = find_scores(&q.scores, before);
  store_state(t, t->peaks, &q, peak);
  if (!t->has_one_block) {
    store_at(b, sub(b, before, peak), row_of(t, t->drops, q.loop.index),
             origin(t));
  }
  end_for(b, &q.loop);

  q = begin_queries(t, strip, NULL);
  prefetch_for(t, &q);
  Value decay = {0};
  if (!t->has_one_block) {
    decay = weight_of(
        b, load_at(b, t->floats, row_of(t, t->drops, q.loop.index), origin(t)));
  }
  Value total = find_weights(&q.scores, load_state(t, t->peaks, &q));
  if (decay.ptr) {
    total = mul_add(b, load_state(t, t->totals, &q), decay, total);
    scale_sums(t, &q, decay);
  }
  store_state(t, t->totals, &q, total);
  end_for(b, &q.loop);
}

static ScratchRows rows_from(const Task* t, ScratchRows rows, Value row) {
  return (ScratchRows){row_of(t, rows, row), rows.stride};
}

// A static last strip has code of its own. A dynamic one computes whole tiles,
// of which some rows are never read.
static void multiply_rows(const Task* t, const FactorBlock* block, Strip strip,
                          Value count,
                          void (*multiply)(const FactorBlock*, const Strip*)) {
  int last = is_known(t->query_extent)
                 ? (int)(t->query_extent.factor % strip.count)
                 : 0;
  if (last == 0) {
    multiply(block, &strip);
    return;
  }
  Branch whole = begin_if(t->b, compare_const(t->b, EQUAL, count, strip.count));
  multiply(block, &strip);
  begin_else(t->b, &whole);
  strip.count = last;
  multiply(block, &strip);
  end_if(t->b, &whole);
}

static void multiply_strip(const Task* t, const FactorBlock* block, Strip strip,
                           Value count) {
  Builder* b = t->b;
  strip.count = (int)t->config.register_m;
  if (!t->packs.ptr) {
    multiply_rows(t, block, strip, count,
                  t->may_pack ? multiply_packed : multiply_in_place);
    return;
  }
  Branch packed = begin_if(b, t->packs);
  multiply_packed(block, &strip);
  begin_else(b, &packed);
  Loop row = begin_for(b, origin(t), count, 1);
  multiply_in_place(block, &(Strip){rows_from(t, strip.rows, row.index),
                                    rows_from(t, strip.sums, row.index), 1,
                                    strip.accumulates});
  end_for(b, &row);
  end_if(b, &packed);
}

static void attend_to_block(const Task* t, QueryStrip strip) {
  Builder* b = t->b;
  Value is_needed = {0};
  if (t->a->has_plain_mask) {
    strip.keys.count = count_needed_keys(t, &strip);
    if (!t->has_one_block) {
      is_needed = compare_const(b, GREATER, strip.keys.count, 0);
    }
  }
  FactorBlock keys = t->keys;
  FactorBlock values = t->values;
  keys.width = values.depth = strip.keys;
  Branch needed = begin_if(b, is_needed);
  multiply_strip(t, &keys,
                 (Strip){.rows = rows_from(t, t->queries, strip.first_row),
                         .sums = t->products},
                 strip.count);
  weigh_strip(t, &strip);
  multiply_strip(t, &values,
                 (Strip){.rows = t->scores,
                         .sums = rows_from(t, t->sums, strip.first_row),
                         .accumulates = !t->has_one_block},
                 strip.count);
  end_if(b, &needed);
}

static void finish_strip(const Task* t, const QueryStrip* strip) {
  Builder* b = t->b;
  const Attention* a = t->a;
  Query q = begin_queries(t, strip, NULL);
  Value total = total_in_lanes(b, load_state(t, t->totals, &q));
  Value factor = final_factor(t->e, a, total);
  for (VectorLoop v = channel_loop(t, &a->mixing); next_vectors(b, &v);) {
    Evaluator evaluator =
        evaluator_at(t->e, &a->mixing.space, channel_point(t, &q, &v));
    Value sums = load_at(b, t->floats, row_of(t, t->sums, q.row), v.position);
    store_attention(&evaluator, a, mul(b, sums, factor), mul(b, total, factor));
    free_evaluator(&evaluator);
  }
  end_for(b, &q.loop);
}

static void pack_blocks(const Task* t) {
  if (!t->may_pack) return;
  Branch packs = begin_if(t->b, t->packs);
  pack_block(&t->keys);
  pack_block(&t->values);
  end_if(t->b, &packs);
}

static void emit_block(Task* t, Stretch keys) {
  Builder* b = t->b;
  int64_t rows = t->config.register_m;
  t->keys.width = t->values.depth = keys;
  pack_blocks(t);
  Loop loop = begin_for(b, origin(t), t->query_count, rows);
  QueryStrip strip = {
      add(b, t->first_query, loop.index),
      t->has_one_block ? origin(t) : loop.index,
      is_multiple(t->query_extent, rows)
          ? index_constant(t->e, rows)
          : min_const(b, sub(b, t->query_count, loop.index), rows),
      keys};
  Branch first = begin_if(b, t->is_first_block);
  begin_strip(t, &strip);
  end_if(b, &first);
  attend_to_block(t, strip);
  Branch last = begin_if(b, t->is_last_block);
  finish_strip(t, &strip);
  end_if(b, &last);
  end_for(b, &loop);
}

static void emit_blocks(Task* t) {
  Builder* b = t->b;
  int64_t tile = t->config.tile_k;
  Value count = size_value(t->e, t->key_extent);
  t->next_key = origin(t);
  if (t->has_one_block) {
    emit_block(t, (Stretch){KEYS, origin(t), count});
    return;
  }
  // With no keys, one empty block writes the results.
  Loop loop = begin_for(b, origin(t), max_const(b, count, 1), tile);
  Value left = sub(b, count, loop.index);
  t->is_first_block = compare_const(b, EQUAL, loop.index, 0);
  t->is_last_block = compare_const(b, LESS_EQUAL, left, tile);
  t->next_head = choose(b, t->is_last_block, t->next_head, t->head);
  t->next_key =
      choose(b, t->is_last_block, t->next_key, add_const(b, loop.index, tile));
  emit_block(t, (Stretch){KEYS, loop.index, min_const(b, left, tile)});
  end_for(b, &loop);
}

static ScratchRows reserve_rows(const Task* t, int64_t count, Value length) {
  Value stride = round_up_const(t->b, length, float_lanes(t->e));
  Value bytes = mul_const(t->b, stride, count * (int64_t)sizeof(float));
  return (ScratchRows){reserve_scratch(t->e, bytes), stride};
}

static Stretch all_channels(const Task* t, const AttentionProduct* product) {
  return (Stretch){CHANNELS, origin(t),
                   size_value(t->e, group_extent(&product->space, CHANNELS))};
}

static void lay_out_scratch(Task* t) {
  Emitter* e = t->e;
  const AttentionConfig* config = &t->config;
  int64_t lanes = float_lanes(e);
  FactorBlock block = {
      .e = e,
      .head = t->head,
      .panel_vectors = (int)min64(
          SCORE_VECTORS, tile_vectors(e->target.cpu, config->register_m))};
  t->keys = t->values = block;

  t->keys.product = &t->a->scoring;
  t->keys.depth = all_channels(t, &t->a->scoring);
  t->values.product = &t->a->mixing;
  t->values.width = all_channels(t, &t->a->mixing);
  if (t->may_pack) {
    Value keys = index_constant(e, config->tile_k);
    reserve_panels(&t->keys, t->keys.depth.count, keys);
    reserve_panels(&t->values, keys, t->values.width.count);
  }
  int64_t rows = t->has_one_block ? config->register_m : config->tile_m;
  t->queries = reserve_rows(t, rows, t->keys.depth.count);
  t->sums = reserve_rows(t, rows, t->values.width.count);
  t->peaks = reserve_rows(t, rows, index_constant(e, lanes));
  t->totals = reserve_rows(t, rows, index_constant(e, lanes));
  t->drops = reserve_rows(t, config->register_m, index_constant(e, lanes));
  t->scores =
      reserve_rows(t, config->register_m,
                   index_constant(e, config->tile_k + SCORE_VECTORS * lanes));
  // LLVM would make a selection that is stored in place a slow masked store.
  t->products = t->scores;
  if (traced_op(&t->a->softmax.score).ptr) {
    t->products.base =
        byte_address(t->b, t->scores.base, e->target.cpu->vector_bytes);
  }
}

static void place_task(Task* t) {
  Emitter* e = t->e;
  Builder* b = t->b;
  int64_t tile = t->config.tile_m;
  Value queries = size_value(e, t->query_extent);
  Value tiles = tile_count(e, t->query_extent, tile);
  e->tasks =
      mul(b, tiles, size_value(e, group_extent(&t->a->scoring.space, HEADS)));
  t->head = e->task;
  t->next_head = divide(b, add_const(b, e->task, 1), tiles);
  t->first_query = mul_const(b, take_dynamic_digit(b, &t->head, tiles), tile);
  t->query_count = min_const(b, sub(b, queries, t->first_query), tile);

  int64_t few = t->config.unpacked_queries;
  if (is_known(t->query_extent) || few == 0) {
    t->may_pack = !is_known(t->query_extent) || t->query_extent.factor > few;
  } else {
    t->may_pack = true;
    t->packs = compare_const(b, GREATER, queries, few);
  }
}

static bool emit_attention(Emitter* e) {
  if (e->target.gpu) return emit_gpu_attention(e);
  if (op_is(defining_op(operand(terminator_of(e->kernel), 0)),
            ATTENTION_PARTS_OP)) {
    return error_at(location_of(e->kernel),
                    ATTENTION_PARTS_OP " is for GPUs only");
  }
  Attention* a = read_attention(e->kernel);
  Task t = {.e = e, .b = &e->b, .a = a};
  bool ok = a && read_attention_config(a, e->target.cpu, &t.config);
  if (ok) {
    t.floats = vector_type(float_lanes(e), f32_type(t.b));
    t.query_extent = group_extent(&a->scoring.space, QUERIES);
    t.key_extent = group_extent(&a->scoring.space, KEYS);
    t.has_one_block =
        is_known(t.key_extent) && t.key_extent.factor <= t.config.tile_k;
    place_task(&t);
    lay_out_scratch(&t);
    emit_blocks(&t);
  }
  free_attention(a);
  return ok;
}

static bool run(Op root, RunningPass* pass) {
  return emit_kernels(root, pass, HERO_ATTENTION, emit_attention) &&
         emit_kernels(root, pass, HERO_ATTENTION_MERGE, emit_attention_merge);
}

const PassDefinition emit_attention_pass = {
    .name = "tc-emit-attention",
    .summary = "Emit attention whose scores never reach memory",
    .run = run,
    .dialects = EMITTER_DIALECTS};
