// Configs for CPU contractions with so few rows that memory sets their speed.
#ifndef TC_EMIT_CPU_SKINNY_H_
#define TC_EMIT_CPU_SKINNY_H_

#include "emit/cpu_config.h"

// Up to here, reading the right operand costs more than multiplying by it.
enum { SKINNY_ROWS = 4 };

void tile_dot_products(const Contraction* c, const CpuModel* cpu,
                       CpuConfig* config);
// The right operand is read once, a few long rows at a time, and the sums stay
// in the L1 cache.
void tile_streamed_rows(const Contraction* c, const CpuModel* cpu,
                        CpuConfig* config);
// For a packed weight and sums of floats.
void tile_weight_streams(const Contraction* c, const CpuModel* cpu,
                         CpuConfig* config);
// False after an error.
bool check_weight_streams(const Contraction* c, const CpuConfig* config);
// All variants read the one packed weight.
void share_panels(const CpuConfig* usual, CpuConfig* config);

#endif  // TC_EMIT_CPU_SKINNY_H_
