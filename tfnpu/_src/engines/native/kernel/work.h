// How a GRU's work is laid out in memory and shared among threads.
#pragma once

#include "gru.h"

static inline Index smaller(Index a, Index b) { return a < b ? a : b; }
static inline Index larger(Index a, Index b) { return a > b ? a : b; }
static inline Index parts(Index whole, Index part) { return (whole + part - 1) / part; }

// Rows of a matrix: all in turn, or those that `picks` lists.
typedef struct {
  float *at;
  Index stride;
  const Index *picks;
} Rows;

static inline float *row(Rows rows, Index n) {
  return rows.at + (rows.picks ? rows.picks[n] : n) * rows.stride;
}

static inline Rows from_column(Rows rows, Index column) {
  return (Rows){rows.at + column, rows.stride, rows.picks};
}

// A GRU has six products: the input's with three kernels, and then the state's with three.
enum { GATES = 3, PRODUCTS = 2 * GATES };

Rows kernel_of(const Operands *operands, Index units, Index product);

static inline Index depth_of(const Gru *gru, Index product) {
  return product < GATES ? gru->depth : gru->units;
}

// The rows that run, step after step and longest first. So padding costs nothing.
typedef struct {
  Index steps;    // The longest length.
  Index *starts;  // [steps + 1]: where each step begins in `places`, and in the records.
  Index *places;  // [sum of lengths]: step * batch + row.
  // Group g has the rows of rank g, g + groups and so on. Rows do not depend on each other, so a
  // thread takes one group through many steps without waiting.
  Index groups, group_size;
  Index *members;  // [groups, group_size]: the groups' rows.
  int threads;     // As many as are worth starting.
} Schedule;

// Memory that is all freed at once.
typedef struct {
  void *blocks[24];
  int count;
  bool failed;
} Arena;

// Aligned for any vector. Check `failed` before use.
void *allocate(Arena *arena, Index count, size_t size);
void release(Arena *arena);

// With a group for each thread, and `spare_groups` more. Check the arena's `failed` before use.
Schedule make_schedule(const Gru *gru, Index spare_groups, Arena *arena);

// How many of a group's rows run at `step`.
static inline Index running(const Schedule *schedule, Index group, Index step) {
  return parts(schedule->starts[step + 1] - schedule->starts[step] - group, schedule->groups);
}

// The states of a group's rows before `step`.
Rows old_states(const Gru *gru, const Schedule *schedule, Index group, Index step);

// Zeros one part in `shares` of the padding of `values`, [steps, batch, width].
void zero_padding(const Gru *gru, float *values, Index width, Index share, Index shares);
