// `fuzz FILE CASES SEED` damages real programs and their arguments, and runs what is accepted.
// FILE has forward and backward programs in turn, each after its number of words. It prints how
// many calls of damaged programs ran, how many were refused, and how many ran out of memory.
//
// Link it with --wrap=posix_memalign, and a kernel that keeps no blocks.
#include <errno.h>

#include "testing.h"

enum { MOST_WORDS = 8192, MOST_SAMPLES = 16, MOST_ARRAYS = 64, MOST_VALUES = 1 << 16 };

typedef struct {
  int32_t at[MOST_WORDS];
  Index count;
} Text;

static Text samples[MOST_SAMPLES][2];
static Index sample_count, ran, refused, starved;

// New memory is filled with this byte, so a result that depends on it has read what nothing wrote.
static int filler;
static Index allocations, failing_allocation;

int __real_posix_memalign(void **memory, size_t alignment, size_t bytes);

int __wrap_posix_memalign(void **memory, size_t alignment, size_t bytes) {
  if (++allocations == failing_allocation || bytes > 4 << 20) return ENOMEM;
  const int status = __real_posix_memalign(memory, alignment, bytes);
  if (status == 0 && filler) memset(*memory, filler, bytes);  // Valgrind needs one run without.
  return status;
}

static int32_t changed(int32_t word) {
  static const int32_t edges[] = {0,         1,         -1,      -2,           16,
                                  17,        257,       1 << 16, MOST_WIDTH,   MOST_WIDTH + 1,
                                  INT32_MAX, INT32_MIN, 1 << 30, INT32_MAX - 1};
  switch (below(4)) {
    case 0: return edges[below(COUNT(edges))];
    case 1: return below(OP_COUNT + 2);
    default: return (uint32_t)word + (below(2) ? 1 : -1);
  }
}

static void swap(int32_t *a, int32_t *b, Index count) {
  for (Index n = 0; n < count; n++) {
    const int32_t word = a[n];
    a[n] = b[n], b[n] = word;
  }
}

// Makes room for `count` words at `at`, which start as copies, or removes them if it is negative.
static void resize(Text *text, int32_t *at, Index count) {
  int32_t *from = count < 0 ? at - count : at;
  memmove(from + count, from, (text->at + text->count - from) * sizeof *at);
  text->count += count;
}

// Keeps the header right, so that the checks behind it are reached.
static void damage_body(Text *text) {
  int32_t *buffers = text->at + HEADER_WORDS, *body = buffers + text->at[2] * BUFFER_WORDS;
  int32_t *buffer = buffers + below(text->at[2]) * BUFFER_WORDS;
  const Index count = text->at[3], n = below(count);
  int32_t *instruction = body + n * INSTRUCTION_WORDS;
  int32_t *other = body + below(count) * INSTRUCTION_WORDS;
  int32_t *argument = instruction + 4 + 3 * below(2), *word = instruction + below(10);
  switch (below(13)) {
    case 0: buffer[0] = below(KIND_COUNT); break;
    case 1: word = buffer + below(BUFFER_WORDS), *word = changed(*word); break;
    case 2: *word = changed(*word); break;
    case 3: instruction[0] = below(OP_COUNT); break;
    case 4: memmove(argument, other + 1 + 3 * below(2), 3 * sizeof *word); break;
    case 5: argument[0] = below(text->at[2]); break;
    case 6: argument[1] = below(4), argument[2] = 1; break;
    case 7: swap(instruction + 1, other + 1, 3); break;
    case 8: swap(instruction, other, INSTRUCTION_WORDS); break;
    case 9: swap(instruction, instruction - (n ? INSTRUCTION_WORDS : 0), INSTRUCTION_WORDS); break;
    case 10: resize(text, instruction, -INSTRUCTION_WORDS), text->at[3]--; break;
    default:
      resize(text, instruction, INSTRUCTION_WORDS), text->at[3]++;
      if (below(4)) instruction[0] = below(2) ? LOOP_STAGE : BULK_STAGE;
  }
}

// Multiplies every width above 1, which often leaves a program sound and may make it huge.
static void widen(Text *text, uint32_t factor) {
  int32_t *word = text->at + HEADER_WORDS;
  for (Index n = 0; n < text->at[2]; n++, word += BUFFER_WORDS) {
    if (word[1] > 1) word[1] *= factor;
    if (word[2] > 1) word[2] *= factor;
  }
  for (; word < text->at + text->count; word += INSTRUCTION_WORDS) {
    for (int32_t *columns = word + 1; columns < word + INSTRUCTION_WORDS; columns += 3) {
      columns[1] *= factor;
      if (columns[2] > 1) columns[2] *= factor;
    }
  }
}

