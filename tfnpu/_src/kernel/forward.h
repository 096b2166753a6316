// The forward pass.
#pragma once

#include "product.h"

enum {
  // Inputs are projected for several steps at once, until there are this many rows to share a read
  // of the weights.
  PROJECTED_ROWS = 48,
  // Packed weights are read a little faster, but the copy and its fresh pages take time.
  ROWS_WORTH_PACKING = 2048,
};

typedef struct {
  const Gru *gru;
  Schedule schedule;
  Panels kernels[PRODUCTS];
  // Each group's room: `capacity` places and projected inputs, and a step's projected states.
  Index capacity;
  Index *places;
  float *from_inputs, *from_states;
} Forward;

// One row's step, from its products: `units` values for each of reset, update and candidate.
KERNEL void step_forward(const Gru *gru, const float *x, const float *h, const float *old_state,
                         float *new_state, float *record) {
  const Index units = gru->units;
  const Operands weights = gru->operands;
  for (Index n = 0; n < units; n += LANES) {
#define GET(values, part) load((values) + (part)*units + n, units - n)
#define PUT(values, part, vector) store((values) + (part)*units + n, units - n, vector)
    Vector reset = sigmoid(GET(x, RESET) + GET(h, RESET) + GET(weights.gate_bias, RESET));
    Vector update = sigmoid(GET(x, UPDATE) + GET(h, UPDATE) + GET(weights.gate_bias, UPDATE));
    Vector from_input = GET(x, CANDIDATE) + GET(weights.input_bias, 0);
    Vector from_state = GET(h, CANDIDATE) + GET(weights.state_bias, 0);
    Vector candidate = hyperbolic_tangent(from_input + reset * from_state);
    PUT(new_state, 0, (1 - update) * candidate + update * GET(old_state, 0));
    if (record) {
      PUT(record, RESET, reset);
      PUT(record, UPDATE, update);
      PUT(record, CANDIDATE, candidate);
      PUT(record, FROM_STATE, from_state);
    }
#undef GET
#undef PUT
  }
}

KERNEL void project(Rows results, Rows rows, Index count, const Panels kernels[GATES]) {
  for (Index gate = 0; gate < GATES; gate++) {
    multiply(from_column(results, gate * kernels->width), OVERWRITE, rows, 1, count, kernels[gate]);
  }
}

KERNEL void pack_for_forward(void *context, Index product) {
  const Forward *pass = context;
  pack(pass->kernels[product], kernel_of(&pass->gru->operands, pass->gru->units, product));
}

KERNEL void forward_group(void *context, Index group) {
  const Forward *pass = context;
  const Gru *gru = pass->gru;
  const Schedule *schedule = &pass->schedule;
  const Index width = GATES * gru->units;
  Index *places = pass->places + group * pass->capacity;
  Rows from_inputs = {pass->from_inputs + group * pass->capacity * width, width, NULL};
  Rows from_states = {pass->from_states + group * schedule->group_size * width, width, NULL};
  Rows outputs = {gru->outputs, gru->units, places};

  for (Index step = 0; step < schedule->steps;) {
    Index end = step, count = 0;
    for (; end < schedule->steps && count + running(schedule, group, end) <= pass->capacity;
         end++) {
      for (Index n = 0; n < running(schedule, group, end); n++) {
        places[count++] = schedule->places[schedule->starts[end] + n * schedule->groups + group];
      }
    }
    project(from_inputs, (Rows){gru->operands.inputs, gru->depth, places}, count, pass->kernels);

    for (Index done = 0; step < end; step++) {
      Rows states = old_states(gru, schedule, group, step);
      Index rows = running(schedule, group, step);
      project(from_states, states, rows, pass->kernels + GATES);
      for (Index n = 0; n < rows; n++, done++) {
        Index number = schedule->starts[step] + n * schedule->groups + group;
        float *record = gru->records ? gru->records + number * RECORD_PARTS * gru->units : NULL;
        step_forward(gru, row(from_inputs, done), row(from_states, n), row(states, n),
                     row(outputs, done), record);
      }
    }
  }
  zero_padding(gru, gru->outputs, gru->units, group, schedule->groups);
}

KERNEL bool forward(const Gru *gru) {
  Arena arena = {0};
  Forward pass = {.gru = gru, .schedule = make_schedule(gru, &arena)};
  const Index groups = pass.schedule.groups, width = GATES * gru->units;
  pass.capacity = larger(pass.schedule.group_size, PROJECTED_ROWS);
  pass.places = allocate(&arena, groups * pass.capacity, sizeof(Index));
  pass.from_inputs = allocate(&arena, groups * pass.capacity * width, sizeof(float));
  pass.from_states = allocate(&arena, groups * pass.schedule.group_size * width, sizeof(float));
  const bool packs = gru->units % LANES || gru->steps * gru->batch >= ROWS_WORTH_PACKING;
  for (Index product = 0; product < PRODUCTS; product++) {
    const Index depth = depth_of(gru, product);
    const Rows kernel = kernel_of(&gru->operands, gru->units, product);
    pass.kernels[product] =
        packs ? allocate_packed(&arena, depth, gru->units) : unpacked(kernel, depth, gru->units);
  }
  if (!arena.failed) {
    if (packs) run_jobs(threads_for(gru, PACKING_COST), PRODUCTS, pack_for_forward, &pass);
    run_jobs(groups, groups, forward_group, &pass);
  }
  release(&arena);
  return !arena.failed;
}
