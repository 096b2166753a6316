// Runs a program: lays out its buffers, and shares the groups of rows among threads.
#pragma once

#include <stdatomic.h>

#include "sums.h"
#include "team.h"

enum {
  // A group runs several steps as one chunk, until this many rows share a read of the weights.
  CHUNK_ROWS = 48,
  // The same for the rows of all groups in a backward program, which share a pass over each sum.
  SUMMED_ROWS = 256,
  // With fewer rows in all, copying a matrix takes longer than it saves.
  ROWS_WORTH_PACKING = 16,
};

typedef struct {
  Layout layout;
  Index *to_pack, pack_count;  // The buffers of the matrices that are copied.
  int threads;
  _Atomic Index *next_steps;  // Each group's. While a thread has a group, it seems finished.
  // For a backward program: its sums, and the steps that are running now.
  Sums sums;
  Index first_step, end_step;
} Pass;

KERNEL void place_matrix(Pass *pass, Index n, Arena *arena) {
  const Layout *layout = &pass->layout;
  const Buffer *buffer = &layout->run->program->buffers[n];
  const Index rows = layout->schedule.starts[layout->schedule.steps];
  if (buffer->kind == MATRIX && buffer->width % LANES == 0 && rows < ROWS_WORTH_PACKING) {
    float *at = layout->run->call->operands[buffer->source].data;
    layout->storage[n].matrix = unpacked(at, buffer->height, buffer->width);
  } else {
    layout->storage[n].matrix = allocate_packed(arena, buffer->height, buffer->width);
    pass->to_pack[pass->pack_count++] = n;
  }
}

KERNEL Storage place_in_groups(Layout *layout, Index width, Lifetime lifetime) {
  const Index rows[] = {MOST_TILE_ROWS, layout->schedule.group_size, layout->capacity};
  // An odd number of cache lines apart, so that a column does not crowd into one set of the cache.
  const Storage storage = {.offset = layout->group_floats,
                           .stride = (parts(width, 16) | 1) * 16,
                           .order = (Order)lifetime};
  const Index floats = times(rows[lifetime], storage.stride);
  layout->group_floats += smaller(floats, PTRDIFF_MAX - layout->group_floats);
  return storage;
}

KERNEL void place_buffer(Pass *pass, Index n, Arena *arena) {
  Layout *layout = &pass->layout;
  const Run *run = layout->run;
  Buffer *buffer = &run->program->buffers[n];
  Storage *storage = &layout->storage[n];
  const Kind kind = buffer->kind;
  if (is_matrix(kind)) {
    place_matrix(pass, n, arena);
  } else if (kind == CONSTANT) {
    *storage = (Storage){.at = &buffer->number};
  } else if (kind == VECTOR) {
    *storage = (Storage){.at = run->call->operands[buffer->source].data};
  } else if (kind == SEQUENCE || kind == OUTPUT) {
    const Array *array =
        kind == OUTPUT ? &run->results[buffer->position] : &run->call->operands[buffer->source];
    *storage = (Storage){.at = array->data, .stride = buffer->width, .order = IN_BATCH};
  } else if (kind == RECORD && run->records) {
    *storage = (Storage){.at = run->records + buffer->position,
                         .stride = run->program->record_width,
                         .order = IN_RECORDS};
  } else if (kind != SUM) {
    *storage =
        place_in_groups(layout, buffer->width, kind == STATE ? FOR_A_STEP : buffer->lifetime);
  }
}

KERNEL bool plan(Pass *pass, const Run *run, Arena *arena) {
  const Program *program = run->program;
  Layout *layout = &pass->layout;
  layout->run = run;
  layout->schedule = make_schedule(run->call, program->work, !program->is_backward, arena);
  layout->storage = allocate(arena, program->buffer_count, sizeof(Storage));
  pass->to_pack = allocate(arena, program->buffer_count, sizeof(Index));
  if (arena->error->kind != NO_ERROR) return false;

  const Schedule *schedule = &layout->schedule;
  const Index groups = schedule->groups, rows = schedule->starts[schedule->steps];
  layout->capacity = smaller(rows, program->is_backward ? larger(run->call->batch, SUMMED_ROWS)
                                                        : larger(schedule->group_size, CHUNK_ROWS));
  for (Index n = 0; n < program->buffer_count; n++) place_buffer(pass, n, arena);
  layout->group_memory = allocate(arena, times(groups, layout->group_floats), sizeof(float));
  layout->group_orders = allocate(arena, times(groups, layout->capacity), 2 * sizeof(Index));
  layout->counting = allocate(arena, layout->capacity + 1, sizeof(Index));
  pass->next_steps = allocate(arena, groups, sizeof *pass->next_steps);
  pass->sums = plan_sums(run, layout->capacity, arena);
  if (arena->error->kind != NO_ERROR) return false;

  for (Index n = 0; n <= layout->capacity; n++) layout->counting[n] = n;
  for (Index group = 0; group < groups; group++) pass->next_steps[group] = 0;
  pass->threads = program->is_backward ? schedule->threads : smaller(schedule->threads, groups);
  return true;
}

