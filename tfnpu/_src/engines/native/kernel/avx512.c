// The interpreter for AVX-512. A tile of 6 by 4 vectors, and its operands, fill the 32 registers.
#include "kernel.h"

#ifdef __x86_64__
#define KERNEL static __attribute__((target("avx512f,fma")))
#define LANES 16
#define TILE_ROWS 6
#define TILE_VECTORS 4

#include "interpreter.h"

const Interpreter avx512_interpreter = {"avx512", interpret};
#endif
