// Vectors of LANES floats, and the activations. The including file defines LANES and KERNEL.
#pragma once

#include <string.h>

#include "basics.h"

#define INLINE KERNEL inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 8")

// Rows of a matrix: all in turn, or those that `picks` lists.
typedef struct {
  float *at;
  Index stride;
  const Index *picks;
} Rows;

INLINE float *row(Rows rows, Index n) {
  return rows.at + (rows.picks ? rows.picks[n] : n) * rows.stride;
}

typedef float Vector __attribute__((vector_size(LANES * sizeof(float))));
typedef uint32_t Bits __attribute__((vector_size(sizeof(Vector))));

// The first `count` floats at `source`, or LANES if there are more. Other lanes are zero.
INLINE Vector load(const float *source, Index count) {
  if (count >= LANES) {
    Vector whole;
    memcpy(&whole, source, sizeof whole);
    return whole;
  }
  Vector part = {0};
  memcpy(&part, source, count * sizeof(float));
  return part;
}

INLINE void store(float *target, Index count, Vector values) {
  if (count >= LANES) {
    memcpy(target, &values, sizeof values);
  } else {
    Vector part = values;  // A copy, so that the other branch can keep `values` in a register.
    memcpy(target, &part, count * sizeof(float));
  }
}

INLINE Vector choose(Bits where, Vector chosen, Vector other) {
  return (Vector)(((Bits)chosen & where) | ((Bits)other & ~where));
}

INLINE Vector square_root(Vector x) {
  for (int lane = 0; lane < LANES; lane++) x[lane] = __builtin_sqrtf(x[lane]);
  return x;
}

// e^x - 1, which unlike e^x gives tanh its full precision near zero. NaN stays NaN.
INLINE Vector exp_minus_one(Vector x) {
  x = choose((Bits)(x > 80.0f), (Vector){0} + 80, x);
  x = choose((Bits)(x < -80.0f), (Vector){0} - 80, x);
  // x = n ln 2 + r. Adding 1.5 * 2^23 rounds n into the lowest bits.
  Vector shifted = x * 1.44269504f + 12582912.0f;
  Vector n = shifted - 12582912.0f;
  Vector r = x - n * 0.693359375f + n * 2.12194440e-4f;
  Vector series = r * (1.0f / 5040) + 1.0f / 720;
  series = (((series * r + 1.0f / 120) * r + 1.0f / 24) * r + 1.0f / 6) * r + 0.5f;
  Vector two_to_n = (Vector)(((Bits)shifted + 127) << 23);
  return two_to_n * (series * r * r + r) + (two_to_n - 1);
}

INLINE Vector sigmoid(Vector x) { return 1 / (2 + exp_minus_one(-x)); }

INLINE Vector hyperbolic_tangent(Vector x) {
  Vector e = exp_minus_one(x + x);
  return e / (e + 2);
}