// The first jobs copy one matrix each. The others set up one group each.
KERNEL void prepare(void *context, Index job) {
  const Pass *pass = context;
  const Layout *layout = &pass->layout;
  const Run *run = layout->run;
  if (job < pass->pack_count) {
    const Buffer *buffer = &run->program->buffers[pass->to_pack[job]];
    (buffer->kind == MATRIX ? pack : pack_transposed)(layout->storage[pass->to_pack[job]].matrix,
                                                      run->call->operands[buffer->source].data);
    return;
  }
  const Index group = job - pass->pack_count;
  move_states(layout, group, true);
  for (Index n = 0; n < run->program->buffer_count; n++) {
    const Buffer *buffer = &run->program->buffers[n];
    if (buffer->kind != OUTPUT) continue;
    zero_padding(run->call, layout->storage[n].at, buffer->width, group, layout->schedule.groups);
  }
}

// Takes a group from `step` through as many steps as a chunk holds. Returns the next step.
KERNEL Index advance(const Layout *layout, Index group, Index step) {
  const Schedule *schedule = &layout->schedule;
  Index end = step;
  for (Index count = 0; end < schedule->steps; end++) {
    count += running(schedule, group, end);
    if (count > layout->capacity) break;
  }
  const Chunk chunk = make_chunk(layout, group, step, end);
  run_chunk(&chunk);
  return end;
}

// One thread's part of a forward program: always the free group that is furthest behind. With a
// spare group, a fast core thus does more than a slow one, and all end together.
KERNEL void advance_groups(void *context, Index thread) {
  const Pass *pass = context;
  const Schedule *schedule = &pass->layout.schedule;
  for (;;) {
    Index group = 0, step = schedule->steps;
    for (Index n = 0; n < schedule->groups; n++) {
      const Index other = (thread + n) % schedule->groups, its_step = pass->next_steps[other];
      if (its_step < step) group = other, step = its_step;
    }
    if (step == schedule->steps) break;  // Any that are left have a thread.
    if (atomic_compare_exchange_weak(&pass->next_steps[group], &step, schedule->steps)) {
      pass->next_steps[group] = advance(&pass->layout, group, step);
    }
  }
}

KERNEL void take_group_back(void *context, Index group) {
  const Pass *pass = context;
  const Chunk chunk = make_chunk(&pass->layout, group, pass->first_step, pass->end_step);
  run_chunk(&chunk);
  copy_factors(&pass->sums, &chunk, pass->layout.schedule.starts[pass->first_step]);
}

KERNEL void add_to_sum(void *context, Index job) {
  const Pass *pass = context;
  const Schedule *schedule = &pass->layout.schedule;
  const Index count = schedule->starts[pass->end_step] - schedule->starts[pass->first_step];
  run_sum_job(&pass->sums.jobs[job], count, pass->end_step == schedule->steps);
}

// With no steps at all, one round of no rows still sets the sums to zero.
KERNEL void go_back(Pass *pass, Team *team) {
  const Schedule *schedule = &pass->layout.schedule;
  pass->first_step = schedule->steps;
  do {
    pass->end_step = pass->first_step;
    while (pass->first_step > 0 &&
           schedule->starts[pass->end_step] - schedule->starts[pass->first_step - 1] <=
               pass->layout.capacity) {
      pass->first_step--;
    }
    run_jobs(team, schedule->groups, take_group_back, pass);
    run_jobs(team, pass->sums.job_count, add_to_sum, pass);
  } while (pass->first_step > 0);
}

KERNEL void interpret(const Run *run, Arena *arena) {
  Pass pass = {0};
  if (!plan(&pass, run, arena)) return;
  const Index groups = pass.layout.schedule.groups;
  Team *team = start_team(pass.threads);
  run_jobs(team, pass.pack_count + groups, prepare, &pass);
  if (run->program->is_backward) {
    go_back(&pass, team);
  } else {
    run_jobs(team, pass.threads, advance_groups, &pass);
  }
  dismiss(team);
  for (Index group = 0; group < groups; group++) move_states(&pass.layout, group, false);
}
