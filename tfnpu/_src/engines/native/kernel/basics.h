// Sizes, errors and memory.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef ptrdiff_t Index;

static inline Index smaller(Index a, Index b) { return a < b ? a : b; }
static inline Index larger(Index a, Index b) { return a > b ? a : b; }
static inline Index parts(Index whole, Index part) { return (whole + part - 1) / part; }

// The product of two sizes. One that overflows becomes a size that no allocation accepts.
static inline Index times(Index a, Index b) {
  Index product;
  return __builtin_mul_overflow(a, b, &product) ? PTRDIFF_MAX : product;
}

typedef struct {
  enum { NO_ERROR, BAD_ARGUMENT, NO_MEMORY } kind;
  char message[200];
} Error;

// Keeps the first error. Returns false, for the caller to return.
__attribute__((format(printf, 2, 3))) bool refuse(Error *error, const char *format, ...);

// Memory that is aligned for any vector, or NULL and an error. A large block that is given back is
// kept for the next call, since the page faults of a fresh one cost as much as a small RNN's work.
void *take_memory(Index count, Index size, Error *error);
void give_back_memory(void *memory);

// Memory that is all given back at once.
typedef struct {
  void *last;
  Error *error;
} Arena;

void *allocate(Arena *arena, Index count, Index size);
void release(Arena *arena);
