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

// e^x as 2^n (1 + r), where r is small. NaN stays NaN.
typedef struct {
  Vector two_to_n, r;
} Power;

INLINE Power power_of_e(Vector x) {
  const Bits sign = (Bits)x & 0x80000000, limit = (Bits)((Vector){0} + 80);
  x = choose((Bits)((Vector)((Bits)x ^ sign) > 80.0f), (Vector)(limit | sign), x);
  // x = n ln 2 + t. Adding 1.5 * 2^23 rounds n into the lowest bits, beside the exponent's bias.
  const Vector shifted = x * 1.44269504f + (12582912.0f + 127);
  const Vector n = shifted - (12582912.0f + 127);
  const Vector t = x - n * 0.693359375f + n * 2.12194440e-4f, square = t * t;
  // The coefficients minimize the largest error of r. Two halves shorten the chain of latencies.
  const Vector low = t * 0.166665435f + 0.499999982f,
               high = (t * 0.00138825181f + 0.00836653829f) * t + 0.0416672004f;
  return (Power){(Vector)((Bits)shifted << 23), (high * square + low) * square + t};
}

INLINE Vector sigmoid(Vector x) {
  const Power e = power_of_e(-x);
  return 1 / (e.two_to_n * e.r + (e.two_to_n + 1));
}

INLINE Vector hyperbolic_tangent(Vector x) {
  // Through e^2x - 1, which unlike e^2x keeps its full precision near zero.
  const Power e = power_of_e(x + x);
  const Vector less_one = e.two_to_n * e.r + (e.two_to_n - 1);
  return less_one / (less_one + 2);
}
