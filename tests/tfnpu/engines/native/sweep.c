// Runs a GRU's programs on seeded odd sizes, with each interpreter, against the equations in double
// precision. Prints the interpreters' names.
#include "testing.h"

enum { OUTPUTS = GRU_OPERANDS, LAST_STATE, RESULTS };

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

// One row of the batch. `d` has the operands' gradients, the outputs and the last state.
static void reference(const Call *call, Index b, double **d) {
  const Array *in = call->operands;
  const Index T = call->lengths[b], B = call->batch, D = in[0].sizes[2], U = in[1].sizes[1];
  const struct {
    const float *inputs, *state, *input_gate_kernel, *state_gate_kernel, *gate_bias;
    const float *input_kernel, *state_kernel, *input_bias, *state_bias;
  } w = {in[0].data, in[1].data, in[2].data, in[3].data, in[4].data,
         in[5].data, in[6].data, in[7].data, in[8].data};
  const float *d_outputs = in[GRU_OPERANDS].data;
  double *outputs = d[OUTPUTS];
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
  memcpy(d[LAST_STATE] + b * U, h[T], sizeof h[T]);
}

static bool is_close(Array found, Array shape, const double *expected) {
  if (found.rank != shape.rank || memcmp(found.sizes, shape.sizes, sizeof shape.sizes))
    return false;
  const Index count = size_of(shape);
  double largest = 1;
  for (Index n = 0; n < count; n++) largest = fmax(largest, fabs(expected[n]));
  for (Index n = 0; n < count; n++) {
    if (!(fabs(found.data[n] - expected[n]) <= 1e-5 * largest)) return false;
  }
  return true;
}

static void run_both_ways(Call call, const Interpreter *interpreter, Array results[RESULTS]) {
  Error error = {0};
  call.results = results + OUTPUTS, call.result_count = 2;
  require(run_call(&call, interpreter, &error), error.message);
  call.is_backward = true;
  call.results = results, call.result_count = GRU_OPERANDS;
  require(run_call(&call, interpreter, &error), error.message);
  give_back_memory(call.records.data);
}

static void check(Index T, Index B, Index D, Index U, bool ragged) {
  const Array shapes[RESULTS] = {
      {NULL, 3, {T, B, D}}, {NULL, 2, {B, U}},    {NULL, 2, {D, 2 * U}}, {NULL, 2, {U, 2 * U}},
      {NULL, 1, {2 * U}},   {NULL, 2, {D, U}},    {NULL, 2, {U, U}},     {NULL, 1, {U}},
      {NULL, 1, {U}},       {NULL, 3, {T, B, U}}, {NULL, 2, {B, U}},
  };
  Array operands[GRU_OPERANDS + 1];
  for (int n = 0; n < COUNT(operands); n++) {
    operands[n] = filled(shapes[n], n < 2 || n == OUTPUTS ? 1 : 3 / sqrt(D + U));
  }
  double *expected[RESULTS];
  for (int n = 0; n < RESULTS; n++) expected[n] = calloc(size_of(shapes[n]), sizeof(double));
  int32_t *lengths = malloc(B * sizeof *lengths), forward[GRU_WORDS], backward[GRU_WORDS];
  Call call = {.forward = gru_program(false, D, U, forward),
               .backward = gru_program(true, D, U, backward),
               .steps = T,
               .batch = B,
               .lengths = lengths,
               .operands = operands,
               .operand_count = COUNT(operands)};
  for (Index b = 0; b < B; b++) {
    lengths[b] = ragged ? below(T + 1) : T;
    for (Index t = lengths[b]; t < T; t++) {  // Nothing may read the padding.
      operands[0].data[(t * B + b) * D] = operands[OUTPUTS].data[(t * B + b) * U] = NAN;
    }
    reference(&call, b, expected);
  }

  const Interpreter *interpreter;
  for (int rank = 0; (interpreter = tested_interpreter(rank)); rank++) {
    Array alone[RESULTS], shared[RESULTS];
    const int threads = 2 + below(4);
    snprintf(subject, sizeof subject, "%s, steps %td, batch %td, depth %td, units %td, threads %d",
             interpreter->name, T, B, D, U, threads);
    // One of the two runs keeps no records, so its backward call computes them again.
    call.threads = 1, call.keeps_records = below(2);
    run_both_ways(call, interpreter, alone);
    call.threads = threads, call.keeps_records = !call.keeps_records;
    run_both_ways(call, interpreter, shared);
    for (int n = 0; n < RESULTS; n++) {
      require(is_close(alone[n], shapes[n], expected[n]), "a wrong value");
      require(have_same_bits(alone[n], shared[n]), "other bits on more threads");
    }
    give_back_all(alone, RESULTS);
    give_back_all(shared, RESULTS);
  }
  for (int n = 0; n < RESULTS; n++) free(expected[n]);
  for (int n = 0; n < COUNT(operands); n++) free(operands[n].data);
  free(lengths);
}

int main(int count, char **words) {
  const bool brief = count > 1 && strcmp(words[1], "--brief") == 0;
  for (int n = 0; n < (brief ? 16 : 80); n++) {
    // A matrix of whole vectors is not packed for a few rows, and narrow rows share a vector.
    const Index units[] = {16 * (1 + below(6)), 1 + below(17), 1 + below(70), 1 + below(140)};
    const Index steps = below(8), batch = below(16);
    check(steps, batch, 1 + below(70), units[n % 4], n % 3);
  }
  check(0, 3, 2, 5, false);
  check(3, 0, 2, 5, false);
  check(2, 2, 1, 1, false);     // A width of 1 could be taken for one that is spread.
  check(300, 1, 5, 19, false);  // Several chunks, and several rounds of the sums.
  check(2, 3, 401, 9, true);    // A product in two blocks.
  if (!brief) {
    check(70, 9, 31, 67, false);
    check(9, 75, 5, 9, true);     // A spare group.
    check(3, 301, 7, 5, true);    // A step that has more rows than a round of the sums.
    check(5, 31, 997, 17, true);  // Several blocks, and a sum whose rows are shared out.
    check(3, 1, 7, 400, false);   // One row in many panels, where they lie.
    check(17, 1, 7, 203, false);  // The same, packed.
  }
  for (int rank = 0; tested_interpreter(rank); rank++) puts(tested_interpreter(rank)->name);
}
