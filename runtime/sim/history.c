#include "history.h"

#include <stdlib.h>
#include <string.h>

enum { COARSEST_SHIFT = 4 };

// Atomic updates count among the reads: they may overlap one another.
typedef struct sim_cell {
  sim_stamp write;
  sim_stamp read;
} cell;

// Lists are linked by index, and 0 ends them.
typedef struct sim_read {
  sim_stamp stamp;
  uint32_t next;
} listed_read;

static uint64_t cell_count(const sim_history* history) {
  return (history->bytes + (1U << history->shift) - 1) >> history->shift;
}

bool sim_history_prepare(sim_history* history, uint64_t bytes) {
  uint64_t capacity = bytes + (1U << COARSEST_SHIFT);
  if (capacity > history->capacity) {
    sim_history_destroy(history);
    history->cells = malloc(capacity * sizeof *history->cells);
    history->other_reads = malloc(capacity * sizeof *history->other_reads);
    if (!history->cells || !history->other_reads) return false;
    history->capacity = capacity;
  }
  history->bytes = bytes;
  history->shift = COARSEST_SHIFT;
  return true;
}

void sim_history_forget(sim_history* history) {
  memset(history->cells, 0, cell_count(history) * sizeof *history->cells);
  memset(history->other_reads, 0,
         cell_count(history) * sizeof *history->other_reads);
  history->has_atomics = false;
  history->read_count = 1;
  history->free_reads = 0;
}

void sim_history_destroy(sim_history* history) {
  free(history->cells);
  free(history->other_reads);
  free(history->reads);
  *history = (sim_history){0};
}

static bool push(sim_history* history, uint32_t* list, sim_stamp stamp) {
  uint32_t index = history->free_reads;
  if (index) {
    history->free_reads = history->reads[index].next;
  } else {
    if (history->read_count >= history->read_capacity) {
      uint32_t capacity = (2 * history->read_capacity) + 1024;
      listed_read* grown =
          reallocarray(history->reads, capacity, sizeof *grown);
      if (!grown) return false;
      history->reads = grown;
      history->read_capacity = capacity;
    }
    index = history->read_count++;
  }
  history->reads[index] = (listed_read){stamp, *list};
  *list = index;
  return true;
}

// Halves the cells until `bounds` is a multiple of their size.
__attribute__((cold)) static bool refine(sim_history* history,
                                         uint64_t bounds) {
  for (; bounds & ((1U << history->shift) - 1); history->shift--) {
    for (uint64_t i = cell_count(history); i-- > 0;) {
      uint32_t list = history->other_reads[i];
      uint32_t copy = 0;
      for (uint32_t r = list; r; r = history->reads[r].next) {
        if (!push(history, &copy, history->reads[r].stamp)) return false;
      }
      history->cells[2 * i] = history->cells[(2 * i) + 1] = history->cells[i];
      history->other_reads[2 * i] = list;
      history->other_reads[(2 * i) + 1] = copy;
    }
  }
  return true;
}

static inline bool fit_cells(sim_history* history, uint64_t offset,
                             uint64_t size) {
  return !((offset | size) & ((1U << history->shift) - 1)) ||
         refine(history, offset | size);
}

static inline bool same(sim_stamp x, sim_stamp y) {
  return memcmp(&x, &y, sizeof x) == 0;
}

static inline bool same_reader(sim_stamp x, sim_stamp y) {
  return x.agent == y.agent && x.kind == y.kind;
}

static sim_verdict blame(sim_history* history, sim_stamp stamp,
                         sim_verdict verdict) {
  history->conflict = stamp;
  return verdict;
}

// Keeps one entry for each reader.
static bool set_aside(sim_history* history, uint64_t index, sim_stamp stamp) {
  uint32_t* list = &history->other_reads[index];
  for (uint32_t r = *list; r; r = history->reads[r].next) {
    sim_stamp* old = &history->reads[r].stamp;
    if (!same_reader(*old, stamp)) continue;
    if (old->lane != stamp.lane) stamp.lane = SIM_SEVERAL_LANES;
    *old = stamp;
    return true;
  }
  return push(history, list, stamp);
}

