#include "stamps.h"

#include <stdlib.h>

void sim_lists_clear(sim_read_lists* lists) {
  if (lists->count > 1) memset(lists->recent, 0, sizeof lists->recent);
  lists->count = 1;
}

static uint32_t prepend(sim_read_lists* lists, uint32_t rest, sim_stamp stamp) {
  const uint64_t golden_ratio = 0x9e3779b97f4a7c15;
  uint64_t hash;
  memcpy(&hash, &stamp, sizeof hash);
  hash = ((hash ^ (hash >> 32)) + ((uint64_t)rest << 8)) * golden_ratio;
  uint32_t* recent = &lists->recent[hash >> (64 - SIM_REMEMBERED_BITS)];
  if (*recent && lists->links[*recent].rest == rest &&
      sim_same_stamp(lists->links[*recent].stamp, stamp)) {
    return *recent;
  }
  if (lists->count >= lists->capacity) {
    uint32_t capacity = (2 * lists->capacity) + 1024;
    sim_link* grown = reallocarray(lists->links, capacity, sizeof *grown);
    if (!grown) return 0;
    lists->links = grown;
    lists->capacity = capacity;
  }
  lists->links[lists->count] = (sim_link){stamp, rest};
  return *recent = lists->count++;
}

static uint32_t replace(sim_read_lists* lists, uint32_t list, sim_stamp stamp) {
  sim_link first = lists->links[list];
  if (sim_same_reader(first.stamp, stamp)) {
    if (first.stamp.lane != stamp.lane) stamp.lane = SIM_SEVERAL_LANES;
    return prepend(lists, first.rest, stamp);
  }
  uint32_t rest = replace(lists, first.rest, stamp);
  return rest ? prepend(lists, rest, first.stamp) : 0;
}

uint32_t sim_lists_add(sim_read_lists* lists, uint32_t list, sim_stamp stamp) {
  for (uint32_t i = list; i; i = lists->links[i].rest) {
    if (sim_same_reader(lists->links[i].stamp, stamp)) {
      return replace(lists, list, stamp);
    }
  }
  return prepend(lists, list, stamp);
}
