#include "counters.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

enum {
  WIDEST_ACCESS = 16,
  SECTOR_BYTES = 32,
  BANK_BYTES = 4,
  BANK_COUNT = 32,
  STREAMS_PER_SITE = 4,  // global or shared, read or write
  MAX_BUFFERS = 512,     // more than a kernel has parameters for
};

typedef enum {
  GLOBAL_BYTES_READ,
  GLOBAL_BYTES_WRITTEN,
  GLOBAL_REQUESTS,
  GLOBAL_SECTORS,
  UNCOALESCED_REQUESTS,
  SHARED_BYTES_READ,
  SHARED_BYTES_WRITTEN,
  SHARED_REQUESTS,
  BANK_CONFLICTS,
  MAIN_LOOP_SHARED_REQUESTS,
  MAIN_LOOP_BANK_CONFLICTS,
  COUNTER_COUNT,
} counter;

static const char* const counter_names[COUNTER_COUNT] = {
    "global_bytes_read",       "global_bytes_written",
    "global_requests",         "global_sectors",
    "uncoalesced_requests",    "shared_bytes_read",
    "shared_bytes_written",    "shared_requests",
    "bank_conflicts",          "main_loop_shared_requests",
    "main_loop_bank_conflicts"};

typedef struct {
  uint64_t lanes;
  uint32_t width;
  uint64_t addresses[SIM_MAX_LANES];
} request;

// The open requests of one kind of access at one site.
typedef struct stream {
  request* requests;
  size_t count;
  size_t capacity;
  uint32_t lane;    // the latest to record
  size_t position;  // of that lane in `requests`
  bool shared;
  bool write;
  bool in_main_loop;
  struct stream* next_open;
} stream;

typedef struct {
  const sim_allocation* allocation;
  uint64_t bytes;
} buffer_reads;

struct sim_counters {
  const sim_function* function;
  uint64_t totals[COUNTER_COUNT];
  buffer_reads buffers[MAX_BUFFERS];
  size_t buffer_count;
  stream* open;
  size_t stream_count;
  stream streams[];
};

sim_counters* sim_counters_create(const sim_function* function) {
  size_t stream_count = function->kernel->site_count * STREAMS_PER_SITE;
  sim_counters* counters =
      calloc(1, sizeof *counters + (stream_count * sizeof(stream)));
  if (!counters) return NULL;
  counters->function = function;
  counters->stream_count = stream_count;
  return counters;
}

void sim_counters_destroy(sim_counters* counters) {
  for (size_t i = 0; counters && i < counters->stream_count; i++) {
    free(counters->streams[i].requests);
  }
  free(counters);
}

static request* next_request(stream* s, uint32_t width) {
  if (s->position == s->capacity) {
    size_t capacity = (2 * s->capacity) + 1;
    request* grown = reallocarray(s->requests, capacity, sizeof *grown);
    if (!grown) return NULL;
    s->requests = grown;
    s->capacity = capacity;
  }
  if (s->position == s->count) {
    s->requests[s->count].lanes = 0;
    s->requests[s->count++].width = width;
  }
  return &s->requests[s->position++];
}

static void count_read(sim_counters* counters, const sim_allocation* allocation,
                       uint64_t bytes) {
  size_t i = 0;
  while (i < counters->buffer_count &&
         counters->buffers[i].allocation != allocation) {
    i++;
  }
  if (i == MAX_BUFFERS) return;
  if (i == counters->buffer_count) counters->buffer_count++;
  counters->buffers[i].allocation = allocation;
  counters->buffers[i].bytes += bytes;
}

void sim_counters_add_bytes(sim_counters* counters,
                            const sim_allocation* allocation, uint64_t bytes,
                            bool write) {
  if (allocation && !write) count_read(counters, allocation, bytes);
  counter read = allocation ? GLOBAL_BYTES_READ : SHARED_BYTES_READ;
  counters->totals[read + write] += bytes;
}

bool sim_counters_record(sim_counters* counters, const sim_traffic* traffic) {
  bool shared = !traffic->allocation;
  sim_counters_add_bytes(counters, traffic->allocation, traffic->size,
                         traffic->write);
  stream* s = &counters->streams[(traffic->site * STREAMS_PER_SITE) +
                                 (2 * shared) + traffic->write];
  if (s->count == 0) {
    const uint8_t* in_main_loop = counters->function->details->in_main_loop;
    s->shared = shared;
    s->write = traffic->write;
    s->in_main_loop = in_main_loop && in_main_loop[traffic->site];
    s->next_open = counters->open;
    counters->open = s;
  }
  if (s->count == 0 || s->lane != traffic->lane) s->position = 0;
  s->lane = traffic->lane;
  // A back end splits what is wider than its alignment or any instruction.
  uint32_t width = MIN(traffic->alignment, WIDEST_ACCESS);
  for (uint64_t done = 0; done < traffic->size; done += width) {
    while (width > traffic->size - done) width /= 2;
    request* r = next_request(s, width);
    if (!r) return false;
    r->lanes |= (uint64_t)1 << traffic->lane;
    r->addresses[traffic->lane] = traffic->address + done;
  }
  return true;
}

