// The passes for the vectors that every 64-bit CPU has: SSE2 or NEON.
#define KERNEL static
#define LANES 4
#define TILE_ROWS 5
#ifdef __aarch64__
#define TILE_VECTORS 4  // It has 32 registers, and SSE2 has 16.
#else
#define TILE_VECTORS 2
#endif

#include "backward.h"
#include "forward.h"

const Passes baseline_passes = {"baseline", forward, backward};
