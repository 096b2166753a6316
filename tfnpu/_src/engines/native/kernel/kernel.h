// The kernel's interface. It knows nothing of TensorFlow, and checks all that it is given.
#pragma once

#include "program.h"

// Dense and row-major. Sizes past the third are left out, since no operand may have them.
typedef struct {
  float *data;
  int rank;
  int64_t sizes[3];
} Array;

// A forward call, or a backward call, which has both programs.
typedef struct {
  Words forward, backward;
  bool is_backward, keeps_records;
  Index steps, batch;
  const int32_t *lengths;  // [batch]
  const Array *operands;
  Index operand_count;
  // The call fills these. Their memory is from `take_memory`, for the caller to give back.
  Array *results;
  Index result_count;
  // [sum of lengths, width], or no rows. A forward call's last result, and a backward call's last
  // operand. With no rows there, the backward call computes them again.
  Array records;
  int threads;  // At most. The results do not depend on it.
} Call;

// One program's run, with arguments that have been checked.
typedef struct {
  const Program *program;
  const Call *call;
  const Array *results;
  float *records;  // NULL if a forward program is to keep none.
} Run;

// The interpreter as compiled for one instruction set.
typedef struct {
  const char *name;
  void (*run)(const Run *, Arena *);
} Interpreter;

// Those that this CPU can run, best first, and then NULL.
const Interpreter *available_interpreter(int rank);

// On an error, the call holds no memory.
bool run_call(Call *call, const Interpreter *interpreter, Error *error);
