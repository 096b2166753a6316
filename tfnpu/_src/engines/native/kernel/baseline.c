// The interpreter for the vectors that every 64-bit CPU has: SSE2 or NEON.
#define KERNEL static
#define LANES 4
#define TILE_ROWS 5
#ifdef __aarch64__
#define TILE_VECTORS 4  // It has 32 registers, and SSE2 has 16.
#else
#define TILE_VECTORS 2
#endif

#include "interpreter.h"

const Interpreter baseline_interpreter = {"baseline", interpret};
