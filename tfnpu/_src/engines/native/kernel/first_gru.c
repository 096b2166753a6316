#include "first_gru.h"

#include <string.h>

enum { MOST_BUFFERS = 40, MOST_STEPS = 26 };
_Static_assert(HEADER_WORDS + MOST_BUFFERS * BUFFER_WORDS + MOST_STEPS * INSTRUCTION_WORDS <=
                   GRU_WORDS,
               "the words must have room for the longer program");

// The operands.
enum {
  X,
  H,
  INPUT_GATE_KERNEL,
  STATE_GATE_KERNEL,
  GATE_BIAS,
  INPUT_KERNEL,
  STATE_KERNEL,
  INPUT_BIAS,
  STATE_BIAS,
  D_OUTPUTS
};

typedef struct {
  int32_t buffer, start, width;
} Value;

typedef struct {
  int32_t buffers[MOST_BUFFERS][BUFFER_WORDS], instructions[MOST_STEPS][INSTRUCTION_WORDS];
  int32_t buffer_count, instruction_count;
} Writer;

typedef struct {
  Value old, gates, reset, update, from_state, candidate;
} Records;

static const Value none = {0};

static Value buffer(Writer *w, Kind kind, int32_t width, int32_t height, int32_t source) {
  memcpy(w->buffers[w->buffer_count], (int32_t[]){kind, width, height, source}, sizeof *w->buffers);
  return (Value){w->buffer_count++, 0, width};
}

static Value emit(Writer *w, Value result, Op op, Value a, Value b, Value c) {
  int32_t *words = w->instructions[w->instruction_count++];
  words[0] = op;
  memcpy(words + 1, (Value[]){result, a, b, c}, 4 * sizeof(Value));
  return result;
}

static Value apply(Writer *w, Op op, Value a, Value b) {
  return emit(w, buffer(w, SCRATCH, a.width, 0, 0), op, a, b, none);
}

// `rows` times an operand, plus `addend` if there is one.
static Value product(Writer *w, Value result, Value rows, Kind kind, int32_t source, Value addend) {
  const Value matrix = buffer(w, kind, result.width, rows.width, source);
  return emit(w, result, addend.width ? MATMUL_ADD : MATMUL, rows, matrix, addend);
}

static Value scratch(Writer *w, int32_t width) { return buffer(w, SCRATCH, width, 0, 0); }

static Value affine(Writer *w, Value result, Value rows, int32_t kernel, int32_t bias) {
  return product(w, result, rows, MATRIX, kernel, buffer(w, VECTOR, result.width, 0, bias));
}

static Value half(Value gates, int32_t n) {
  return (Value){gates.buffer, n * gates.width / 2, gates.width / 2};
}

static Records records(Writer *w, int32_t units) {
  const Value old = buffer(w, RECORD, units, 0, 0), gates = buffer(w, RECORD, 2 * units, 0, 0);
  const Value from_state = buffer(w, RECORD, units, 0, 0);
  return (Records){
      old, gates, half(gates, 0), half(gates, 1), from_state, buffer(w, RECORD, units, 0, 0)};
}

static void write_forward(Writer *w, int32_t depth, int32_t units) {
  const Value output = buffer(w, OUTPUT, units, 0, 0), state = buffer(w, STATE, units, 0, H);
  const Value x = buffer(w, SEQUENCE, depth, 0, X);
  const Records r = records(w, units);
  emit(w, none, BULK_STAGE, none, none, none);
  Value logits = affine(w, scratch(w, 2 * units), x, INPUT_GATE_KERNEL, GATE_BIAS);
  const Value from_input = affine(w, scratch(w, units), x, INPUT_KERNEL, INPUT_BIAS);
  emit(w, none, LOOP_STAGE, none, none, none);
  emit(w, r.old, COPY, state, none, none);
  logits = product(w, scratch(w, 2 * units), r.old, MATRIX, STATE_GATE_KERNEL, logits);
  affine(w, r.from_state, r.old, STATE_KERNEL, STATE_BIAS);
  emit(w, r.gates, SIGMOID, logits, none, none);
  const Value recalled = apply(w, MULTIPLY, r.reset, r.from_state);
  emit(w, r.candidate, TANH, apply(w, ADD, from_input, recalled), none, none);
  const Value kept = apply(w, MULTIPLY, r.update, apply(w, SUBTRACT, r.old, r.candidate));
  emit(w, state, COPY, emit(w, output, ADD, r.candidate, kept, none), none, none);
}

static void write_backward(Writer *w, int32_t depth, int32_t units) {
  const Value d_x = buffer(w, OUTPUT, depth, 0, 0), d_state = buffer(w, STATE, units, 0, -1);
  const Value x = buffer(w, SEQUENCE, depth, 0, X), d_logits = scratch(w, 2 * units);
  const Records r = records(w, units);
  emit(w, none, LOOP_STAGE, none, none, none);
  const Value d = apply(w, ADD, d_state, buffer(w, SEQUENCE, units, 0, D_OUTPUTS));
  const Value d_kept = apply(w, MULTIPLY, d, r.update);
  const Value d_from_input = apply(w, TANH_GRADIENT, r.candidate, apply(w, SUBTRACT, d, d_kept));
  const Value d_from_state = apply(w, MULTIPLY, d_from_input, r.reset);
  const Value d_reset = apply(w, MULTIPLY, d_from_input, r.from_state);
  const Value d_update = apply(w, MULTIPLY, d, apply(w, SUBTRACT, r.old, r.candidate));
  emit(w, half(d_logits, 0), SIGMOID_GRADIENT, r.reset, d_reset, none);
  emit(w, half(d_logits, 1), SIGMOID_GRADIENT, r.update, d_update, none);
  Value sum = product(w, scratch(w, units), d_logits, TRANSPOSED_MATRIX, STATE_GATE_KERNEL, d_kept);
  sum = product(w, scratch(w, units), d_from_state, TRANSPOSED_MATRIX, STATE_KERNEL, sum);
  emit(w, d_state, COPY, sum, none, none);
  emit(w, none, BULK_STAGE, none, none, none);
  sum = product(w, scratch(w, depth), d_logits, TRANSPOSED_MATRIX, INPUT_GATE_KERNEL, none);
  product(w, d_x, d_from_input, TRANSPOSED_MATRIX, INPUT_KERNEL, sum);

  const Value factors[][2] = {
      {x, d_logits},         {r.old, d_logits},    {none, d_logits},     {x, d_from_input},
      {r.old, d_from_state}, {none, d_from_input}, {none, d_from_state},
  };
  for (size_t n = 0; n < sizeof factors / sizeof *factors; n++) {
    const Value left = factors[n][0], right = factors[n][1];
    const Value total = buffer(w, SUM, right.width, left.width, 0);
    emit(w, total, left.width ? PRODUCT_SUM : COLUMN_SUM, left.width ? left : right, right, none);
  }
}

Words gru_program(bool is_backward, int32_t depth, int32_t units, int32_t words[GRU_WORDS]) {
  Writer w = {0};
  (is_backward ? write_backward : write_forward)(&w, depth, units);
  const Index buffer_words = w.buffer_count * BUFFER_WORDS;
  const Index instruction_words = w.instruction_count * INSTRUCTION_WORDS;
  const int32_t header[] = {FORMAT, is_backward, w.buffer_count, w.instruction_count};
  memcpy(words, header, sizeof header);
  memcpy(words + HEADER_WORDS, w.buffers, buffer_words * sizeof *words);
  memcpy(words + HEADER_WORDS + buffer_words, w.instructions, instruction_words * sizeof *words);
  return (Words){words, HEADER_WORDS + buffer_words + instruction_words};
}
