#include <elf.h>

#include "target/target.h"

// Each tile leaves a register for each vector of the right operand, one for the
// broadcast left operand and one for a product that is not fused with its add.
#define TILES_FOR_32_REGISTERS {{6, 4}, {2, 8}, {8, 3}, {12, 2}, {16, 1}}
#define TILES_FOR_16_REGISTERS {{6, 2}, {1, 8}, {2, 4}, {3, 3}, {12, 1}}
// Here each row has a register for its left factors.
#define TILES_FOR_NEON {{5, 4}, {2, 8}, {6, 3}, {8, 2}, {12, 1}}

static const CpuModel x86_64_models[] = {
    {.needs = {"avx512bw", "avx512vl", "avx512vnni"},
     .vector_bytes = 64,
     .l2_bytes = 1 << 20,
     .dot_of_shorts = "llvm.x86.avx512.pmaddw.d.512",
     .permute_words = "llvm.x86.avx512.permvar.si.512",
     .dot_of_bytes = "llvm.x86.avx512.vpdpbusd.512",
     .tiles = TILES_FOR_32_REGISTERS},
    {.needs = {"avx512bw", "avx512vl"},
     .vector_bytes = 64,
     .l2_bytes = 1 << 20,
     .dot_of_shorts = "llvm.x86.avx512.pmaddw.d.512",
     .permute_words = "llvm.x86.avx512.permvar.si.512",
     .tiles = TILES_FOR_32_REGISTERS},
    {.needs = {"avx2", "avxvnni"},
     .vector_bytes = 32,
     .l2_bytes = 1 << 20,
     .dot_of_shorts = "llvm.x86.avx2.pmadd.wd",
     .permute_words = "llvm.x86.avx2.permd",
     .dot_of_bytes = "llvm.x86.avx512.vpdpbusd.256",
     .tiles = TILES_FOR_16_REGISTERS,
     .fused_tile = {4, 3}},
    {.needs = {"avx2"},
     .vector_bytes = 32,
     .l2_bytes = 512 << 10,
     .dot_of_shorts = "llvm.x86.avx2.pmadd.wd",
     .permute_words = "llvm.x86.avx2.permd",
     .tiles = TILES_FOR_16_REGISTERS,
     .fused_tile = {4, 3}},
    {.vector_bytes = 16,
     .l2_bytes = 256 << 10,
     .dot_of_shorts = "llvm.x86.sse2.pmadd.wd",
     .tiles = TILES_FOR_16_REGISTERS},
};

#define NEON \
  .vector_bytes = 16, .multiplies_by_lane = true, .tiles = TILES_FOR_NEON
#define NEON_WITH_DOT                                                   \
  NEON, .needs = {"dotprod"}, .dot_of_bytes = "llvm.aarch64.neon.sdot", \
      .dots_signed_bytes = true

// Where cores share an L2 cache, the size is one core's part.
static const CpuModel aarch64_models[] = {
    {NEON_WITH_DOT, .family = "apple-m", .l2_bytes = 1 << 20},
    {NEON_WITH_DOT, .family = "neoverse-v", .l2_bytes = 1 << 20},
    {NEON_WITH_DOT, .family = "neoverse-n", .l2_bytes = 512 << 10},
    {NEON_WITH_DOT, .l2_bytes = 256 << 10},
    {NEON, .l2_bytes = 256 << 10},
};

const Architecture x86_64 = {.name = "x86_64",
                             .baseline = "x86-64",
                             .title = "x86-64",
                             .elf_machine = EM_X86_64,
                             .store_fence = "llvm.x86.sse.sfence",
                             .models = x86_64_models};
const Architecture aarch64 = {.name = "aarch64",
                              .baseline = "aarch64",
                              .title = "AArch64",
                              .elf_machine = EM_AARCH64,
                              .models = aarch64_models};
