// The backward pass. It goes through the steps in blocks whose gradients stay in the cache. In
// each, the groups first carry the state's gradient back; then the other products are shared out
// by their results. So no sum is split among threads, and its order is always the same.
#pragma once

#include "product.h"
#include "team.h"

enum {
  BLOCK_VALUES = 1 << 17,  // Of inputs or of states, which each weight's gradient reads anew.
  SUMMED_ROWS = 256,       // What a weight's gradient takes at a time.
  INPUT_ROWS = 48,         // What one job for the inputs' gradient takes.
};

typedef struct {
  const Gru *gru;
  const float *d_outputs;
  const Operands *gradients;
  Schedule schedule;
  Panels kernels[PRODUCTS];                  // Transposed.
  Index first_step, end_step, start, count;  // The block, in steps and in the schedule's rows.
  Rows inputs, states;                       // The block's, side by side with...
  Rows deltas;  // ...the gradients of its products, in the order of a record.
} Backward;

// Where a row of `deltas` has the gradient of a product. Those of a gate's two products are equal.
KERNEL Index delta_column(const Gru *gru, Index product) {
  return (product == GATES + CANDIDATE ? FROM_STATE : product % GATES) * gru->units;
}

// One row's step. `d_state` comes as the new state's gradient, and leaves as the old one's but for
// what flows through the products.
KERNEL void step_backward(Index units, const float *record, const float *old_state,
                          const float *d_output, float *d_state, float *delta) {
  for (Index n = 0; n < units; n += LANES) {
#define GET(values, part) load((values) + (part)*units + n, units - n)
#define PUT(values, part, vector) store((values) + (part)*units + n, units - n, vector)
    Vector reset = GET(record, RESET), update = GET(record, UPDATE);
    Vector candidate = GET(record, CANDIDATE), upstream = GET(d_state, 0) + GET(d_output, 0);
    Vector d_from_input = upstream * (1 - update) * (1 - candidate * candidate);
    PUT(delta, RESET, d_from_input * GET(record, FROM_STATE) * reset * (1 - reset));
    PUT(delta, UPDATE, upstream * (GET(old_state, 0) - candidate) * update * (1 - update));
    PUT(delta, CANDIDATE, d_from_input);
    PUT(delta, FROM_STATE, d_from_input * reset);
    PUT(d_state, 0, upstream * update);
#undef GET
#undef PUT
  }
}

KERNEL void backward_group(void *context, Index group) {
  const Backward *pass = context;
  const Gru *gru = pass->gru;
  const Schedule *schedule = &pass->schedule;
  const Index units = gru->units, depth = gru->depth;
  for (Index step = pass->end_step - 1; step >= pass->first_step; step--) {
    Rows states = old_states(gru, schedule, group, step);
    Rows d_states = {pass->gradients->state, units, states.picks};
    Index first = schedule->starts[step] + group, rows = running(schedule, group, step);
    if (rows == 0) continue;
    Rows deltas = {row(pass->deltas, first - pass->start), schedule->groups * pass->deltas.stride,
                   NULL};
    for (Index n = 0; n < rows; n++) {
      Index number = first + n * schedule->groups, place = schedule->places[number];
      step_backward(units, gru->records + number * RECORD_PARTS * units, row(states, n),
                    pass->d_outputs + place * units, row(d_states, n), row(deltas, n));
      memcpy(row(pass->states, number - pass->start), row(states, n), units * sizeof(float));
      memcpy(row(pass->inputs, number - pass->start), gru->operands.inputs + place * depth,
             depth * sizeof(float));
    }
    for (Index product = GATES; product < PRODUCTS; product++) {
      Rows delta = from_column(deltas, delta_column(gru, product));
      multiply(d_states, ADD, delta, 1, rows, pass->kernels[product]);
    }
  }
}

KERNEL void input_gradient(const Backward *pass, Index first) {
  const Gru *gru = pass->gru;
  Rows d_inputs = {pass->gradients->inputs, gru->depth,
                   pass->schedule.places + pass->start + first};
  for (Index product = 0; product < GATES; product++) {
    Rows delta = {row(pass->deltas, first) + delta_column(gru, product), pass->deltas.stride, NULL};
    multiply(d_inputs, product ? ADD : OVERWRITE, delta, 1,
             smaller(INPUT_ROWS, pass->count - first), pass->kernels[product]);
  }
}

// NULL for the state's products with the gates, whose biases count with the input's.
KERNEL float *bias_gradient(const Backward *pass, Index product) {
  if (product == CANDIDATE) return pass->gradients->input_bias;
  if (product == GATES + CANDIDATE) return pass->gradients->state_bias;
  return product < GATES ? pass->gradients->gate_bias + product * pass->gru->units : NULL;
}

