// The forward pass.
#pragma once

#include <stdatomic.h>

#include "product.h"
#include "team.h"

enum {
  // Inputs are projected for several steps at once, until there are this many rows to share a read
  // of the weights.
  PROJECTED_ROWS = 48,
  // Wide weights are read faster once packed, but the copy and its fresh pages take time.
  UNITS_WORTH_PACKING = 384,
  ROWS_WORTH_PACKING = 2048,
};

// The two gates' kernels lie side by side, and are read faster as one matrix.
enum { OF_GATES, OF_CANDIDATE, KINDS, MATRICES = 2 * KINDS };

KERNEL Index first_product(Index matrix) {
  return matrix / KINDS * GATES + (matrix % KINDS == OF_GATES ? RESET : CANDIDATE);
}

typedef struct {
  const Gru *gru;
  Schedule schedule;
  Panels kernels[MATRICES];  // The input's, and then the state's.
  // Each group's room: `capacity` places and projected inputs, and a step's projected states.
  Index capacity;
  Index *places;
  float *from_inputs, *from_states;
  _Atomic Index *next_steps;  // Each group's. While a thread has a group, it seems finished.
  int threads;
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

KERNEL void project(Rows results, Rows rows, Index count, const Panels kernels[KINDS]) {
  multiply(results, OVERWRITE, rows, 1, count, kernels[OF_GATES]);
  multiply(from_column(results, kernels[OF_GATES].width), OVERWRITE, rows, 1, count,
           kernels[OF_CANDIDATE]);
}

KERNEL void pack_for_forward(void *context, Index matrix) {
  const Forward *pass = context;
  pack(pass->kernels[matrix],
       kernel_of(&pass->gru->operands, pass->gru->units, first_product(matrix)));
}

// Takes a group from `step` through as many steps as its room holds. Returns the next step.
KERNEL Index advance(const Forward *pass, Index group, Index step) {
  const Gru *gru = pass->gru;
  const Schedule *schedule = &pass->schedule;
  const Index width = GATES * gru->units;
  Index *places = pass->places + group * pass->capacity;
  Rows from_inputs = {pass->from_inputs + group * pass->capacity * width, width, NULL};
  Rows from_states = {pass->from_states + group * schedule->group_size * width, width, NULL};
  Rows outputs = {gru->outputs, gru->units, places};

  Index end = step, count = 0;
  for (; end < schedule->steps && count + running(schedule, group, end) <= pass->capacity; end++) {
    for (Index n = 0; n < running(schedule, group, end); n++) {
      places[count++] = schedule->places[schedule->starts[end] + n * schedule->groups + group];
    }
  }
  project(from_inputs, (Rows){gru->operands.inputs, gru->depth, places}, count, pass->kernels);

  for (Index done = 0; step < end; step++) {
    Rows states = old_states(gru, schedule, group, step);
    Index rows = running(schedule, group, step);
    project(from_states, states, rows, pass->kernels + KINDS);
    for (Index n = 0; n < rows; n++, done++) {
      Index number = schedule->starts[step] + n * schedule->groups + group;
      float *record = gru->records ? gru->records + number * RECORD_PARTS * gru->units : NULL;
      step_forward(gru, row(from_inputs, done), row(from_states, n), row(states, n),
                   row(outputs, done), record);
    }
  }
  return end;
}

// One thread's work: always the free group that is furthest behind. With a spare group, a fast
// core thus does more than a slow one, and all end together.
KERNEL void advance_groups(void *context, Index share) {
  const Forward *pass = context;
  const Schedule *schedule = &pass->schedule;
  for (;;) {
    Index group = 0, step = schedule->steps;
    for (Index other = 0; other < schedule->groups; other++) {
      Index its_step = pass->next_steps[other];
      if (its_step < step) group = other, step = its_step;
    }
    if (step == schedule->steps) break;  // Any that are left have a thread.
    if (atomic_compare_exchange_weak(&pass->next_steps[group], &step, schedule->steps)) {
      pass->next_steps[group] = advance(pass, group, step);
    }
  }
  zero_padding(pass->gru, pass->gru->outputs, pass->gru->units, share, pass->threads);
}

KERNEL bool forward(const Gru *gru) {
  Arena arena = {0};
  Forward pass = {.gru = gru, .schedule = make_schedule(gru, 1, &arena)};
  const Index groups = pass.schedule.groups, width = GATES * gru->units;
  pass.threads = smaller(pass.schedule.threads, groups);
  pass.next_steps = allocate(&arena, groups, sizeof *pass.next_steps);
  pass.capacity = larger(pass.schedule.group_size, PROJECTED_ROWS);
  pass.places = allocate(&arena, groups * pass.capacity, sizeof(Index));
  pass.from_inputs = allocate(&arena, groups * pass.capacity * width, sizeof(float));
  pass.from_states = allocate(&arena, groups * pass.schedule.group_size * width, sizeof(float));
  const bool packs = gru->units % LANES || (gru->units >= UNITS_WORTH_PACKING &&
                                            gru->steps * gru->batch >= ROWS_WORTH_PACKING);
  for (Index matrix = 0; matrix < MATRICES; matrix++) {
    const Index depth = depth_of(gru, first_product(matrix));
    const Rows kernel = kernel_of(&gru->operands, gru->units, first_product(matrix));
    const Index columns = matrix % KINDS == OF_GATES ? 2 * gru->units : gru->units;
    pass.kernels[matrix] =
        packs ? allocate_packed(&arena, depth, columns) : unpacked(kernel, depth, columns);
  }
  if (!arena.failed) {
    for (Index group = 0; group < groups; group++) pass.next_steps[group] = 0;
    Team *team = start_team(pass.threads);
    if (packs) run_jobs(team, MATRICES, pack_for_forward, &pass);
    run_jobs(team, pass.threads, advance_groups, &pass);
    dismiss(team);
  }
  release(&arena);
  return !arena.failed;
}
