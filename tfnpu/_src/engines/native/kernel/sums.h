// A backward program's sums, which are the weights' gradients.
//
// Each group copies its rows of the factors into panels that all groups share, in the order of the
// records. Then the products are shared out by their results. So no sum is split among threads, and
// its order is always the same.
#pragma once

#include "group.h"

enum {
  // One job's part of a sum. These columns of the right factor stay in the L2 cache.
  JOB_COLUMNS = 128,
  JOB_ROWS = 256,
};

typedef struct {
  Columns columns;
  Panels panels;
} Factor;

typedef struct {
  float *result;
  Index stride;
  const Factor *left, *right;  // With no left factor, it adds up the rows of the right one.
  Index first_row, first_column;
} SumJob;

typedef struct {
  Factor *factors;
  SumJob *jobs;
  Index factor_count, job_count;
} Sums;

// A gradient of the gates is a factor of several sums, and is copied once.
KERNEL const Factor *factor_for(Sums *sums, Columns columns, Index capacity, Arena *arena) {
  for (Index n = 0; n < sums->factor_count; n++) {
    if (!memcmp(&sums->factors[n].columns, &columns, sizeof columns)) return &sums->factors[n];
  }
  // An odd number of rows, so that one row's panels do not crowd into one set of the cache.
  sums->factors[sums->factor_count] =
      (Factor){columns, allocate_packed(arena, capacity | 1, columns.width)};
  return &sums->factors[sums->factor_count++];
}

KERNEL Sums plan_sums(const Run *run, Index capacity, Arena *arena) {
  const Program *program = run->program;
  Index most_jobs = 0;
  for (Index n = 0; n < program->buffer_count; n++) {
    const Buffer *sum = &program->buffers[n];
    if (sum->kind != SUM) continue;
    most_jobs += parts(larger(sum->height, 1), JOB_ROWS) * parts(sum->width, JOB_COLUMNS);
  }
  Sums sums = {.factors = allocate(arena, 2 * program->result_count, sizeof(Factor)),
               .jobs = allocate(arena, most_jobs, sizeof(SumJob))};
  for (Index n = 0; n < program->instruction_count && arena->error->kind == NO_ERROR; n++) {
    const Instruction *sum = &program->instructions[n];
    if (!is_sum(sum->op)) continue;
    const Buffer *buffer = &program->buffers[sum->result.buffer];
    const Factor *left =
        sum->op == PRODUCT_SUM ? factor_for(&sums, sum->arguments[0], capacity, arena) : NULL;
    const Factor *right = factor_for(&sums, sum->arguments[sum->arity - 1], capacity, arena);
    float *result = run->results[buffer->position].data;
    for (Index column = 0; column < buffer->width; column += JOB_COLUMNS) {
      for (Index first = 0; first < larger(buffer->height, 1); first += JOB_ROWS) {
        sums.jobs[sums.job_count++] = (SumJob){result, buffer->width, left, right, first, column};
      }
    }
  }
  return sums;
}

// `start` is the number, in the records, of the first row that the panels hold.
KERNEL void copy_factors(const Sums *sums, const Chunk *chunk, Index start) {
  const Cursor cursor = cursor_at(chunk, 0, 0);
  for (const Factor *factor = sums->factors; factor < sums->factors + sums->factor_count;
       factor++) {
    const Rows source = rows_of(chunk, &cursor, factor->columns);
    for (Index n = 0; n < chunk->count; n++) {
      pack_row(factor->panels, chunk->in_records[n] - start, row(source, n));
    }
  }
}

// Adds `count` rows of the factors to the job's part of the sum, or starts that part with them.
KERNEL void run_sum_job(const SumJob *job, Index count, bool starts) {
  Panels right = job->right->panels;
  right.at += job->first_column / PANEL * right.panel_stride;
  right.width = smaller(JOB_COLUMNS, right.width - job->first_column);
  right.depth = count;
  float one = 1;
  const Index height = job->left ? job->left->panels.width : 1;
  // A panel of the left factor holds the columns for that many rows of the sum.
  for (Index n = job->first_row; n < smaller(job->first_row + JOB_ROWS, height); n += PANEL) {
    const Rows result = {job->result + n * job->stride + job->first_column, job->stride, NULL};
    const Panels *left = job->left ? &job->left->panels : NULL;
    const Rows columns = {left ? left->at + n / PANEL * left->panel_stride : &one, 1, NULL};
    multiply(result, starts ? (Rows){0} : result, columns, left ? PANEL : 0,
             smaller(PANEL, height - n), right);
  }
}
