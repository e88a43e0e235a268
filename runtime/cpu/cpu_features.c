#include "cpu/cpu_features.h"

#include <stdint.h>
#include <stdio.h>
#include <string.h>

#include "core/failure.h"

#ifdef __aarch64__
#include <sys/auxv.h>

#define HOST_ARCH "aarch64"
#define CPU_ADVICE "with --target=cpu:aarch64, or with this CPU's name"
#define GPU_ADVICE "with @aarch64 after the GPU's name"

typedef struct {
  const char* name;
  unsigned long vector;  // which of the kernel's words of capabilities
  unsigned long mask;
} cpu_feature;

// Those from fullfp16 on are for modules of later compilers.
static const cpu_feature known_features[] = {
    {"neon", AT_HWCAP, HWCAP_ASIMD},
    {"dotprod", AT_HWCAP, HWCAP_ASIMDDP},
    {"fullfp16", AT_HWCAP, HWCAP_ASIMDHP},
    {"fp16fml", AT_HWCAP, HWCAP_ASIMDFHM},
    {"sve", AT_HWCAP, HWCAP_SVE},
    {"sve2", AT_HWCAP2, HWCAP2_SVE2},
    {"i8mm", AT_HWCAP2, HWCAP2_I8MM},
    {"bf16", AT_HWCAP2, HWCAP2_BF16},
};

static bool is_present(const cpu_feature* feature) {
  return getauxval(feature->vector) & feature->mask;
}

static int rank_of(const cpu_feature* feature) {
  (void)feature;
  return 1;
}
#else
#include <cpuid.h>

#define HOST_ARCH "x86_64"
#define CPU_ADVICE "with --target=cpu or --target=cpu:x86-64"
#define GPU_ADVICE "without @aarch64"
#define BIT(position) (UINT32_C(1) << (position))
#define EXTENDED_LEAF UINT32_C(0x80000001)

enum { EAX, EBX, ECX, EDX };

// Bits of XCR0: the registers that the operating system saves.
enum { BASE = 0, YMM = 0x6, ZMM = 0xe6, APX = 0x80000 };

typedef struct {
  const char* name;
  uint32_t leaf;
  uint32_t subleaf;
  int output;
  uint32_t mask;
  uint32_t state;
} cpu_feature;

static const cpu_feature known_features[] = {
    {"sse3", 1, 0, ECX, BIT(0), BASE},
    {"ssse3", 1, 0, ECX, BIT(9), BASE},
    {"fma", 1, 0, ECX, BIT(12), YMM},
    {"sse4.1", 1, 0, ECX, BIT(19), BASE},
    {"sse4.2", 1, 0, ECX, BIT(20), BASE},
    {"movbe", 1, 0, ECX, BIT(22), BASE},
    {"popcnt", 1, 0, ECX, BIT(23), BASE},
    {"avx", 1, 0, ECX, BIT(28), YMM},
    {"f16c", 1, 0, ECX, BIT(29), YMM},
    {"bmi", 7, 0, EBX, BIT(3), BASE},
    {"avx2", 7, 0, EBX, BIT(5), YMM},
    {"bmi2", 7, 0, EBX, BIT(8), BASE},
    {"avx512f", 7, 0, EBX, BIT(16), ZMM},
    {"avx512dq", 7, 0, EBX, BIT(17), ZMM},
    {"avx512ifma", 7, 0, EBX, BIT(21), ZMM},
    {"avx512cd", 7, 0, EBX, BIT(28), ZMM},
    {"avx512bw", 7, 0, EBX, BIT(30), ZMM},
    {"avx512vl", 7, 0, EBX, BIT(31), ZMM},
    {"avx512vbmi", 7, 0, ECX, BIT(1), ZMM},
    {"avx512vbmi2", 7, 0, ECX, BIT(6), ZMM},
    {"gfni", 7, 0, ECX, BIT(8), BASE},
    {"avx512vnni", 7, 0, ECX, BIT(11), ZMM},
    {"avx512bitalg", 7, 0, ECX, BIT(12), ZMM},
    {"avx512vpopcntdq", 7, 0, ECX, BIT(14), ZMM},
    {"avx512fp16", 7, 0, EDX, BIT(23), ZMM},
    {"avxvnni", 7, 1, EAX, BIT(4), YMM},
    {"avx512bf16", 7, 1, EAX, BIT(5), ZMM},
    {"avxifma", 7, 1, EAX, BIT(23), YMM},
    {"avxvnniint8", 7, 1, EDX, BIT(4), YMM},
    {"avxneconvert", 7, 1, EDX, BIT(5), YMM},
    {"avxvnniint16", 7, 1, EDX, BIT(10), YMM},
    {"egpr", 7, 1, EDX, BIT(21), APX},
    // The low byte is a version: any from 2 up.
    {"avx10.2", 0x24, 0, EBX, 0xfe, ZMM},
    {"sahf", EXTENDED_LEAF, 0, ECX, BIT(0), BASE},
    {"lzcnt", EXTENDED_LEAF, 0, ECX, BIT(5), BASE},
    {"sse4a", EXTENDED_LEAF, 0, ECX, BIT(6), BASE},
    {"xop", EXTENDED_LEAF, 0, ECX, BIT(11), YMM},
    {"fma4", EXTENDED_LEAF, 0, ECX, BIT(16), YMM},
    {"tbm", EXTENDED_LEAF, 0, ECX, BIT(21), BASE},
};

