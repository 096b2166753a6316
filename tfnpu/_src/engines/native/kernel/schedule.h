// The order in which rows run, and how they are shared among threads.
#pragma once

#include "kernel.h"

// Rows are ranked by length, longest first, so those that run at a step are the first ranks, and
// padding costs nothing. They do not depend on each other, so a thread takes one group of them
// through many steps without waiting.
typedef struct {
  Index steps;    // The longest length.
  Index *starts;  // [steps + 1]: how many rows all earlier steps have. Records are in this order.
  Index *ranked;  // [batch]: the row of each rank.
  // The ranks are dealt to the groups in turn, `hand` at a time.
  Index groups, group_size, hand;
  int threads;  // As many as are worth starting.
} Schedule;

// With a group for each thread, and `spare_groups` more. Check the arena's error before use.
Schedule make_schedule(const Call *call, double work_per_row, Index spare_groups, Arena *arena);

// How many of a group's ranks are below `ranks`.
static inline Index members_below(const Schedule *schedule, Index group, Index ranks) {
  const Index hand = schedule->hand, round = hand * schedule->groups;
  return ranks / round * hand + larger(smaller(ranks % round - group * hand, hand), 0);
}

static inline Index running(const Schedule *schedule, Index group, Index step) {
  return members_below(schedule, group, schedule->starts[step + 1] - schedule->starts[step]);
}

static inline Index rank_of(const Schedule *schedule, Index group, Index member) {
  const Index hand = schedule->hand;
  return (member / hand * schedule->groups + group) * hand + member % hand;
}

// Zeros one part in `shares` of the padding of `values`, [steps, batch, width].
void zero_padding(const Call *call, float *values, Index width, Index share, Index shares);
