// Finishes and stores the sums of a wgmma contraction. Each warp does so with
// its own rows and its own buffers, and waits for no other.
#ifndef TC_EMIT_HOPPER_EPILOGUE_H_
#define TC_EMIT_HOPPER_EPILOGUE_H_

#include "emit/hopper_config.h"

typedef struct {
  Emitter* e;
  const Contraction* c;
  const HopperPlan* plan;
  Value map;        // of the result, with `tma_stores`
  Value buffers;    // the warp's
  Value first_row;  // of the warp's within the tile, as i32
  Corner tile[MAX_GROUPS];
} Epilogue;

// About how many instructions the fused ops take for each result.
int epilogue_length(const Contraction* c);
// Whether they read an element of memory for each result, as of a residual.
bool epilogue_reads_whole_tensor(const Contraction* c);

// Has the caches fetch what the warp will read, while it multiplies.
void prefetch_epilogue_reads(const Epilogue* epilogue);
// Takes a vector of sums for each 64 rows of the warpgroup.
void finish_warp_rows(const Epilogue* epilogue, const Value* sums);
// Before the warp exits, and with it perhaps the buffers.
void wait_for_epilogue(const Epilogue* epilogue);

#endif  // TC_EMIT_HOPPER_EPILOGUE_H_
