// Checks a call against its programs, makes room for the results, and runs it.
#include "kernel.h"

#include <inttypes.h>

// The shape of the operand that a buffer reads, or of the result that it is.
static Array shape_of(const Buffer *buffer, const Call *call) {
  const Index width = buffer->width, height = buffer->height;
  switch (buffer->kind) {
    case SEQUENCE:
    case OUTPUT: return (Array){NULL, 3, {call->steps, call->batch, width}};
    case STATE: return (Array){NULL, 2, {call->batch, width}};
    case TRANSPOSED_MATRIX: return (Array){NULL, 2, {width, height}};
    default: return height ? (Array){NULL, 2, {height, width}} : (Array){NULL, 1, {width}};
  }
}

static bool check_operands(const Program *program, const Call *call, Error *error) {
  for (Index n = 0; n < program->buffer_count; n++) {
    const Buffer *buffer = &program->buffers[n];
    const int source = buffer->source;
    if (buffer->kind < VECTOR || buffer->kind > STATE) continue;
    if (buffer->kind == STATE && source == -1) continue;
    if (source < 0 || source >= call->operand_count) {
      return refuse(error, "the program reads operand %d, but there are %td", source,
                    call->operand_count);
    }
    const Array *operand = &call->operands[source], wanted = shape_of(buffer, call);
    if (operand->rank != wanted.rank) {
      return refuse(error, "operand %d must have rank %d, but has %d", source, wanted.rank,
                    operand->rank);
    }
    for (int axis = 0; axis < wanted.rank; axis++) {
      if (operand->sizes[axis] != wanted.sizes[axis]) {
        return refuse(error, "axis %d of operand %d must have size %" PRId64 ", but has %" PRId64,
                      axis, source, wanted.sizes[axis], operand->sizes[axis]);
      }
    }
  }
  return true;
}

// Returns their sum.
static Index check_lengths(const Call *call, Error *error) {
  if (call->steps < 0) refuse(error, "steps must be from 0 up, but is %td", call->steps);
  Index total = 0;
  for (Index n = 0; n < call->batch && error->kind == NO_ERROR; n++) {
    const Index length = call->lengths[n];
    if (length < 0 || length > call->steps) {
      refuse(error, "lengths[%td] must be from 0 to %td, but is %td", n, call->steps, length);
    }
    total += length;
  }
  return total;
}

static bool read_for(const Call *call, bool backward, Program *program, Arena *arena) {
  if (!read_program(backward ? call->backward : call->forward, program, arena, arena->error)) {
    return false;
  }
  if (program->is_backward != backward) {
    return refuse(arena->error, "the program must be a %s one", backward ? "backward" : "forward");
  }
  return check_operands(program, call, arena->error);
}

static void make_room(Array *array, Error *error) {
  Index count = 1;
  for (int axis = 0; axis < array->rank; axis++) count = times(count, array->sizes[axis]);
  array->data = take_memory(count, sizeof(float), error);
}

static void give_back(Array *arrays, Index count) {
  for (Index n = 0; n < count; n++) {
    give_back_memory(arrays[n].data);
    arrays[n].data = NULL;
  }
}

static void run_program(const Program *program, const Call *call, Array *results, float *records,
                        const Interpreter *interpreter, Arena *arena) {
  for (Index n = 0; n < program->buffer_count; n++) {
    const Buffer *buffer = &program->buffers[n];
    if (buffer->kind == STATE || buffer->kind == OUTPUT || buffer->kind == SUM) {
      results[buffer->position] = shape_of(buffer, call);
      make_room(&results[buffer->position], arena->error);
    }
  }
  if (arena->error->kind == NO_ERROR)
    interpreter->run(&(Run){program, call, results, records}, arena);
}

static bool check_result_count(const Program *program, const Call *call, Error *error) {
  return program->result_count == call->result_count ||
         refuse(error, "the program has %td results, but the op has %td", program->result_count,
                call->result_count);
}

static void run_forward(Call *call, const Program *forward, Index rows,
                        const Interpreter *interpreter, Arena *arena) {
  if (!check_result_count(forward, call, arena->error)) return;
  call->records = (Array){NULL, 2, {call->keeps_records ? rows : 0, forward->record_width}};
  make_room(&call->records, arena->error);
  float *records = call->keeps_records ? call->records.data : NULL;
  run_program(forward, call, call->results, records, interpreter, arena);
  if (arena->error->kind != NO_ERROR) give_back(&call->records, 1);
}

static void run_backward(Call *call, const Program *forward, Index rows,
                         const Interpreter *interpreter, Arena *arena) {
  Program backward;
  if (!read_for(call, true, &backward, arena)) return;
  if (!check_result_count(&backward, call, arena->error)) return;
  const Array *given = &call->records;
  const Index width = forward->record_width;
  if (backward.record_width != width || given->rank != 2 ||
      (given->sizes[0] != 0 && (given->sizes[0] != rows || given->sizes[1] != width))) {
    refuse(arena->error, "the records must have %td rows or none, and %td columns in both programs",
           rows, width);
    return;
  }
  float *records = given->data;
  if (given->sizes[0] != rows) {
    records = allocate(arena, times(rows, width), sizeof(float));
    Array *unused = allocate(arena, forward->result_count, sizeof(Array));
    if (arena->error->kind != NO_ERROR) return;
    run_program(forward, call, unused, records, interpreter, arena);
    give_back(unused, forward->result_count);
  }
  run_program(&backward, call, call->results, records, interpreter, arena);
}

bool run_call(Call *call, const Interpreter *interpreter, Error *error) {
  for (Index n = 0; n < call->result_count; n++) call->results[n].data = NULL;
  Arena arena = {.error = error};
  Program forward;
  const Index rows = check_lengths(call, error);
  if (error->kind == NO_ERROR && read_for(call, false, &forward, &arena)) {
    (call->is_backward ? run_backward : run_forward)(call, &forward, rows, interpreter, &arena);
  }
  release(&arena);
  if (error->kind != NO_ERROR) give_back(call->results, call->result_count);
  return error->kind == NO_ERROR;
}
