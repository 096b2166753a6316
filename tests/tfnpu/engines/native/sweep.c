// Runs the kernel on seeded odd sizes, on every instruction set that this CPU has, against the
// equations in double precision. Each array is its own allocation, for the sanitizers to guard.
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "gru.h"

enum { ARRAYS = 9 };

typedef union {
  Operands named;
  float *at[ARRAYS];
} Arrays;

static uint64_t seed = 1;

static Index below(Index limit) {
  seed = seed * 6364136223846793005u + 1442695040888963407u;
  return (seed >> 33) % limit;
}

static float *filled(Index count, float scale) {  // A scale of NaN marks what must be written.
  float *values = malloc(count * sizeof(float));
  for (Index n = 0; n < count; n++) values[n] = scale * (below(2001) - 1000) / 1000;
  return values;
}

static double dot(const double *row, Index depth, const float *column, Index stride) {
  double sum = 0;
  for (Index k = 0; k < depth; k++) sum += row[k] * column[k * stride];
  return sum;
}

// Adds one product's share to the gradients of its row and its kernel's column.
static void undot(double d, const double *row, double *d_row, Index depth, const float *column,
                  double *d_column, Index stride) {
  for (Index k = 0; k < depth; k++) {
    d_row[k] += d * column[k * stride];
    d_column[k * stride] += d * row[k];
  }
}

// One row of the batch. `d` is in the order of Operands.
static void reference(const Gru *gru, Index b, const float *d_outputs, double *outputs,
                      double **d) {
  const Index T = gru->lengths[b], B = gru->batch, D = gru->depth, U = gru->units;
  const Operands w = gru->operands;
  double x[T + 1][D], h[T + 1][U], r[T + 1][U], u[T + 1][U], c[T + 1][U], s[T + 1][U], dh[T + 1][U];
  memset(dh, 0, sizeof dh);
  for (Index n = 0; n < U; n++) h[0][n] = w.state[b * U + n];
  for (Index t = 0; t < T; t++) {
    for (Index k = 0; k < D; k++) x[t][k] = w.inputs[(t * B + b) * D + k];
    for (Index n = 0; n < U; n++) {
#define GATE(m)                                                                 \
  1 / (1 + exp(-dot(x[t], D, w.input_gate_kernel + m, 2 * U) - w.gate_bias[m] - \
               dot(h[t], U, w.state_gate_kernel + m, 2 * U)))
      r[t][n] = GATE(n);
      u[t][n] = GATE(U + n);
      s[t][n] = dot(h[t], U, w.state_kernel + n, U) + w.state_bias[n];
      c[t][n] = tanh(dot(x[t], D, w.input_kernel + n, U) + w.input_bias[n] + r[t][n] * s[t][n]);
      outputs[(t * B + b) * U + n] = h[t + 1][n] = (1 - u[t][n]) * c[t][n] + u[t][n] * h[t][n];
    }
  }
  for (Index t = T - 1; t >= 0; t--) {
    double *dx = d[0] + (t * B + b) * D;
    for (Index n = 0; n < U; n++) {
      double up = dh[t + 1][n] + d_outputs[(t * B + b) * U + n];
      double dc = up * (1 - u[t][n]) * (1 - c[t][n] * c[t][n]), ds = dc * r[t][n];
      double gates[] = {ds * s[t][n] * (1 - r[t][n]),
                        up * (h[t][n] - c[t][n]) * u[t][n] * (1 - u[t][n])};
      dh[t][n] += up * u[t][n];
      for (Index m = n, g = 0; g < 2; g++, m += U) {
        undot(gates[g], x[t], dx, D, w.input_gate_kernel + m, d[2] + m, 2 * U);
        undot(gates[g], h[t], dh[t], U, w.state_gate_kernel + m, d[3] + m, 2 * U);
        d[4][m] += gates[g];
      }
      undot(dc, x[t], dx, D, w.input_kernel + n, d[5] + n, U);
      undot(ds, h[t], dh[t], U, w.state_kernel + n, d[6] + n, U);
      d[7][n] += dc;
      d[8][n] += ds;
    }
  }
  memcpy(d[1] + b * U, dh[0], sizeof dh[0]);
}