// One panel's columns of a kernel's gradient and its bias's.
KERNEL void weight_gradient(const Backward *pass, Index product, Index column) {
  const Gru *gru = pass->gru;
  Rows d_kernel = from_column(kernel_of(pass->gradients, gru->units, product), column);
  Rows sources = product < GATES ? pass->inputs : pass->states;
  float *d_bias = bias_gradient(pass, product);
  _Alignas(Vector) float panel[SUMMED_ROWS * PANEL];
  for (Index first = 0; first < pass->count; first += SUMMED_ROWS) {
    Index rows = smaller(SUMMED_ROWS, pass->count - first);
    Panels deltas = packed(panel, rows, smaller(PANEL, gru->units - column));
    float *corner = row(pass->deltas, first) + delta_column(gru, product) + column;
    pack(deltas, (Rows){corner, pass->deltas.stride, NULL});
    Rows transposed = {row(sources, first), 1, NULL};
    multiply(d_kernel, ADD, transposed, sources.stride, depth_of(gru, product), deltas);
    if (d_bias) {
      float one = 1;
      multiply((Rows){d_bias + column, 0, NULL}, ADD, (Rows){&one, 0, NULL}, 0, 1, deltas);
    }
  }
}

KERNEL void other_gradients(void *context, Index job) {
  const Backward *pass = context;
  Index input_jobs = parts(pass->count, INPUT_ROWS), panels = parts(pass->gru->units, PANEL);
  if (job < input_jobs) {
    input_gradient(pass, job * INPUT_ROWS);
  } else {
    weight_gradient(pass, (job - input_jobs) / panels, (job - input_jobs) % panels * PANEL);
  }
}

KERNEL void prepare_backward(void *context, Index product) {
  const Backward *pass = context;
  const Gru *gru = pass->gru;
  pack_transposed(pass->kernels[product], kernel_of(&gru->operands, gru->units, product));
  Rows d_kernel = kernel_of(pass->gradients, gru->units, product);
  const size_t row_bytes = gru->units * sizeof(float);
  for (Index n = 0; n < depth_of(gru, product); n++) memset(row(d_kernel, n), 0, row_bytes);
  if (bias_gradient(pass, product)) memset(bias_gradient(pass, product), 0, row_bytes);
  zero_padding(gru, pass->gradients->inputs, gru->depth, product, PRODUCTS);
  for (Index n = product; n < gru->batch; n += PRODUCTS) {
    memset(pass->gradients->state + n * gru->units, 0, row_bytes);
  }
}

// An odd number of cache lines apart, so that a column does not crowd into one set of the cache.
KERNEL Rows allocate_rows(Arena *arena, Index count, Index width) {
  Index stride = (parts(width, 16) | 1) * 16;
  return (Rows){allocate(arena, count * stride, sizeof(float)), stride, NULL};
}

KERNEL bool backward(const Gru *gru, const float *d_outputs, const Operands *gradients) {
  Arena arena = {0};
  Backward pass = {.gru = gru, .d_outputs = d_outputs, .gradients = gradients};
  pass.schedule = make_schedule(gru, 0, &arena);
  Index capacity = larger(gru->batch, BLOCK_VALUES / larger(gru->depth, gru->units));
  capacity = smaller(capacity, gru->steps * gru->batch);
  pass.inputs = allocate_rows(&arena, capacity, gru->depth);
  pass.states = allocate_rows(&arena, capacity, gru->units);
  pass.deltas = allocate_rows(&arena, capacity, RECORD_PARTS * gru->units);
  for (Index product = 0; product < PRODUCTS; product++) {
    pass.kernels[product] = allocate_packed(&arena, gru->units, depth_of(gru, product));
  }
  if (!arena.failed) {
    Team *team = start_team(pass.schedule.threads);
    run_jobs(team, PRODUCTS, prepare_backward, &pass);
    const Index *starts = pass.schedule.starts;
    for (pass.first_step = pass.schedule.steps; pass.first_step > 0;) {
      pass.end_step = pass.first_step;
      while (pass.first_step > 0 &&
             starts[pass.end_step] - starts[pass.first_step - 1] <= capacity) {
        pass.first_step--;
      }
      pass.start = starts[pass.first_step];
      pass.count = starts[pass.end_step] - pass.start;
      run_jobs(team, pass.schedule.groups, backward_group, &pass);
      Index jobs = parts(pass.count, INPUT_ROWS) + PRODUCTS * parts(gru->units, PANEL);
      run_jobs(team, jobs, other_gradients, &pass);
    }
    dismiss(team);
  }
  release(&arena);
  return !arena.failed;
}
