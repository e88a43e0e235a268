#include "emit/gpu_attention_stream.h"

#include "emit/hopper_tma.h"

static bool view_factor(const AttentionFactor* factor, Stream* out) {
  const Offset* offset = &factor->source.offset;
  bool can = factor->is_stored;
  for (int group = 0; can && group < MAX_GROUPS; group++) {
    can = cut_group(factor->space, group, offset, offset, &out->tilings[group]);
  }
  return can && out->tilings[KEYS].count == 1 &&
         out->tilings[CHANNELS].count == 1 &&
         view_tensor(factor->space, out->tilings, factor->source.tensor, offset,
                     (int[]){CHANNELS, KEYS}, &out->view);
}

bool can_stream(const AttentionFactor* factor) {
  Stream stream;
  return view_factor(factor, &stream);
}

void plan_stream(Emitter* e, const GpuAttentionConfig* config,
                 const AttentionFactor* factor, int64_t channels, Stream* out) {
  view_factor(factor, out);
  line_boxes(&out->tilings[KEYS], config->tile_k);
  line_boxes(&out->tilings[CHANNELS], channels);
  out->tile = out->view.inner == CHANNELS
                  ? shared_tile(config->element, config->tile_k, channels)
                  : shared_tile(config->element, channels, config->tile_k);
  out->map =
      map_view(e, out->tilings, &out->view, &out->tile, out->tile.rows, false);
}

void fetch_tiles(const AttentionBlock* block, const Stream* stream,
                 RingPlace place) {
  Builder* b = block->b;
  const SharedTile* tile = &stream->tile;
  const View* view = &stream->view;
  Value origin = zero(b, int_type(b, 32));
  Corner corners[MAX_GROUPS] = {
      [HEADS] = corner_of_tile(block->e, &stream->tilings[HEADS],
                               convert(b, block->head, type_of(origin))),
      [CHANNELS] = {{origin}}};
  Loop loop = begin_for_carrying(b, origin, tile_total(block), 1,
                                 COUNT_OF(place.values), place.values);
  Value number = sub(b, add_const(b, block->tiles.end, -1), loop.index);
  corners[KEYS].at[0] = mul_const(b, number, block->config.tile_k);
  Value full = ring_acquire(b, &stream->ring, place, tile_bytes(tile));
  Value stage = element_address(b, stream->stages, int_type(b, 8),
                                mul_const(b, place.stage, tile_bytes(tile)));
  for (int64_t panel = 0; panel < panel_count(tile); panel++) {
    Value coordinates[TC_FILE_MAP_RANK];
    view_coordinates(b, view, corners, coordinates);
    coordinates[0] = add_const(b, coordinates[0], panel * panel_columns(tile));
    tma_load(b, stream->map, (Values){view->rank, coordinates},
             byte_address(b, stage, panel * panel_stride(tile)), full, 0);
  }
  ring_advance(b, &stream->ring, &place);
  end_for(b, &loop);
}

Descriptor stage_descriptor(Builder* b, const Stream* stream, int summed_group,
                            Value stage) {
  return moved_descriptor(b,
                          tile_descriptor(b, &stream->tile, stream->stages,
                                          stream->view.inner == summed_group),
                          stage, tile_bytes(&stream->tile));
}