// Lists the distinct `unit`-byte pieces of memory in which `lanes` start.
static size_t distinct_units(const request* r, uint64_t lanes, uint64_t unit,
                             uint64_t units[SIM_MAX_LANES]) {
  size_t count = 0;
  for (; lanes; lanes &= lanes - 1) {
    uint64_t candidate = r->addresses[__builtin_ctzll(lanes)] / unit;
    size_t i = count;
    while (i > 0 && units[i - 1] != candidate) i--;
    if (i == 0) units[count++] = candidate;
  }
  return count;
}

static void count_global(uint64_t* totals, const request* r) {
  uint64_t units[SIM_MAX_LANES];
  size_t sectors = distinct_units(r, r->lanes, SECTOR_BYTES, units);
  size_t bytes = (size_t)__builtin_popcountll(r->lanes) * r->width;
  totals[GLOBAL_REQUESTS]++;
  totals[GLOBAL_SECTORS] += sectors;
  // One more is allowed for a contiguous range that starts inside a sector.
  totals[UNCOALESCED_REQUESTS] += sectors > howmany(bytes, SECTOR_BYTES) + 1;
}

// Lanes are served together, as many as could fill the banks once. They are
// consecutive, except that ds_read_b128 takes four from each of two rows.
static uint64_t lanes_of_phase(uint32_t phase, uint32_t size, bool read_b128) {
  static const uint64_t crossed[] = {0x00f0000f, 0x000f00f0, 0xf0000f00,
                                     0x0f00f000};
  if (read_b128) return crossed[phase % 4] << (32 * (phase / 4));
  return (((uint64_t)1 << size) - 1) << (phase * size);
}

// A wide access is aligned, so it meets another in all of its banks or in none.
static void count_shared(sim_counters* counters, const stream* s,
                         const request* r) {
  uint32_t unit = MAX(r->width, BANK_BYTES);
  uint32_t phase_lanes = BANK_COUNT * BANK_BYTES / unit;
  bool read_b128 = counters->function->architecture->vendor == SIM_AMD &&
                   !s->write && unit == WIDEST_ACCESS;
  uint64_t conflicts = 0;
  for (uint32_t phase = 0; phase < SIM_MAX_LANES / phase_lanes; phase++) {
    uint64_t lanes = r->lanes & lanes_of_phase(phase, phase_lanes, read_b128);
    uint64_t units[SIM_MAX_LANES];
    size_t count = distinct_units(r, lanes, unit, units);
    uint32_t depth[BANK_COUNT] = {0};
    uint32_t passes = 1;
    for (size_t i = 0; i < count; i++) {
      uint32_t bank_depth = ++depth[units[i] % phase_lanes];
      passes = MAX(passes, bank_depth);
    }
    conflicts += passes - 1;
  }
  counters->totals[SHARED_REQUESTS]++;
  counters->totals[BANK_CONFLICTS] += conflicts;
  if (!s->in_main_loop) return;
  counters->totals[MAIN_LOOP_SHARED_REQUESTS]++;
  counters->totals[MAIN_LOOP_BANK_CONFLICTS] += conflicts;
}

void sim_counters_close_requests(sim_counters* counters) {
  for (stream* s = counters->open; s; s = s->next_open) {
    for (size_t i = 0; i < s->count; i++) {
      if (s->shared) {
        count_shared(counters, s, &s->requests[i]);
      } else {
        count_global(counters->totals, &s->requests[i]);
      }
    }
    s->count = 0;
  }
  counters->open = NULL;
}

void sim_counters_add(sim_counters* sum, const sim_counters* other) {
  for (int i = 0; i < COUNTER_COUNT; i++) sum->totals[i] += other->totals[i];
  for (size_t i = 0; i < other->buffer_count; i++) {
    count_read(sum, other->buffers[i].allocation, other->buffers[i].bytes);
  }
}

static void write_line(FILE* file, const sim_counters* counters,
                       const sim_launch* launch) {
  fputs("{\"kernel\": \"", file);
  for (const char* c = launch->function->kernel->name; *c; c++) {
    bool plain = (unsigned char)*c >= ' ' && *c != '"' && *c != '\\';
    fprintf(file, plain ? "%c" : "\\u%04x", *c);
  }
  fprintf(file,
          "\", \"architecture\": \"%s\", \"grid\": [%u, %u, %u], "
          "\"block\": [%u, %u, %u]",
          launch->function->architecture->name, launch->grid[0],
          launch->grid[1], launch->grid[2], launch->block[0], launch->block[1],
          launch->block[2]);
  for (int i = 0; i < COUNTER_COUNT; i++) {
    fprintf(file, ", \"%s\": %" PRIu64, counter_names[i], counters->totals[i]);
  }
  fputs(", \"buffers_read\": {", file);
  for (size_t i = 0; i < counters->buffer_count; i++) {
    const buffer_reads* reads = &counters->buffers[i];
    fprintf(file,
            "%s\"%#" PRIx64 "\": {\"size\": %" PRIu64
            ", \"bytes_read\": %" PRIu64 "}",
            i ? ", " : "", reads->allocation->address, reads->allocation->size,
            reads->bytes);
  }
  fputs("}}\n", file);
}

sim_status sim_counters_write(const sim_counters* counters,
                              const sim_launch* launch, const char* path) {
  FILE* file = fopen(path, "ae");
  if (file) {
    write_line(file, counters, launch);
    if (fclose(file) == 0) return SIM_SUCCESS;
  }
  return sim_fail(SIM_OPERATING_SYSTEM, "TC_SIM_COUNTERS: cannot write %s: %s",
                  path, strerror(errno));
}
