// A program, as the compiler writes it and as the kernel runs it. Start reading here.
//
// A program says what one step does to one row. It is a list of 32-bit words:
//
//   the format (1), whether it is a backward program, the number of buffers and of instructions
//   for each buffer:       kind, width, height, source
//   for each instruction:  op, then buffer, first column and width of the result and 3 arguments
//
// Each column of a buffer is written once in a step, before it is read. A backward program runs
// from each row's last step to its first, and only it has sums. Saved graphs hold these words, so
// the lists of kinds and ops may only grow at their ends.
#pragma once

#include "basics.h"

// The program's results are its buffers of the kinds STATE, OUTPUT and SUM, in their order.
typedef enum {
  SCRATCH,            // A value within a step.
  CONSTANT,           // One number, whose bits are in `source`.
  VECTOR,             // Operand `source`, [width], which all rows share.
  MATRIX,             // Operand `source`, [height, width].
  TRANSPOSED_MATRIX,  // Operand `source`, [width, height].
  SEQUENCE,           // Operand `source`, [steps, batch, width].
  STATE,              // Starts as operand `source`, [batch, width], or as zeros if that is -1.
  OUTPUT,             // [steps, batch, width], with zeros past a row's length.
  SUM,                // [height, width], or [width] if the height is 0.
  RECORD,             // What a forward program writes and its backward program reads.
  KIND_COUNT
} Kind;

// Each with its number of arguments. An argument of width 1 stands for the same in every column.
// A comparison gives 0 or 1, and a gradient takes the function's result and that one's gradient.
#define ELEMENTWISE_OPS(X)                                                                        \
  X(COPY, 1)                                                                                      \
  X(ADD, 2)                                                                                       \
  X(SUBTRACT, 2)                                                                                  \
  X(MULTIPLY, 2) X(DIVIDE, 2) X(MAXIMUM, 2) X(MINIMUM, 2) X(GREATER, 2) X(GREATER_EQUAL, 2)       \
      X(SELECT, 3) X(SIGMOID, 1) X(TANH, 1) X(RELU, 1) X(SIGMOID_GRADIENT, 2) X(TANH_GRADIENT, 2) \
          X(RELU_GRADIENT, 2) X(ABS, 1) X(SIGN, 1) X(SQRT, 1) X(RSQRT, 1) X(FLOOR, 1) X(EXP, 1)   \
              X(EXPM1, 1) X(LOG, 1) X(LOG1P, 1) X(SOFTPLUS, 1) X(ERF, 1) X(SIN, 1) X(COS, 1)

#define OP_NAME(name, arity) name,
typedef enum {
  BULK_STAGE,   // What follows runs over the rows of several steps at once.
  LOOP_STAGE,   // What follows runs step by step, and may use the states.
  MATMUL,       // Rows times a matrix.
  MATMUL_ADD,   // The same, added to a third argument.
  COLUMN_SUM,   // Adds all rows to a SUM.
  PRODUCT_SUM,  // Adds the first argument, transposed, times the second to a SUM.
  ROW_SUM,      // Adds up each row.
  ELEMENTWISE_OPS(OP_NAME) OP_COUNT
} Op;

enum { FORMAT = 1, HEADER_WORDS = 4, BUFFER_WORDS = 4, INSTRUCTION_WORDS = 13 };
enum { MOST_INSTRUCTIONS = 16384, MOST_WIDTH = 1 << 24, MOST_TILE_ROWS = 16 };

// How long a scratch value is needed, which decides how many rows of it have to be held.
typedef enum { FOR_A_TILE, FOR_A_STEP, FOR_A_CHUNK } Lifetime;

typedef struct {
  Kind kind;
  Index width, height;
  union {
    int32_t source;
    float number;
  };
  // The rest is worked out by `read_program`.
  Index position;  // A result's number, or a record's first column.
  Lifetime lifetime;
} Buffer;

typedef struct {
  Index buffer, start, width;
} Columns;

typedef struct {
  Op op;
  int arity;
  Columns result, arguments[3];
  // Instructions that work along a row run together, over a tile of rows that stays in the cache.
  // The first of them has the end of their run and the tile's rows.
  Index run_end, tile_rows;
} Instruction;

typedef struct {
  bool is_backward;
  Index buffer_count, instruction_count, result_count, record_width;
  Buffer *buffers;
  Instruction *instructions;
  double work;  // For one row, in multiplications.
} Program;

typedef struct {
  const int32_t *at;
  Index count;
} Words;

static inline bool is_stage(Op op) { return op == BULK_STAGE || op == LOOP_STAGE; }
static inline bool is_product(Op op) { return op == MATMUL || op == MATMUL_ADD; }
static inline bool is_sum(Op op) { return op == COLUMN_SUM || op == PRODUCT_SUM; }
static inline bool is_matrix(Kind kind) { return kind == MATRIX || kind == TRANSPOSED_MATRIX; }

// Checks all that the interpreter trusts about a program, whatever the words are.
bool read_program(Words words, Program *program, Arena *arena, Error *error);
