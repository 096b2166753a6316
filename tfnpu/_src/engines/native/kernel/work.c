#include "work.h"

#include <stdlib.h>
#include <string.h>

// A thread takes about as long to start as a quarter of this many multiplications. The tests
// lower it, to reach small sizes with threads.
#ifndef PRODUCTS_PER_THREAD
#define PRODUCTS_PER_THREAD (8 << 20)
#endif

enum {
  ALIGNMENT = 64,
  // Each group reads all weights at each step, which takes as long as computing a few rows.
  FEWEST_ROWS_IN_A_GROUP = 2,
};

Rows kernel_of(const Operands *operands, Index units, Index product) {
  bool of_inputs = product < GATES;
  if (product % GATES == CANDIDATE) {
    return (Rows){of_inputs ? operands->input_kernel : operands->state_kernel, units, NULL};
  }
  float *gates = of_inputs ? operands->input_gate_kernel : operands->state_gate_kernel;
  return (Rows){gates + product % GATES * units, 2 * units, NULL};
}

void *allocate(Arena *arena, Index count, size_t size) {
  void *block = NULL;
  bool has_room = arena->count < (int)(sizeof arena->blocks / sizeof *arena->blocks);
  if (has_room && posix_memalign(&block, ALIGNMENT, larger(count, 1) * size) == 0) {
    return arena->blocks[arena->count++] = block;
  }
  arena->failed = true;
  return NULL;
}

void release(Arena *arena) {
  while (arena->count) free(arena->blocks[--arena->count]);
}

typedef struct {
  Index length, row;
} Sequence;

static int longest_first(const void *first, const void *second) {
  const Sequence *a = first, *b = second;
  return a->length > b->length || (a->length == b->length && a->row < b->row) ? -1 : 1;
}

static int threads_for(const Gru *gru, Index rows) {
  double products = (double)rows * GATES * gru->units * (gru->depth + gru->units);
  double worth = products / PRODUCTS_PER_THREAD;
  return larger(worth < gru->threads ? (int)worth : gru->threads, 1);
}

Schedule make_schedule(const Gru *gru, Index spare_groups, Arena *arena) {
  Schedule schedule = {0};
  Index total = 0;
  for (Index n = 0; n < gru->batch; n++) {
    total += gru->lengths[n];
    schedule.steps = larger(schedule.steps, gru->lengths[n]);
  }
  Index most_groups = larger(gru->batch / FEWEST_ROWS_IN_A_GROUP, 1);
  schedule.threads = threads_for(gru, total);
  schedule.groups =
      smaller(schedule.threads > 1 ? schedule.threads + spare_groups : 1, most_groups);
  schedule.group_size = parts(gru->batch, schedule.groups);
  schedule.starts = allocate(arena, schedule.steps + 1, sizeof(Index));
  schedule.places = allocate(arena, total, sizeof(Index));
  schedule.members = allocate(arena, schedule.groups * schedule.group_size, sizeof(Index));
  Sequence *ranked = allocate(arena, gru->batch, sizeof(Sequence));
  if (arena->failed) return schedule;

  for (Index n = 0; n < gru->batch; n++) ranked[n] = (Sequence){gru->lengths[n], n};
  qsort(ranked, gru->batch, sizeof(Sequence), longest_first);
  for (Index rank = 0; rank < gru->batch; rank++) {
    Index group = rank % schedule.groups;
    schedule.members[group * schedule.group_size + rank / schedule.groups] = ranked[rank].row;
  }
  for (Index step = 0, place = 0; step <= schedule.steps; step++) {
    schedule.starts[step] = place;
    for (Index rank = 0; rank < gru->batch && ranked[rank].length > step; rank++) {
      schedule.places[place++] = step * gru->batch + ranked[rank].row;
    }
  }
  return schedule;
}

Rows old_states(const Gru *gru, const Schedule *schedule, Index group, Index step) {
  float *at = step ? gru->outputs + (step - 1) * gru->batch * gru->units : gru->operands.state;
  return (Rows){at, gru->units, schedule->members + group * schedule->group_size};
}

void zero_padding(const Gru *gru, float *values, Index width, Index share, Index shares) {
  for (Index n = share; n < gru->batch; n += shares) {
    for (Index step = gru->lengths[n]; step < gru->steps; step++) {
      memset(values + (step * gru->batch + n) * width, 0, width * sizeof(float));
    }
  }
}
