// Chooses an instruction set when the program runs, so one binary serves every CPU.
#include "kernel.h"

extern const Interpreter avx512_interpreter, avx2_interpreter, baseline_interpreter;

const Interpreter *available_interpreter(int rank) {
#ifdef __x86_64__
  __builtin_cpu_init();  // This may run before the constructor that usually does it.
  if (__builtin_cpu_supports("avx512f") && rank-- == 0) return &avx512_interpreter;
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && rank-- == 0) {
    return &avx2_interpreter;
  }
#endif
  return rank == 0 ? &baseline_interpreter : NULL;
}
