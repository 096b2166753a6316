// The instructions that work along each row.
#pragma once

#include <math.h>

#include "program.h"
#include "vectors.h"

// The rare functions are left to the C library, one number at a time.
KERNEL __attribute__((noinline)) void each_lane(float (*function)(float), Vector *values) {
  for (int lane = 0; lane < LANES; lane++) (*values)[lane] = function((*values)[lane]);
}

INLINE Vector by_lanes(float (*function)(float), Vector values) {
  each_lane(function, &values);
  return values;
}

KERNEL float softplus(float x) { return x > 0 ? x + log1pf(expf(-x)) : log1pf(expf(x)); }

// NaN in an argument gives NaN, as in TensorFlow.
INLINE Vector compute(Op op, Vector a, Vector b, Vector c) {
  const Vector zero = {0}, one = zero + 1;
  switch (op) {
    case ADD: return a + b;
    case SUBTRACT: return a - b;
    case MULTIPLY: return a * b;
    case DIVIDE: return a / b;
    case MAXIMUM: return choose((Bits)((a < b) | (b != b)), b, a);
    case MINIMUM: return choose((Bits)((a > b) | (b != b)), b, a);
    case GREATER: return choose((Bits)(a > b), one, zero);
    case GREATER_EQUAL: return choose((Bits)(a >= b), one, zero);
    case SELECT: return choose((Bits)(a != 0), b, c);
    case SIGMOID: return sigmoid(a);
    case TANH: return hyperbolic_tangent(a);
    case RELU: return choose((Bits)(a < 0), zero, a);
    case SIGMOID_GRADIENT: return b * a * (1 - a);
    case TANH_GRADIENT: return b * (1 - a * a);
    case RELU_GRADIENT: return choose((Bits)(a > 0), b, zero);
    case ABS: return (Vector)((Bits)a & 0x7fffffff);
    case SIGN: return choose((Bits)(a > 0), one, choose((Bits)(a < 0), -one, a));
    case SQRT: return square_root(a);
    case RSQRT: return 1 / square_root(a);
    case FLOOR: return by_lanes(floorf, a);
    case EXP: return by_lanes(expf, a);
    case EXPM1: return by_lanes(expm1f, a);
    case LOG: return by_lanes(logf, a);
    case LOG1P: return by_lanes(log1pf, a);
    case SOFTPLUS: return by_lanes(softplus, a);
    case ERF: return by_lanes(erff, a);
    case SIN: return by_lanes(sinf, a);
    case COS: return by_lanes(cosf, a);
    default: return a;
  }
}

// An instruction's result and arguments, for the rows of one tile.
typedef struct {
  Rows result, arguments[3];
  Index count;
} TileRows;

// Rows narrower than a vector. Their values are gathered, so that one vector holds several rows.
KERNEL __attribute__((noinline)) void map_narrow(const Instruction *instruction,
                                                 const TileRows *t) {
  const Index width = instruction->result.width;
  Vector values[3] = {{0}};
  float *targets[LANES];
  int lanes = 0;
  for (Index r = 0; r < t->count; r++) {
    for (Index column = 0; column < width; column++) {
      for (int n = 0; n < instruction->arity; n++) {
        const bool spreads = instruction->arguments[n].width == 1;
        values[n][lanes] = row(t->arguments[n], r)[spreads ? 0 : column];
      }
      targets[lanes++] = row(t->result, r) + column;
      if (lanes == LANES || (r == t->count - 1 && column == width - 1)) {
        const Vector results = compute(instruction->op, values[0], values[1], values[2]);
        for (int lane = 0; lane < lanes; lane++) *targets[lane] = results[lane];
        lanes = 0;
      }
    }
  }
}

// `op` and `arity` are constants, so each op gets a loop of its own. `spreads` has a bit for each
// argument of width 1.
INLINE void map(Op op, int arity, int spreads, Index width, const TileRows *tile) {
  const TileRows own = *tile;  // A copy, which no store to a result can change.
  const Index last = width - LANES;
  for (Index r = 0; r < own.count; r++) {
    float *result = row(own.result, r);
    const float *from[3];
    Vector values[3] = {{0}};
    UNROLLED for (int n = 0; n < arity; n++) {
      from[n] = row(own.arguments[n], r);
      if (spreads >> n & 1) values[n] = *from[n] - (Vector){0};  // This keeps the sign of a zero.
    }
    // The last vector may overlap the one before it, since no result overwrites an argument.
    for (Index next = 0; next < width; next += LANES) {
      const Index column = smaller(next, last);
      UNROLLED for (int n = 0; n < arity; n++) {
        if (!(spreads >> n & 1)) values[n] = load(from[n] + column, LANES);
      }
      store(result + column, LANES, compute(op, values[0], values[1], values[2]));
    }
  }
}

INLINE void map_any(Op op, int arity, const Instruction *instruction, const TileRows *tile) {
  int spreads = 0;
  for (int n = 0; n < arity; n++) spreads |= (instruction->arguments[n].width == 1) << n;
  if (spreads) {
    map(op, arity, spreads, instruction->result.width, tile);
  } else {
    map(op, arity, 0, instruction->result.width, tile);
  }
}

KERNEL void sum_rows(Index width, const TileRows *tile) {
  for (Index r = 0; r < tile->count; r++) {
    const float *values = row(tile->arguments[0], r);
    Vector sums = {0};
    for (Index column = 0; column < width; column += LANES) {
      sums += load(values + column, width - column);
    }
    float total = 0;
    for (int lane = 0; lane < LANES; lane++) total += sums[lane];
    *row(tile->result, r) = total;
  }
}

KERNEL void run_along_rows(const Instruction *instruction, const TileRows *tile) {
  if (instruction->op == ROW_SUM) {
    sum_rows(instruction->arguments[0].width, tile);
  } else if (instruction->result.width < LANES) {
    map_narrow(instruction, tile);
  } else {
    switch (instruction->op) {
#define MAP(name, arity) \
  case name: map_any(name, arity, instruction, tile); break;
      ELEMENTWISE_OPS(MAP)
      default: break;
    }
  }
}
