// The GRU kernel's interface. It knows nothing of TensorFlow, and trusts its caller's sizes.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef ptrdiff_t Index;

// The differentiable arguments, or their gradients. All arrays are dense and row-major.
typedef struct {
  float *inputs;             // [steps, batch, depth]
  float *state;              // [batch, units]
  float *input_gate_kernel;  // [depth, 2 units], reset columns first
  float *state_gate_kernel;  // [units, 2 units]
  float *gate_bias;          // [2 units]
  float *input_kernel;       // [depth, units]
  float *state_kernel;       // [units, units]
  float *input_bias;         // [units]
  float *state_bias;         // [units]
} Operands;

// What the backward pass needs of one row at one step: `units` values of each.
enum { RESET, UPDATE, CANDIDATE, FROM_STATE, RECORD_PARTS };

typedef struct {
  Index steps, batch, depth, units;
  const int32_t *lengths;  // [batch], each in 0..steps
  Operands operands;
  float *outputs;  // [steps, batch, units], zero past a row's length
  float *records;  // [sum of lengths, RECORD_PARTS units]. The forward pass also takes NULL.
  int threads;     // At most. The results do not depend on it.
} Gru;

// The passes as compiled for one instruction set. They return false if memory runs out.
typedef struct {
  const char *name;
  bool (*forward)(const Gru *);
  bool (*backward)(const Gru *, const float *d_outputs, const Operands *gradients);
} Passes;

// Those that this CPU can run, best first, and then NULL.
const Passes *available_passes(int rank);
