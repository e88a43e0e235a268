#include "access_reports.h"

#include <inttypes.h>

#include "memory.h"

static sim_phrase describe_address(const sim_launch* launch, uint64_t address) {
  static const char* const spaces[] = {[TC_SIM_SHARED] = "shared",
                                       [TC_SIM_DYNAMIC_SHARED] = "shared",
                                       [TC_SIM_PRIVATE] = "private",
                                       [TC_SIM_CONSTANT] = "constant",
                                       [TC_SIM_PARAMETER] = "parameter"};
  const tc_sim_kernel* kernel = launch->function->kernel;
  const sim_allocation* allocation = sim_memory_find(address);
  uint64_t index = sim_variable_index(address);
  if (allocation) {
    return sim_say("offset %" PRId64 " of a global buffer of %" PRIu64 " bytes",
                   (int64_t)(address - allocation->address), allocation->size);
  }
  if (index >= kernel->variable_count ||
      kernel->variables[index].space == TC_SIM_UNUSED) {
    return sim_say("unallocated address 0x%" PRIx64, address);
  }
  const tc_sim_variable* variable = &kernel->variables[index];
  return sim_say("offset %" PRId64 " of %s array '%.96s' of %" PRIu64
                 " bytes aligned to %" PRIu64,
                 (int64_t)(address - launch->function->addresses[index]),
                 spaces[variable->space], variable->name,
                 sim_variable_size(launch, variable), variable->alignment);
}

static const char* name_access(sim_stamp stamp) {
  static const char* const kinds[] = {
      [SIM_NO_ACCESS] = "mbarrier access",
      [SIM_READ] = "read",
      [SIM_WGMMA_READ] = "wgmma's read",
      [SIM_BULK_READ] = "bulk read",
      [SIM_ATOMIC] = "atomic update",
      [SIM_WRITE] = "write",
      [SIM_COPY_IN_FLIGHT] = "asynchronous write",
      [SIM_BULK_WRITE] = "bulk write"};
  if (stamp.lane == SIM_SEVERAL_LANES) {
    if (stamp.kind == SIM_READ) return "matrix read";
    if (stamp.kind == SIM_WRITE) return "matrix write";
  }
  return kinds[stamp.kind];
}

void sim_report_access(const sim_access* access, sim_status status,
                       const char* fault, const char* reason) {
  sim_fault(
      access->thread, status, fault, "%s of %" PRIu64 " bytes at %s%s",
      name_access(access->stamp), access->size,
      describe_address(access->thread->block->launch, access->address).text,
      reason);
}

void sim_report_out_of_bounds(const sim_access* access) {
  sim_report_access(access, SIM_ILLEGAL_ADDRESS, "out-of-bounds access", "");
}

void sim_report_misaligned(const sim_access* access) {
  sim_report_access(
      access, SIM_MISALIGNED_ADDRESS, "misaligned access",
      sim_say(" needs an alignment of %u", access->alignment).text);
}

// Who made a stamp, as seen from `viewer`.
static sim_phrase name_agent(const sim_block* viewer, uint32_t index,
                             uint32_t lane) {
  const sim_agent* agent = &viewer->cluster->timeline.agents[index];
  const sim_block* block = &viewer->cluster->blocks[agent->rank];
  uint32_t warp = agent->number / block->warp_size;
  sim_phrase name;
  if (agent->kind == SIM_MBARRIER) {
    name = sim_say("a bulk load on the mbarrier at shared offset %u",
                   agent->number);
  } else if (agent->kind == SIM_TENSOR_CORES) {
    name = sim_say("a wgmma of warpgroup %u", warp / SIM_WARPGROUP_WARPS);
  } else if (agent->kind == SIM_BULK_STORES) {
    name = sim_say("a bulk store of %s",
                   sim_name_thread(&block->threads[agent->number]).text);
  } else if (lane == SIM_SEVERAL_LANES) {
    name = sim_say("warp %u", warp);
  } else {
    name = sim_name_thread(&block->threads[agent->number + lane]);
  }
  return block == viewer ? name
                         : sim_say("%s of rank %u", name.text, agent->rank);
}

static sim_phrase explain_race(const sim_thread* thread, sim_stamp earlier) {
  sim_phrase who = name_agent(thread->block, earlier.agent, earlier.lane);
  if (earlier.kind == SIM_COPY_IN_FLIGHT) {
    return sim_say(" before %s has waited for its asynchronous copy there",
                   who.text);
  }
  if (thread->block->cluster->timeline.agents[earlier.agent].kind != SIM_WARP) {
    return sim_say(" follows %s with no wait for it between", who.text);
  }
  bool own_warp =
      earlier.agent == thread->warp->agent && earlier.lane == SIM_SEVERAL_LANES;
  return sim_say(" follows a %s by %s with no barrier between",
                 earlier.kind == SIM_READ ? "read" : "write",
                 own_warp ? "another thread" : who.text);
}

void sim_report_verdict(const sim_access* access, const sim_block* owner,
                        sim_verdict verdict) {
  const sim_thread* thread = access->thread;
  sim_stamp earlier = owner->history.conflict;
  if (verdict == SIM_NO_ROOM) {
    sim_report_access(access, SIM_OUT_OF_MEMORY, "out of memory",
                      " could not be recorded");
  }
  const char* fault = "read of unwritten shared memory";
  sim_phrase reason = {""};
  if (verdict == SIM_RACE) {
    fault = "shared-memory race";
    reason = explain_race(thread, earlier);
  } else if (verdict == SIM_UNFENCED) {
    fault = "missing proxy fence";
    reason =
        sim_say(" follows a write by %s with no fence.proxy.async between",
                name_agent(thread->block, earlier.agent, earlier.lane).text);
  }
  if (owner != thread->block) {
    reason = sim_say(" in rank %u%s", owner->rank, reason.text);
  }
  sim_report_access(access, SIM_LAUNCH_FAILED, fault, reason.text);
}

void sim_report_early_exit(const sim_block* block, uint32_t agent) {
  sim_fault(block->threads, SIM_LAUNCH_FAILED, "early exit",
            "the block may exit while %s still reaches its shared memory",
            name_agent(block, agent, SIM_SEVERAL_LANES).text);
}
