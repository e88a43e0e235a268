// What has happened to each byte of a block's shared memory: its latest write,
// and the reads since. Two accesses race unless clocks order them, whichever
// runs first, so the order of the fibers cannot hide a race.
#ifndef TC_RUNTIME_SIM_HISTORY_H_
#define TC_RUNTIME_SIM_HISTORY_H_

#include <stdbool.h>
#include <stdint.h>

#include "clocks.h"
#include "stamps.h"

// Atomic updates count among the reads: they may overlap one another.
typedef struct {
  sim_stamp write;
  sim_stamp read;
  uint64_t other_reads;  // a list of those that `read` does not follow
} sim_cell;

// An access, and who makes it or sets it going.
typedef struct {
  sim_stamp stamp;
  const sim_clock* clock;
  uint16_t warp;
  uint8_t lane;
} sim_visit;

typedef enum {
  SIM_ORDERED,
  SIM_UNWRITTEN,
  SIM_RACE,
  SIM_UNFENCED,  // an ordinary write reaches an asynchronous read
  SIM_NO_ROOM,
} sim_verdict;

// It starts zeroed.
typedef struct {
  // A cell stands for 1 << shift bytes: as many as all accesses so far allow.
  sim_cell* cells;
  uint32_t shift;
  uint64_t bytes;
  uint64_t capacity;
  bool has_atomics;
  sim_read_lists lists;
  uint32_t live_links;  // at the latest collection
  sim_stamp conflict;   // the earlier access behind the latest verdict
} sim_history;

// Returns false if memory runs out.
bool sim_history_prepare(sim_history* history, uint64_t bytes);
void sim_history_forget(sim_history* history);
void sim_history_destroy(sim_history* history);

sim_verdict sim_history_read(sim_history* history, uint64_t offset,
                             uint64_t size, const sim_visit* visit);
sim_verdict sim_history_write(sim_history* history, uint64_t offset,
                              uint64_t size, const sim_visit* visit);

// Replaces the stamp of a range that was written as a whole.
void sim_history_restamp(sim_history* history, uint64_t offset, uint64_t size,
                         sim_stamp stamp);

// Whether a read adds nothing, since other lanes of its warp have just made it.
// That is the commonest case of all.
static inline bool sim_history_has_read(const sim_history* history,
                                        uint64_t offset, uint64_t size,
                                        sim_stamp stamp) {
  stamp.lane = SIM_SEVERAL_LANES;
  const sim_cell* cell = &history->cells[offset >> history->shift];
  const sim_cell* last = &history->cells[(offset + size - 1) >> history->shift];
  for (; cell <= last; cell++) {
    if (!sim_same_stamp(cell->read, stamp)) return false;
  }
  return true;
}

static inline bool sim_follows(const sim_visit* visit, sim_stamp earlier) {
  return earlier.time <= visit->clock->of[earlier.agent].known ||
         (earlier.agent == visit->warp && earlier.lane == visit->lane &&
          earlier.lane != SIM_SEVERAL_LANES &&
          earlier.kind != SIM_COPY_IN_FLIGHT);
}

#endif  // TC_RUNTIME_SIM_HISTORY_H_
