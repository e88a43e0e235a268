#include "clocks.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

sim_clock* sim_timeline_new_clock(sim_timeline* timeline) {
  sim_clock* clock = timeline->spare;
  if (clock) {
    timeline->spare = clock->next;
  } else {
    clock = calloc(1, sizeof *clock);
    if (!clock) return NULL;
  }
  clock->next = timeline->used;
  timeline->used = clock;
  return clock;
}

void sim_timeline_reset(sim_timeline* timeline) {
  while (timeline->used) {
    sim_clock* clock = timeline->used;
    timeline->used = clock->next;
    sim_clock_clear(timeline, clock);
    clock->next = timeline->spare;
    timeline->spare = clock;
  }
  timeline->agent_count = 0;
}

void sim_timeline_destroy(sim_timeline* timeline) {
  sim_timeline_reset(timeline);
  while (timeline->spare) {
    sim_clock* clock = timeline->spare;
    timeline->spare = clock->next;
    free(clock);
  }
}

void sim_clock_join(const sim_timeline* timeline, sim_clock* into,
                    const sim_clock* other) {
  for (uint32_t i = 0, count = timeline->agent_count; i < count; i++) {
    into->of[i].known = MAX(into->of[i].known, other->of[i].known);
    into->of[i].fenced = MAX(into->of[i].fenced, other->of[i].fenced);
  }
}

void sim_clock_clear(const sim_timeline* timeline, sim_clock* clock) {
  memset(clock->of, 0, timeline->agent_count * sizeof *clock->of);
}
