#include "history.h"

#include <stdlib.h>
#include <string.h>

enum { COARSEST_SHIFT = 4, LINKS_BEFORE_COLLECTING = 1 << 16 };

static uint64_t cell_count(const sim_history* history) {
  return (history->bytes + (1U << history->shift) - 1) >> history->shift;
}

bool sim_history_prepare(sim_history* history, uint64_t bytes) {
  uint64_t capacity = bytes + (1U << COARSEST_SHIFT);
  if (capacity > history->capacity) {
    sim_history_destroy(history);
    history->cells = malloc(capacity * sizeof *history->cells);
    if (!history->cells) return false;
    history->capacity = capacity;
  }
  history->bytes = bytes;
  history->shift = COARSEST_SHIFT;
  return true;
}

void sim_history_forget(sim_history* history) {
  memset(history->cells, 0, cell_count(history) * sizeof *history->cells);
  history->has_atomics = false;
  sim_lists_clear(&history->lists);
  history->live_links = 0;
}

void sim_history_destroy(sim_history* history) {
  free(history->cells);
  free(history->lists.links);
  *history = (sim_history){0};
}

// Halves the cells until `bounds` is a multiple of their size.
__attribute__((cold)) static void refine(sim_history* history,
                                         uint64_t bounds) {
  for (; bounds & ((1U << history->shift) - 1); history->shift--) {
    for (uint64_t i = cell_count(history); i-- > 0;) {
      history->cells[2 * i] = history->cells[(2 * i) + 1] = history->cells[i];
    }
  }
}

static inline void fit_cells(sim_history* history, uint64_t bounds) {
  if (bounds & ((1U << history->shift) - 1)) refine(history, bounds);
}

// Drops the lists that no cell has any more.
__attribute__((cold)) static bool collect(sim_history* history) {
  sim_link* old = history->lists.links;
  history->lists = (sim_read_lists){.count = 1};
  bool fits = true;
  for (uint64_t i = 0; i < cell_count(history); i++) {
    uint32_t copy = 0;
    for (uint32_t r = history->cells[i].other_reads; r; r = old[r].rest) {
      copy = sim_lists_add(&history->lists, copy, old[r].stamp);
      fits = fits && copy;
    }
    history->cells[i].other_reads = copy;
  }
  free(old);
  history->live_links = history->lists.count;
  return fits;
}

static sim_verdict blame(sim_history* history, sim_stamp stamp,
                         sim_verdict verdict) {
  history->conflict = stamp;
  return verdict;
}

static inline bool clashes(const sim_visit* visit, sim_stamp read) {
  bool commute = visit->stamp.kind <= SIM_ATOMIC &&
                 (visit->stamp.kind == SIM_ATOMIC) == (read.kind == SIM_ATOMIC);
  return !commute && !sim_follows(visit, read);
}

static inline sim_verdict check_reads(sim_history* history,
                                      const sim_cell* cell,
                                      const sim_visit* visit) {
  if (clashes(visit, cell->read)) return blame(history, cell->read, SIM_RACE);
  const sim_link* links = history->lists.links;
  for (uint32_t r = cell->other_reads; r; r = links[r].rest) {
    if (clashes(visit, links[r].stamp)) {
      return blame(history, links[r].stamp, SIM_RACE);
    }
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

// Neighbours nearly always share a history, and one decision serves them all.
// Returns the first cell that has another.
static inline sim_cell* replace_run(sim_cell* cell, const sim_cell* end,
                                    sim_cell next) {
  const sim_cell old = *cell;
  do {
    *cell++ = next;
  } while (cell < end && sim_same_stamp(cell->write, old.write) &&
           sim_same_stamp(cell->read, old.read) &&
           cell->other_reads == old.other_reads);
  return cell;
}

sim_verdict sim_history_read(sim_history* history, uint64_t offset,
                             uint64_t size, const sim_visit* visit) {
  fit_cells(history, offset | size);
  if (history->lists.count >
          LINKS_BEFORE_COLLECTING + (2 * history->live_links) &&
      !collect(history)) {
    return SIM_NO_ROOM;
  }
  history->has_atomics |= visit->stamp.kind == SIM_ATOMIC;
  sim_cell* cell = &history->cells[offset >> history->shift];
  for (const sim_cell* end = cell + (size >> history->shift); cell < end;) {
    sim_verdict verdict = check_visible(history, cell->write, visit);
    if (verdict == SIM_ORDERED && history->has_atomics) {
      verdict = check_reads(history, cell, visit);
    }
    if (verdict != SIM_ORDERED) return verdict;
    sim_stamp last = cell->read;
    sim_stamp stamp = visit->stamp;
    uint32_t others = cell->other_reads;
    bool superseded = last.kind == SIM_NO_ACCESS ||
                      (last.kind == stamp.kind && sim_follows(visit, last));
    if (!superseded && sim_same_reader(last, stamp)) {
      stamp.lane = SIM_SEVERAL_LANES;
    } else if (!superseded) {
      others = sim_lists_add(&history->lists, others, last);
      if (!others) return SIM_NO_ROOM;
    }
    cell = replace_run(cell, end, (sim_cell){cell->write, stamp, others});
  }
  return SIM_ORDERED;
}

sim_verdict sim_history_write(sim_history* history, uint64_t offset,
                              uint64_t size, const sim_visit* visit) {
  fit_cells(history, offset | size);
  sim_cell* cell = &history->cells[offset >> history->shift];
  for (const sim_cell* end = cell + (size >> history->shift); cell < end;) {
    sim_verdict verdict = check_reads(history, cell, visit);
    if (verdict != SIM_ORDERED) return verdict;
    if (!sim_follows(visit, cell->write)) {
      return blame(history, cell->write, SIM_RACE);
    }
    cell = replace_run(cell, end, (sim_cell){.write = visit->stamp});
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