static void require(bool holds, const char *what, int array, const Passes *passes, const Gru *gru) {
  if (holds) return;
  printf("%s: %s in array %d at steps %td, batch %td, depth %td, units %td\n", passes->name, what,
         array, gru->steps, gru->batch, gru->depth, gru->units);
  exit(1);
}

static bool is_close(const float *found, const double *expected, Index count) {
  double largest = 1;
  for (Index n = 0; n < count; n++) largest = fmax(largest, fabs(expected[n]));
  for (Index n = 0; n < count; n++) {
    if (!(fabs(found[n] - expected[n]) <= 1e-5 * largest)) return false;
  }
  return true;
}

static void check(Index T, Index B, Index D, Index U, bool ragged) {
  const Index sizes[] = {T * B * D, B * U, D * 2 * U, U * 2 * U, 2 * U,
                         D * U,     U * U, U,         U,         T * B * U};
  int32_t *lengths = malloc(B * sizeof *lengths);
  Arrays operands;
  double *expected[ARRAYS + 1];
  for (int n = 0; n <= ARRAYS; n++) expected[n] = calloc(sizes[n], sizeof(double));
  for (int n = 0; n < ARRAYS; n++) operands.at[n] = filled(sizes[n], n < 2 ? 1 : 3 / sqrt(D + U));
  float *d_outputs = filled(T * B * U, 1);
  Gru gru = {T, B, D, U, lengths, operands.named, NULL, NULL, 1};
  Index rows = 0;
  for (Index b = 0; b < B; b++) {
    rows += lengths[b] = ragged ? below(T + 1) : T;
    for (Index t = lengths[b]; t < T; t++) gru.operands.inputs[(t * B + b) * D] = NAN;
    reference(&gru, b, d_outputs, expected[ARRAYS], expected);
  }

  const Passes *passes;
  for (int rank = 0; (passes = available_passes(rank)); rank++) {
    float *found[2][ARRAYS + 1];
    for (int run = 0; run < 2; run++) {
      Arrays gradients;
      for (int n = 0; n <= ARRAYS; n++) found[run][n] = filled(sizes[n], NAN);
      memcpy(gradients.at, found[run], sizeof gradients);
      gru.outputs = found[run][ARRAYS];
      gru.records = filled(rows * RECORD_PARTS * U, NAN);
      gru.threads = run ? 2 + below(4) : 1;
      require(passes->forward(&gru) && passes->backward(&gru, d_outputs, &gradients.named),
              "no memory", 0, passes, &gru);
      free(gru.records);
    }
    gru.records = NULL;  // The second run's outputs are those of inference.
    memset(gru.outputs, 0xff, sizes[ARRAYS] * sizeof(float));
    require(passes->forward(&gru), "no memory", 0, passes, &gru);
    for (int n = 0; n <= ARRAYS; n++) {
      require(is_close(found[0][n], expected[n], sizes[n]), "a wrong value", n, passes, &gru);
      require(memcmp(found[0][n], found[1][n], sizes[n] * sizeof(float)) == 0,
              "other bits on more threads", n, passes, &gru);
      free(found[0][n]);
      free(found[1][n]);
    }
  }
  for (int n = 0; n <= ARRAYS; n++) free(expected[n]);
  for (int n = 0; n < ARRAYS; n++) free(operands.at[n]);
  free(d_outputs);
  free(lengths);
}

int main(int count, char **words) {
  bool brief = count > 1 && strcmp(words[1], "--brief") == 0;
  for (int n = 0; n < (brief ? 24 : 120); n++) {
    Index units = n % 4 ? 1 + below(140) : 16 * (1 + below(9));  // Whole vectors are not packed.
    check(below(8), below(16), 1 + below(70), units, n % 3);
  }
  check(150, 1, 5, 19, false);  // Several projections of the inputs.
  if (!brief) {
    check(70, 9, 301, 67, false);  // Several blocks, and sums over more rows than fit at once.
    check(5, 131, 997, 17, true);  // A step that fills a block.
    check(23, 7, 33, 131, true);
    check(3, 1, 7, 400, false);  // One row in many panels.
  }
  for (int rank = 0; available_passes(rank); rank++) printf("%s\n", available_passes(rank)->name);
}