static bool clashes(const sim_visit* visit, sim_stamp read) {
  bool commute = visit->stamp.kind <= SIM_ATOMIC &&
                 (visit->stamp.kind == SIM_ATOMIC) == (read.kind == SIM_ATOMIC);
  return !commute && !sim_follows(visit, read);
}

static sim_verdict check_reads(sim_history* history, uint64_t index,
                               const sim_visit* visit) {
  sim_stamp latest = history->cells[index].read;
  if (clashes(visit, latest)) return blame(history, latest, SIM_RACE);
  for (uint32_t r = history->other_reads[index]; r;
       r = history->reads[r].next) {
    sim_stamp read = history->reads[r].stamp;
    if (clashes(visit, read)) return blame(history, read, SIM_RACE);
  }
  return SIM_ORDERED;
}

static inline sim_verdict check_visible(sim_history* history, sim_stamp write,
                                        const sim_visit* visit) {
  if (write.kind == SIM_NO_ACCESS) return SIM_UNWRITTEN;
  if (visit->stamp.kind == SIM_REWRITE) return SIM_ORDERED;
  if (!sim_follows(visit, write)) return blame(history, write, SIM_RACE);
  bool asynchronous =
      visit->stamp.kind == SIM_WGMMA_READ || visit->stamp.kind == SIM_BULK_READ;
  if (asynchronous && write.kind == SIM_WRITE &&
      write.time > visit->clock->of[write.agent].fenced) {
    return blame(history, write, SIM_UNFENCED);
  }
  return SIM_ORDERED;
}

sim_verdict sim_history_read(sim_history* history, uint64_t offset,
                             uint64_t size, const sim_visit* visit) {
  if (!fit_cells(history, offset, size)) return SIM_NO_ROOM;
  const sim_stamp stamp = visit->stamp;
  sim_stamp by_several = stamp;
  by_several.lane = SIM_SEVERAL_LANES;
  history->has_atomics |= stamp.kind == SIM_ATOMIC;
  uint64_t end = (offset + size) >> history->shift;
  for (uint64_t i = offset >> history->shift; i < end; i++) {
    cell* c = &history->cells[i];
    // The commonest case of all, in a tile that many lanes read.
    if (stamp.kind == SIM_READ && same(c->read, by_several)) continue;
    sim_verdict verdict = check_visible(history, c->write, visit);
    if (verdict == SIM_ORDERED && history->has_atomics) {
      verdict = check_reads(history, i, visit);
    }
    if (verdict != SIM_ORDERED) return verdict;
    sim_stamp last = c->read;
    bool superseded = last.kind == SIM_NO_ACCESS ||
                      (last.kind == stamp.kind && sim_follows(visit, last));
    bool joined = !superseded && same_reader(last, stamp);
    if (!superseded && !joined && !set_aside(history, i, last)) {
      return SIM_NO_ROOM;
    }
    c->read = joined ? by_several : stamp;
  }
  return SIM_ORDERED;
}

static void drop_other_reads(sim_history* history, uint64_t index) {
  uint32_t first = history->other_reads[index];
  if (!first) return;
  uint32_t last = first;
  while (history->reads[last].next) last = history->reads[last].next;
  history->reads[last].next = history->free_reads;
  history->free_reads = first;
  history->other_reads[index] = 0;
}

sim_verdict sim_history_write(sim_history* history, uint64_t offset,
                              uint64_t size, const sim_visit* visit) {
  if (!fit_cells(history, offset, size)) return SIM_NO_ROOM;
  uint64_t end = (offset + size) >> history->shift;
  for (uint64_t i = offset >> history->shift; i < end; i++) {
    cell* c = &history->cells[i];
    if (c->read.kind != SIM_NO_ACCESS) {
      sim_verdict verdict = check_reads(history, i, visit);
      if (verdict != SIM_ORDERED) return verdict;
      drop_other_reads(history, i);
    }
    if (!sim_follows(visit, c->write))
      return blame(history, c->write, SIM_RACE);
    *c = (cell){.write = visit->stamp};
  }
  return SIM_ORDERED;
}

void sim_history_restamp(sim_history* history, uint64_t offset, uint64_t size,
                         sim_stamp stamp) {
  uint64_t end = (offset + size) >> history->shift;
  for (uint64_t i = offset >> history->shift; i < end; i++) {
    history->cells[i].write = stamp;
  }
}
