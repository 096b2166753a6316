#include "schedule.h"

#include <stdlib.h>
#include <string.h>

// A thread takes about as long to start as a quarter of this many multiplications. The tests
// lower it, to reach small sizes with threads.
#ifndef PRODUCTS_PER_THREAD
#define PRODUCTS_PER_THREAD (8 << 20)
#endif

// Each group reads all weights at each step, which takes as long as computing a few rows.
enum { FEWEST_ROWS_IN_A_GROUP = 2, FEWEST_ROWS_IN_A_SPARE_GROUP = 12 };

typedef struct {
  Index length, row;
} Sequence;

static int longest_first(const void *first, const void *second) {
  const Sequence *a = first, *b = second;
  return a->length > b->length || (a->length == b->length && a->row < b->row) ? -1 : 1;
}

Schedule make_schedule(const Call *call, double work_per_row, Index spare_groups, Arena *arena) {
  Schedule schedule = {0};
  const Index batch = call->batch;
  Index total = 0;
  for (Index n = 0; n < batch; n++) {
    total += call->lengths[n];
    schedule.steps = larger(schedule.steps, call->lengths[n]);
  }
  const double worth = total * work_per_row / PRODUCTS_PER_THREAD;
  schedule.threads = larger(worth < call->threads ? (int)worth : call->threads, 1);
  Index groups = schedule.threads + spare_groups;
  if (schedule.threads == 1 || batch < groups * FEWEST_ROWS_IN_A_SPARE_GROUP) {
    groups = schedule.threads;
  }
  schedule.groups = smaller(groups, larger(batch / FEWEST_ROWS_IN_A_GROUP, 1));
  schedule.group_size = larger(parts(batch, schedule.groups), 1);
  // Neighbouring rows share cache lines, so they stay together unless that unbalances the groups.
  schedule.hand = total == schedule.steps * batch ? schedule.group_size : 1;

  schedule.starts = allocate(arena, schedule.steps + 1, sizeof(Index));
  schedule.ranked = allocate(arena, batch, sizeof(Index));
  Sequence *sequences = allocate(arena, batch, sizeof(Sequence));
  if (arena->error->kind != NO_ERROR) return schedule;
  for (Index n = 0; n < batch; n++) sequences[n] = (Sequence){call->lengths[n], n};
  qsort(sequences, batch, sizeof(Sequence), longest_first);
  for (Index rank = 0; rank < batch; rank++) schedule.ranked[rank] = sequences[rank].row;
  for (Index step = 0, rows = batch, start = 0; step <= schedule.steps; step++, start += rows) {
    schedule.starts[step] = start;
    while (rows && sequences[rows - 1].length <= step) rows--;
  }
  return schedule;
}

void zero_padding(const Call *call, float *values, Index width, Index share, Index shares) {
  for (Index n = share; n < call->batch; n += shares) {
    for (Index step = call->lengths[n]; step < call->steps; step++) {
      memset(values + (step * call->batch + n) * width, 0, width * sizeof(float));
    }
  }
}
