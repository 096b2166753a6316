// What the C tests share. Each array is an allocation of its own, for the sanitizers to guard.
#pragma once

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "first_gru.h"

#define COUNT(array) ((Index)(sizeof array / sizeof *array))

// Says what is being tested, for a failure to print.
static char subject[200];

static inline void require(bool holds, const char *problem) {
  if (holds) return;
  fprintf(stderr, "%s: %s\n", subject, problem);
  _Exit(1);
}

static uint64_t seed = 1;

static inline Index below(Index limit) {
  seed = seed * 6364136223846793005u + 1442695040888963407u;
  return (seed >> 33) % limit;
}

static inline Index size_of(Array array) {
  Index count = 1;
  for (int axis = 0; axis < smaller(array.rank, 3); axis++) count = times(count, array.sizes[axis]);
  return count;
}

static inline Array filled(Array array, float scale) {
  const Index count = size_of(array);
  array.data = malloc(count * sizeof(float));
  for (Index n = 0; n < count; n++) array.data[n] = scale * (below(2001) - 1000) / 1000;
  return array;
}

// Any NaN counts as the same as any other.
static inline bool have_same_bits(Array a, Array b) {
  if (a.rank != b.rank || memcmp(a.sizes, b.sizes, sizeof a.sizes)) return false;
  for (Index n = 0, count = size_of(a); n < count; n++) {
    const bool both_nan = isnan(a.data[n]) && isnan(b.data[n]);
    if (!both_nan && memcmp(a.data + n, b.data + n, sizeof(float))) return false;
  }
  return true;
}

static inline void give_back_all(Array *arrays, Index count) {
  for (Index n = 0; n < count; n++) give_back_memory(arrays[n].data);
}

// The interpreter for AVX-512 in instructions that any CPU has, if the build includes it.
extern const Interpreter portable_interpreter __attribute__((weak));

static inline const Interpreter *tested_interpreter(int rank) {
  if (&portable_interpreter && rank-- == 0) return &portable_interpreter;
  return available_interpreter(rank);
}
