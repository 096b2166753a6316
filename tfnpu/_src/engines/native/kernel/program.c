// Reads and checks a program. It may come from any saved graph, so no word of it is trusted.
#include "program.h"

enum {
  TILE_VALUES = 32768,    // What a run of instructions may write for one tile, to stay in L2.
  ELEMENTWISE_WORK = 16,  // Such an op takes about as long for a value as this many products.
};

#define OP_ARITY(name, arity) [name] = arity,
static const int arities[OP_COUNT] = {[MATMUL] = 2,     [MATMUL_ADD] = 3,
                                      [COLUMN_SUM] = 1, [PRODUCT_SUM] = 2,
                                      [ROW_SUM] = 1,    ELEMENTWISE_OPS(OP_ARITY)};

typedef struct {
  Index written;     // How many of the columns.
  Index last_write;  // The instruction, or -1.
  Index run, stage;  // Where it was first written.
  Index loop;        // For a state, the stage that uses it, or -1.
} Usage;

typedef struct {
  Program *program;
  Error *error;
  Usage *usages;          // For each buffer.
  Index *earlier_writes;  // For each instruction, the one before it that wrote the same buffer.
  Index n, run, stage;    // The instruction that is being read, and the first of its run and stage.
  bool in_loop;
} Reader;

static bool bad(const Reader *reader, const char *problem) {
  return refuse(reader->error, "instruction %td of the program %s", reader->n, problem);
}

static bool read_buffer(Program *program, Index n, const int32_t *words, Error *error) {
  if (words[0] < 0 || words[0] >= KIND_COUNT) {
    return refuse(error, "buffer %td of the program is of an unknown kind", n);
  }
  Buffer *buffer = &program->buffers[n];
  *buffer = (Buffer){.kind = words[0], .width = words[1], .height = words[2], .source = words[3]};
  const Kind kind = buffer->kind;
  const Index most_width = kind == CONSTANT ? 1 : MOST_WIDTH;
  const Index most_height = is_matrix(kind) || kind == SUM ? MOST_WIDTH : 0;
  if (buffer->width < 1 || buffer->width > most_width || buffer->height < is_matrix(kind) ||
      buffer->height > most_height) {
    return refuse(error,
                  "buffer %td of the program must have a width from 1 to %td, and a height "
                  "only as a matrix or a sum",
                  n, most_width);
  }
  if (kind == SUM && !program->is_backward) {
    return refuse(error, "buffer %td is a sum, which only a backward program may have", n);
  }
  if (kind == STATE || kind == OUTPUT || kind == SUM) buffer->position = program->result_count++;
  if (kind == RECORD) {
    buffer->position = program->record_width;
    program->record_width += buffer->width;
  }
  return true;
}

static bool read_columns(const Reader *reader, const int32_t *words, Columns *columns) {
  *columns = (Columns){words[0], words[1], words[2]};
  const Program *program = reader->program;
  if (columns->buffer < 0 || columns->buffer >= program->buffer_count || columns->start < 0 ||
      columns->width < 1 ||
      columns->start + columns->width > program->buffers[columns->buffer].width) {
    return bad(reader, "names columns that do not exist");
  }
  return true;
}

static bool is_computed(const Program *program, Kind kind) {
  return kind == SCRATCH || kind == OUTPUT || (kind == RECORD && !program->is_backward);
}

// How many of these columns the instructions so far write. No two of them write the same column.
static Index written(const Reader *reader, Columns columns) {
  Index count = 0;
  for (Index n = reader->usages[columns.buffer].last_write; n >= 0; n = reader->earlier_writes[n]) {
    Columns write = reader->program->instructions[n].result;
    Index end = smaller(write.start + write.width, columns.start + columns.width);
    count += larger(end - larger(write.start, columns.start), 0);
  }
  return count;
}

static void extend_lifetime(const Reader *reader, Op op, Index number) {
  Buffer *buffer = &reader->program->buffers[number];
  const Usage *usage = &reader->usages[number];
  Lifetime lifetime = FOR_A_CHUNK;
  if (usage->stage == reader->stage && reader->in_loop && !is_sum(op)) lifetime = FOR_A_STEP;
  if (usage->run == reader->run && op >= ROW_SUM) lifetime = FOR_A_TILE;
  if (lifetime > buffer->lifetime) buffer->lifetime = lifetime;
}

// Each loop runs through a whole chunk of steps, so what another loop saw of its state would depend
// on the chunks, and through them on the threads.
static bool claim_state(const Reader *reader, Index number) {
  Usage *usage = &reader->usages[number];
  if (usage->loop < 0) usage->loop = reader->stage;
  return usage->loop == reader->stage || bad(reader, "uses a state of another loop");
}

static bool check_argument(const Reader *reader, const Instruction *instruction, int n) {
  const Op op = instruction->op;
  const Columns columns = instruction->arguments[n];
  const Buffer *buffer = &reader->program->buffers[columns.buffer];
  if (is_product(op) && n == 1) {
    if (is_matrix(buffer->kind) && columns.width == buffer->width &&
        buffer->width == instruction->result.width &&
        buffer->height == instruction->arguments[0].width) {
      return true;
    }
    return bad(reader, "needs a whole matrix that fits its rows and its result");
  }
  if (is_matrix(buffer->kind) || buffer->kind == SUM) return bad(reader, "needs rows");
  if (buffer->kind == STATE && (!reader->in_loop || is_sum(op))) {
    return bad(reader, "reads a state outside a loop");
  }
  if (buffer->kind == STATE && !claim_state(reader, columns.buffer)) return false;
  if (is_computed(reader->program, buffer->kind) && written(reader, columns) != columns.width) {
    return bad(reader, "reads columns before they are written");
  }
  const bool spreads = op >= COPY && columns.width == 1;
  const bool is_as_wide =
      op >= COPY || (op == MATMUL_ADD && n == 2) || (is_sum(op) && n == instruction->arity - 1);
  if (is_as_wide && !spreads && columns.width != instruction->result.width) {
    return bad(reader, "has an argument of another width than its result");
  }
  extend_lifetime(reader, op, columns.buffer);
  return true;
}

