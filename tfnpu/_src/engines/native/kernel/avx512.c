// The passes for AVX-512. A tile of 6 by 4 vectors, and its operands, fill the 32 registers.
#include "gru.h"

#ifdef __x86_64__
#define KERNEL static __attribute__((target("avx512f,fma")))
#define LANES 16
#define TILE_ROWS 6
#define TILE_VECTORS 4

#include "backward.h"
#include "forward.h"

const Passes avx512_passes = {"avx512", forward, backward};
#endif
