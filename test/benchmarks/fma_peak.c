// Prints the machine's peak f32 GFLOP/s on THREADS threads, and the instruction
// set that reached it: chains of fused multiply-adds that touch no memory.
#include <immintrin.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

// 12 chains cover two FMA units at a latency of up to 6 cycles.
enum { kChains = 12, kSteps = 100000, kMaxThreads = 1024 };
static const double kWarmUpSeconds = 0.005;
static const double kTimedSeconds = 0.02;

// Defines NAME, which runs the chains once and returns how many FLOP that was.
// The empty asm keeps each chain in a register and out of the optimizer's view.
#define DEFINE_CHAINS(name, features, vector, set1, fmadd)         \
  __attribute__((target(features))) static double name(void) {     \
    const vector half = set1(0.5f);                                \
    vector sums[kChains];                                          \
    for (int i = 0; i < kChains; i++) sums[i] = half;              \
    for (int step = 0; step < kSteps; step++) {                    \
      _Pragma("GCC unroll 12") for (int i = 0; i < kChains; i++) { \
        vector sum = fmadd(half, half, sums[i]);                   \
        __asm__ volatile("" : "+v"(sum));                          \
        sums[i] = sum;                                             \
      }                                                            \
    }                                                              \
    return 2.0 * kSteps * kChains * sizeof half / sizeof(float);   \
  }

DEFINE_CHAINS(run_avx2, "avx2,fma", __m256, _mm256_set1_ps, _mm256_fmadd_ps)
DEFINE_CHAINS(run_avx512, "avx512f", __m512, _mm512_set1_ps, _mm512_fmadd_ps)

typedef struct {
  pthread_t thread;
  double (*run_chains)(void);
  double start;  // shared, so that all the threads are timed together
  double flop_per_second;
} Worker;

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static void* measure(void* argument) {
  Worker* worker = argument;
  while (now() < worker->start) worker->run_chains();
  double start = now();
  double flop = 0;
  do {
    flop += worker->run_chains();
  } while (now() < worker->start + kTimedSeconds);
  worker->flop_per_second = flop / (now() - start);
  return NULL;
}

int main(int argc, char** argv) {
  long threads = argc == 2 ? strtol(argv[1], NULL, 10) : 0;
  if (threads < 1 || threads > kMaxThreads) {
    fprintf(stderr, "usage: fma-peak THREADS\n");
    return 2;
  }
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) {
    fprintf(stderr, "fma-peak: error: this CPU lacks AVX2 or FMA\n");
    return 1;
  }
  int wide = __builtin_cpu_supports("avx512f");
  static Worker workers[kMaxThreads];
  double start = now() + kWarmUpSeconds;
  for (long i = 0; i < threads; i++) {
    workers[i].run_chains = wide ? run_avx512 : run_avx2;
    workers[i].start = start;
    if (pthread_create(&workers[i].thread, NULL, measure, &workers[i]) != 0) {
      fprintf(stderr, "fma-peak: error: cannot start %ld threads\n", threads);
      return 1;
    }
  }
  double total = 0;
  for (long i = 0; i < threads; i++) {
    pthread_join(workers[i].thread, NULL);
    total += workers[i].flop_per_second;
  }
  printf("%.1f %s\n", total * 1e-9, wide ? "AVX-512" : "AVX2");
  return 0;
}