static Words words_of(Text *text, bool damages_header) {
  if (damages_header && below(2)) {
    int32_t *word = text->at + below(HEADER_WORDS);
    *word = changed(*word);
  } else if (damages_header) {
    text->count = below(2) ? below(HEADER_WORDS + 2) : text->count + below(3) - 1;
  }
  const size_t bytes = text->count * sizeof(int32_t);
  return (Words){memcpy(malloc(bytes), text->at, bytes), text->count};
}

// Gives each operand that has no shape yet the one that the program wants. Returns how many
// results the program has.
static Index fit_operands(const Text *text, Call *call, Array *operands) {
  Index results = 0;
  for (Index n = 0; n < text->at[2]; n++) {
    const int32_t *buffer = text->at + HEADER_WORDS + n * BUFFER_WORDS;
    const int32_t kind = buffer[0], width = buffer[1], height = buffer[2], source = buffer[3];
    results += kind == STATE || kind == OUTPUT || kind == SUM;
    if (kind < VECTOR || kind > STATE || source < 0 || source >= MOST_ARRAYS) continue;
    if (width < 0 || height < 0 || operands[source].rank) continue;
    const Array shapes[] = {[VECTOR] = {NULL, 1, {width}},
                            [MATRIX] = {NULL, 2, {height, width}},
                            [TRANSPOSED_MATRIX] = {NULL, 2, {width, height}},
                            [SEQUENCE] = {NULL, 3, {call->steps, call->batch, width}},
                            [STATE] = {NULL, 2, {call->batch, width}}};
    operands[source] = shapes[kind];
    call->operand_count = larger(call->operand_count, source + 1);
  }
  return results;
}

static Array misshapen(Array array) {
  int64_t *size = array.sizes + below(3);
  if (below(3)) {
    *size = larger(changed(*size), 0);
  } else {
    array.rank = below(5);
  }
  return array;
}

static Array with_values(Array shape) {
  return filled(size_of(shape) <= MOST_VALUES ? shape : (Array){0}, 1);
}

static void give_back_results(const Call *call) {
  give_back_all(call->results, call->result_count);
  if (!call->is_backward) give_back_memory(call->records.data);
  free(call->results);
}

// Returns the kind of its error. The caller gives back the results if there is none.
static int attempt(Call *call, const Interpreter *interpreter, int threads, int byte) {
  Error error = {0};
  call->results = malloc(call->result_count * sizeof(Array));
  call->threads = threads, filler = byte, allocations = 0;
  const bool went_well = run_call(call, interpreter, &error);
  require(went_well == (error.kind == NO_ERROR) && went_well == !*error.message, "a wrong verdict");
  if (!went_well) free(call->results);
  return error.kind;
}

// Returns the records of a forward call that ran, or none.
static Array check(Call call, const Interpreter *interpreter, bool is_damaged, bool is_sound) {
  Array records = {.rank = 2};
  Call again = call, hungry = call;
  const int verdict = attempt(&call, interpreter, 1, 0);
  require(!is_sound || verdict == NO_ERROR, "a sound call is refused");
  if (is_damaged) ++*(verdict == NO_ERROR ? &ran : verdict == NO_MEMORY ? &starved : &refused);
  if (verdict != NO_ERROR) return filled(records, 1);

  if (below(4) == 0) {
    failing_allocation = 1 + below(allocations);
    require(attempt(&hungry, interpreter, 1, 0) == NO_MEMORY, "a lack of memory goes unnoticed");
    failing_allocation = 0;
  }
  // More threads need more memory, so this one may run out.
  if (attempt(&again, interpreter, below(4) ? 1 : 2 + below(3), 0x3f) == NO_ERROR) {
    for (Index n = 0; n < call.result_count; n++) {
      require(have_same_bits(call.results[n], again.results[n]), "a result is not repeatable");
    }
    require(have_same_bits(call.records, again.records), "the records are not repeatable");
    give_back_results(&again);
  }
  records = filled(call.is_backward ? records : call.records, 1);
  if (size_of(records)) memcpy(records.data, call.records.data, size_of(records) * sizeof(float));
  give_back_results(&call);
  return records;
}

