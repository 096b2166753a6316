// Chooses an instruction set when the program runs, so one binary serves every CPU.
#include "gru.h"

extern const Passes avx512_passes, avx2_passes, baseline_passes;

const Passes *available_passes(int rank) {
#ifdef __x86_64__
  __builtin_cpu_init();  // This may run before the constructor that usually does it.
  if (__builtin_cpu_supports("avx512f") && rank-- == 0) return &avx512_passes;
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && rank-- == 0) {
    return &avx2_passes;
  }
#endif
  return rank == 0 ? &baseline_passes : NULL;
}
