// Takes one group of rows through a program, for a chunk of several steps.
#pragma once

#include "elementwise.h"
#include "product.h"
#include "schedule.h"

// The ways to find a row in a buffer.
typedef enum {
  IN_TILE = FOR_A_TILE,
  IN_STEP = FOR_A_STEP,
  IN_CHUNK = FOR_A_CHUNK,
  IN_BATCH,    // By step and row, as in an operand.
  IN_RECORDS,  // By step and rank.
  ORDER_COUNT
} Order;

// Where a buffer's values are.
typedef struct {
  float *at;     // NULL if each group has its own...
  Index offset;  // ...at this offset in its memory.
  Index stride;
  Order order;
  Panels matrix;
} Storage;

// What the groups of a run share.
typedef struct {
  const Run *run;
  Schedule schedule;
  Storage *storage;  // For each buffer.
  Index capacity;    // The most rows that a group has in a chunk.
  Index *counting;   // 0, 1, 2 and so on.
  Index group_floats;
  float *group_memory;
  Index *group_orders;
} Layout;

// A group's rows from `first_step` up to `end_step`.
typedef struct {
  const Layout *layout;
  Index group, first_step, end_step, count;
  float *memory;
  Index *in_batch, *in_records;
} Chunk;

// Some of a chunk's rows: where the first is in each order.
typedef struct {
  const Index *picks[ORDER_COUNT];
} Cursor;

INLINE Cursor cursor_at(const Chunk *chunk, Index in_chunk, Index in_step) {
  const Index *counting = chunk->layout->counting;
  return (Cursor){{counting, counting + in_step, counting + in_chunk, chunk->in_batch + in_chunk,
                   chunk->in_records + in_chunk}};
}

INLINE Rows rows_of(const Chunk *chunk, const Cursor *cursor, Columns columns) {
  const Storage *storage = &chunk->layout->storage[columns.buffer];
  float *at = storage->at ? storage->at : chunk->memory + storage->offset;
  return (Rows){at + columns.start, storage->stride, cursor->picks[storage->order]};
}

KERNEL Chunk make_chunk(const Layout *layout, Index group, Index first_step, Index end_step) {
  const Schedule *schedule = &layout->schedule;
  Index *orders = layout->group_orders + 2 * group * layout->capacity;
  Chunk chunk = {layout,     group,
                 first_step, end_step,
                 0,          layout->group_memory + group * layout->group_floats,
                 orders,     orders + layout->capacity};
  for (Index step = first_step; step < end_step; step++) {
    for (Index member = 0, rows = running(schedule, group, step); member < rows; member++) {
      const Index rank = rank_of(schedule, group, member);
      chunk.in_batch[chunk.count] = step * layout->run->call->batch + schedule->ranked[rank];
      chunk.in_records[chunk.count++] = schedule->starts[step] + rank;
    }
  }
  return chunk;
}

KERNEL void run_product(const Chunk *chunk, const Instruction *product, Index first, Index count) {
  const Cursor cursor = cursor_at(chunk, first, 0);
  const Rows addend =
      product->op == MATMUL_ADD ? rows_of(chunk, &cursor, product->arguments[2]) : (Rows){0};
  multiply(rows_of(chunk, &cursor, product->result), addend,
           rows_of(chunk, &cursor, product->arguments[0]), 1, count,
           chunk->layout->storage[product->arguments[1].buffer].matrix);
}

KERNEL void run_tiles(const Chunk *chunk, const Instruction *run, const Instruction *end,
                      Index first, Index count) {
  for (Index done = 0; done < count; done += run->tile_rows) {
    const Cursor cursor = cursor_at(chunk, first + done, done);
    TileRows tile;
    tile.count = smaller(run->tile_rows, count - done);
    for (const Instruction *instruction = run; instruction < end; instruction++) {
      tile.result = rows_of(chunk, &cursor, instruction->result);
      for (int n = 0; n < instruction->arity; n++) {
        tile.arguments[n] = rows_of(chunk, &cursor, instruction->arguments[n]);
      }
      run_along_rows(instruction, &tile);
    }
  }
}

// The instructions from `n` up to `end`, for `count` of the chunk's rows. Sums are left for later.
KERNEL void run_rows(const Chunk *chunk, Index n, Index end, Index first, Index count) {
  const Instruction *instructions = chunk->layout->run->program->instructions;
  for (; n < end && count; n = instructions[n].run_end) {
    const Instruction *instruction = &instructions[n];
    if (is_product(instruction->op)) {
      run_product(chunk, instruction, first, count);
    } else if (!is_sum(instruction->op)) {
      run_tiles(chunk, instruction, instructions + instruction->run_end, first, count);
    }
  }
}

KERNEL void run_loop(const Chunk *chunk, Index n, Index end) {
  const bool is_backward = chunk->layout->run->program->is_backward;
  for (Index steps = 0, done = 0; steps < chunk->end_step - chunk->first_step; steps++) {
    const Index step = is_backward ? chunk->end_step - 1 - steps : chunk->first_step + steps;
    const Index count = running(&chunk->layout->schedule, chunk->group, step);
    run_rows(chunk, n, end, is_backward ? chunk->count - done - count : done, count);
    done += count;
  }
}

KERNEL void run_chunk(const Chunk *chunk) {
  const Program *program = chunk->layout->run->program;
  for (Index stage = 0, end; stage < program->instruction_count; stage = end) {
    end = stage + 1;
    while (end < program->instruction_count && !is_stage(program->instructions[end].op)) end++;
    if (program->instructions[stage].op == LOOP_STAGE) {
      run_loop(chunk, stage + 1, end);
    } else {
      run_rows(chunk, stage + 1, end, 0, chunk->count);
    }
  }
}

// A group holds its rows' states in its own memory, from before the first step until the end.
KERNEL void move_states(const Layout *layout, Index group, bool into_group) {
  const Run *run = layout->run;
  const Schedule *schedule = &layout->schedule;
  for (Index n = 0; n < run->program->buffer_count; n++) {
    const Buffer *buffer = &run->program->buffers[n];
    if (buffer->kind != STATE) continue;
    const size_t bytes = buffer->width * sizeof(float);
    float *own = layout->group_memory + group * layout->group_floats + layout->storage[n].offset;
    const Index members = members_below(schedule, group, run->call->batch);
    for (Index member = 0; member < members; member++, own += layout->storage[n].stride) {
      const Index start = schedule->ranked[rank_of(schedule, group, member)] * buffer->width;
      if (!into_group) {
        memcpy(run->results[buffer->position].data + start, own, bytes);
      } else if (buffer->source >= 0) {
        memcpy(own, run->call->operands[buffer->source].data + start, bytes);
      } else {
        memset(own, 0, bytes);
      }
    }
  }
}