static bool check_result(const Reader *reader, const Instruction *instruction) {
  const Op op = instruction->op;
  const Columns columns = instruction->result;
  const Buffer *buffer = &reader->program->buffers[columns.buffer];
  bool fits = is_computed(reader->program, buffer->kind) && (op != ROW_SUM || columns.width == 1);
  if (buffer->kind == STATE) fits = op == COPY && reader->in_loop;
  if (is_sum(op)) {
    const Index height = op == PRODUCT_SUM ? instruction->arguments[0].width : 0;
    fits = buffer->kind == SUM && columns.width == buffer->width && buffer->height == height;
  }
  if (!fits) return bad(reader, "cannot write its result there");
  if (buffer->kind == STATE) {
    if (!claim_state(reader, columns.buffer)) return false;
    // The interpreter trusts that no result overwrites an argument.
    if (instruction->arguments[0].buffer == columns.buffer) {
      return bad(reader, "copies a state onto itself");
    }
  }
  if (written(reader, columns)) return bad(reader, "writes columns for a second time");

  Usage *usage = &reader->usages[columns.buffer];
  if (!usage->written) usage->run = reader->run, usage->stage = reader->stage;
  usage->written += columns.width;
  reader->earlier_writes[reader->n] = usage->last_write;
  usage->last_write = reader->n;
  extend_lifetime(reader, op, columns.buffer);
  return true;
}

static bool read_instruction(Reader *reader, const int32_t *words) {
  if (words[0] < 0 || words[0] >= OP_COUNT) return bad(reader, "has an unknown op");
  Program *program = reader->program;
  Instruction *instruction = &program->instructions[reader->n];
  const Op op = words[0];
  *instruction = (Instruction){.op = op, .arity = arities[op]};
  if (op < ROW_SUM || reader->n == 0 || instruction[-1].op < ROW_SUM) reader->run = reader->n;
  program->instructions[reader->run].run_end = reader->n + 1;
  if (is_stage(op)) {
    reader->stage = reader->n;
    reader->in_loop = op == LOOP_STAGE;
    return true;
  }
  if (reader->n == 0) return bad(reader, "must start a stage");
  if (!read_columns(reader, words + 1, &instruction->result)) return false;
  for (int n = 0; n < instruction->arity; n++) {
    if (!read_columns(reader, words + 4 + 3 * n, &instruction->arguments[n])) return false;
  }
  for (int n = 0; n < instruction->arity; n++) {
    if (!check_argument(reader, instruction, n)) return false;
  }
  const bool multiplies = is_product(op) || op == PRODUCT_SUM;
  program->work += (double)instruction->result.width *
                   (multiplies ? instruction->arguments[0].width : ELEMENTWISE_WORK);
  return check_result(reader, instruction);
}

static void choose_tiles(Program *program) {
  for (Index n = 0; n < program->instruction_count; n = program->instructions[n].run_end) {
    Instruction *first = &program->instructions[n];
    Index values = 1;
    for (Index m = n; m < first->run_end; m++) values += program->instructions[m].result.width;
    first->tile_rows = larger(smaller(TILE_VALUES / values, MOST_TILE_ROWS), 1);
  }
}

bool read_program(Words words, Program *program, Arena *arena, Error *error) {
  if (words.count < HEADER_WORDS || words.at[0] != FORMAT) {
    return refuse(error, "the program must be of format %d; a later one needs a later tfnpu",
                  FORMAT);
  }
  const Index buffers = words.at[2], instructions = words.at[3];
  if (buffers < 0 || buffers > MOST_INSTRUCTIONS || instructions < 0 ||
      instructions > MOST_INSTRUCTIONS ||
      words.count != HEADER_WORDS + buffers * BUFFER_WORDS + instructions * INSTRUCTION_WORDS) {
    return refuse(error,
                  "the program must have the length that its header gives, and at most %d "
                  "buffers and instructions",
                  MOST_INSTRUCTIONS);
  }
  *program = (Program){
      .is_backward = words.at[1] != 0,
      .buffer_count = buffers,
      .instruction_count = instructions,
      .buffers = allocate(arena, buffers, sizeof(Buffer)),
      .instructions = allocate(arena, instructions, sizeof(Instruction)),
  };
  Reader reader = {.program = program,
                   .error = error,
                   .usages = allocate(arena, buffers, sizeof(Usage)),
                   .earlier_writes = allocate(arena, instructions, sizeof(Index))};
  if (error->kind != NO_ERROR) return false;

  const int32_t *next = words.at + HEADER_WORDS;
  for (Index n = 0; n < buffers; n++, next += BUFFER_WORDS) {
    if (!read_buffer(program, n, next, error)) return false;
    reader.usages[n] = (Usage){.last_write = -1, .loop = -1};
  }
  for (; reader.n < instructions; reader.n++, next += INSTRUCTION_WORDS) {
    if (!read_instruction(&reader, next)) return false;
  }
  for (Index n = 0; n < buffers; n++) {
    const Buffer *buffer = &program->buffers[n];
    const bool is_filled = is_computed(program, buffer->kind) || buffer->kind == SUM;
    if (is_filled && reader.usages[n].written != buffer->width) {
      return refuse(error, "the program leaves columns of buffer %td unwritten", n);
    }
  }
  choose_tiles(program);
  return true;
}