typedef enum {
  NOTHING,
  WIDTHS,
  HEADER,
  SHAPE,
  OPERAND_COUNT,
  LENGTH,
  STEPS,
  RECORDS,
  RESULT_COUNT,
  BODY  // All later numbers stand for this too.
} Damage;

static void try_a_case(const Interpreter *interpreter) {
  static Text texts[2];
  const Index sample = below(sample_count), side = below(2);
  const Damage damage = smaller(below(3 * BODY), BODY);
  memcpy(texts, samples[sample], sizeof texts);
  for (Index n = damage == BODY ? 1 + below(4) / 2 : 0; n > 0; n--) damage_body(&texts[side]);
  if (damage == WIDTHS || (damage == BODY && below(8) == 0)) {
    const uint32_t factor = below(4) ? 2 + below(4) : 1u << below(31);
    widen(&texts[0], factor), widen(&texts[1], factor);
  }

  Array operands[MOST_ARRAYS] = {{0}};
  Call call = {.steps = below(5), .keeps_records = below(2)};
  call.batch = below(7);
  if (below(32) == 0) *(below(2) ? &call.steps : &call.batch) = 40 + below(60);
  int32_t *lengths = malloc(call.batch * sizeof *lengths);
  const bool ragged = below(2);
  for (Index n = 0; n < call.batch; n++) lengths[n] = ragged ? below(call.steps + 1) : call.steps;
  Index results[2];
  for (int n = 0; n < 2; n++) results[n] = fit_operands(&texts[n], &call, operands);
  call.forward = words_of(&texts[0], damage == HEADER && side == 0);
  call.backward = words_of(&texts[1], damage == HEADER && side == 1);

  Array *victim = &operands[below(larger(call.operand_count, 1))];
  if (damage == SHAPE) *victim = misshapen(*victim);
  if (damage == OPERAND_COUNT) call.operand_count = victim - operands;
  if (damage == LENGTH && call.batch) lengths[below(call.batch)] = changed(call.steps);
  if (damage == STEPS) call.steps = changed(call.steps);
  if (damage == RESULT_COUNT) results[side] = below(results[side] + 3);
  Array *given = malloc(call.operand_count * sizeof *given);
  for (Index n = 0; n < call.operand_count; n++) given[n] = with_values(operands[n]);
  call.lengths = lengths, call.operands = given;

  call.result_count = results[0];
  call.records = check(call, interpreter, damage == BODY && side == 0, damage == NOTHING);
  if (damage == RECORDS) {
    free(call.records.data);
    call.records = with_values(misshapen(call.records));
  }
  call.is_backward = true, call.result_count = results[1];
  free(check(call, interpreter, damage == BODY, damage == NOTHING).data);

  for (Index n = 0; n < call.operand_count; n++) free(given[n].data);
  free(given), free(lengths), free(call.records.data);
  free((void *)call.forward.at), free((void *)call.backward.at);
}

static void read_samples(const char *path) {
  for (int side = 0; side < 2; side++) {
    samples[0][side].count = gru_program(side, 3, 5, samples[0][side].at).count;
  }
  FILE *file = fopen(path, "rb");
  require(file, "no such file");
  Index n = 2;
  for (int32_t count; fread(&count, sizeof count, 1, file); n++) {
    require(n < 2 * MOST_SAMPLES && count < MOST_WORDS - 100, "too many words");
    Text *text = &samples[n / 2][n % 2];
    text->count = fread(text->at, sizeof(int32_t), count, file);
  }
  fclose(file);
  sample_count = n / 2;
}

int main(int count, char **words) {
  require(count == 4, "usage: fuzz FILE CASES SEED");
  read_samples(words[1]);
  int interpreters = 0;
  while (tested_interpreter(interpreters)) interpreters++;
  // Each case has a seed of its own, so that `fuzz FILE 1 SEED` repeats it.
  for (long n = atol(words[3]), end = n + atol(words[2]); n < end; n++) {
    snprintf(subject, sizeof subject, "seed %ld", n);
    seed = n * 0x9e3779b97f4a7c15u;
    seed ^= seed >> 29;
    try_a_case(tested_interpreter(below(interpreters)));
  }
  printf("%td %td %td\n", ran, refused, starved);
}
