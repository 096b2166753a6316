// The interpreter for AVX2. A tile of 6 by 2 vectors, and its operands, fill the 16 registers.
#include "kernel.h"

#ifdef __x86_64__
#define KERNEL static __attribute__((target("avx2,fma")))
#define LANES 8
#define TILE_ROWS 6
#define TILE_VECTORS 2

#include "interpreter.h"

const Interpreter avx2_interpreter = {"avx2", interpret};
#endif
