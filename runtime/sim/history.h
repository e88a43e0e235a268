// What has happened to each byte of a block's shared memory: its latest write,
// and the reads since. Two accesses race unless clocks order them, whichever
// runs first, so the order of the fibers cannot hide a race.
#ifndef TC_RUNTIME_SIM_HISTORY_H_
#define TC_RUNTIME_SIM_HISTORY_H_

#include <stdbool.h>
#include <stdint.h>

#include "clocks.h"

typedef enum {
  SIM_NO_ACCESS,
  SIM_READ,
  SIM_WGMMA_READ,
  SIM_BULK_READ,
  SIM_REWRITE,  // of the bytes that are there, which is as harmless as a read
  SIM_ATOMIC,
  SIM_WRITE,
  SIM_COPY_IN_FLIGHT,  // from cp.async to its wait
  SIM_COPY_LANDED,
  SIM_BULK_WRITE,
} sim_access_kind;

enum { SIM_SEVERAL_LANES = 0xff };

typedef struct {
  uint32_t time;
  uint16_t agent;
  uint8_t lane;
  uint8_t kind;  // sim_access_kind
} sim_stamp;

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
  struct sim_cell* cells;
  uint32_t shift;
  uint64_t bytes;
  uint64_t capacity;
  bool has_atomics;
  // For each cell, a list of the reads that its latest one does not follow.
  uint32_t* other_reads;
  struct sim_read* reads;
  uint32_t read_count;
  uint32_t read_capacity;
  uint32_t free_reads;
  sim_stamp conflict;  // the earlier access behind the latest verdict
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

static inline bool sim_follows(const sim_visit* visit, sim_stamp earlier) {
  return earlier.time <= visit->clock->of[earlier.agent].known ||
         (earlier.agent == visit->warp && earlier.lane == visit->lane &&
          earlier.lane != SIM_SEVERAL_LANES &&
          earlier.kind != SIM_COPY_IN_FLIGHT);
}

#endif  // TC_RUNTIME_SIM_HISTORY_H_