static uint32_t read_cpuid(uint32_t leaf, uint32_t subleaf, int output) {
  unsigned values[4] = {0};
  __get_cpuid_count(leaf, subleaf, &values[EAX], &values[EBX], &values[ECX],
                    &values[EDX]);
  return values[output];
}

static uint32_t saved_state(void) {
  if (!(read_cpuid(1, 0, ECX) & bit_OSXSAVE)) return 0;
  uint32_t low = 0;
  // Without volatile it may be run before that test, and trap.
  __asm__ volatile("xgetbv" : "=a"(low) : "c"(0) : "edx");
  return low;
}

static bool has_bit(const cpu_feature* feature) {
  return read_cpuid(feature->leaf, feature->subleaf, feature->output) &
         feature->mask;
}

// In a virtual machine each cpuid takes many microseconds, so they are asked
// once. Threads that race find the same answer.
static bool is_present(const cpu_feature* feature) {
  enum { ASKED = 63 };
  _Static_assert(TC_COUNT(known_features) <= ASKED, "a bit for each");
  static _Atomic uint64_t known;
  uint64_t present = known;
  if (!present) {
    uint32_t state = saved_state();
    present = UINT64_C(1) << ASKED;
    for (size_t i = 0; i < TC_COUNT(known_features); i++) {
      const cpu_feature* each = &known_features[i];
      if ((state & each->state) == each->state && has_bit(each)) {
        present |= UINT64_C(1) << i;
      }
    }
    known = present;
  }
  return present >> (feature - known_features) & 1;
}

// Wider vectors count for more than any number of other features.
static int rank_of(const cpu_feature* feature) {
  if (feature->state == ZMM) return 1 << 12;
  return feature->state == YMM ? 1 << 6 : 1;
}

#endif

static bool is_listed(const char* list, const char* name) {
  while (*list) {
    size_t length = strcspn(list, ",");
    if (length == strlen(name) && !strncmp(list, name, length)) return true;
    list += length + (list[length] == ',');
  }
  return false;
}

tc_status tc_cpu_check_features(const char* arch, const char* features,
                                bool is_for_gpu, int* out_rank) {
  *out_rank = 0;
  if (strcmp(arch, HOST_ARCH) != 0) {
    return tc_fail(TC_STATUS_UNAVAILABLE,
                   "needs an %s CPU, and this one is " HOST_ARCH
                   " (recompile %s)",
                   arch, is_for_gpu ? GPU_ADVICE : CPU_ADVICE);
  }
  char missing[TC_COUNT(known_features) * sizeof ", avx512vpopcntdq"];
  size_t length = 0;
  for (size_t i = 0; i < TC_COUNT(known_features); i++) {
    const cpu_feature* feature = &known_features[i];
    if (!is_listed(features, feature->name)) continue;
    *out_rank += rank_of(feature);
    if (is_present(feature)) continue;
    length += (size_t)snprintf(missing + length, sizeof missing - length,
                               "%s%s", length ? ", " : "", feature->name);
  }
  if (length == 0) return NULL;
  return tc_fail(TC_STATUS_UNAVAILABLE, "needs %s, which this CPU lacks",
                 missing);
}
