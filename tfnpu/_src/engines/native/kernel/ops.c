// The kernel as TensorFlow ops.
//
// Saved graphs name these ops, so their inputs, outputs and attributes must stay as they are.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "first_gru.h"
#include "tensorflow_api.h"

#define EXPORTED __attribute__((visibility("default")))

static _Atomic int threads = 1;
static const Interpreter *_Atomic interpreter;

EXPORTED void tfnpu_set_threads(int count) { threads = count; }

// NULL unless the ops are registered.
EXPORTED const char *tfnpu_instruction_set(void) { return interpreter ? interpreter->name : NULL; }

// Returns whether this CPU has it.
EXPORTED bool tfnpu_use_instruction_set(const char *name) {
  for (int rank = 0; available_interpreter(rank); rank++) {
    if (!strcmp(available_interpreter(rank)->name, name)) {
      interpreter = available_interpreter(rank);
      return true;
    }
  }
  return false;
}

// One run of an op.
typedef struct {
  Context *context;
  Status *status;
  Error error;
  Arena arena;
  Index input_count;
  Tensor **tensors;
  Array *inputs;
} OpCall;

static bool is_going_well(const OpCall *op) {
  return op->error.kind == NO_ERROR && tf.GetCode(op->status) == OK;
}

static bool begin(OpCall *op, Context *context) {
  *op = (OpCall){.context = context, .status = tf.NewStatus(), .arena = {.error = &op->error}};
  const Index count = tf.NumInputs(context);
  op->tensors = allocate(&op->arena, count, sizeof(Tensor *));
  op->inputs = allocate(&op->arena, count, sizeof(Array));
  while (op->input_count < count && is_going_well(op)) {
    Tensor *tensor = NULL;
    tf.GetInput(context, op->input_count, &tensor, op->status);
    if (!tensor) break;
    Array array = {tf.TensorData(tensor), tf.NumDims(tensor), {0}};
    for (int axis = 0; axis < smaller(array.rank, 3); axis++)
      array.sizes[axis] = tf.Dim(tensor, axis);
    op->tensors[op->input_count] = tensor;
    op->inputs[op->input_count++] = array;
  }
  return is_going_well(op);
}

static void finish(OpCall *op) {
  if (op->error.kind != NO_ERROR) {
    const int code = op->error.kind == NO_MEMORY ? RESOURCE_EXHAUSTED : INVALID_ARGUMENT;
    tf.SetStatus(op->status, code, op->error.message);
  }
  if (tf.GetCode(op->status) != OK) tf.OpKernelContext_Failure(op->context, op->status);
  for (Index n = 0; n < op->input_count; n++) tf.DeleteTensor(op->tensors[n]);
  release(&op->arena);
  tf.DeleteStatus(op->status);
}

static bool has_rank(OpCall *op, Index input, int rank, const char *name) {
  return op->inputs[input].rank == rank ||
         refuse(&op->error, "%s must have rank %d, but has %d", name, rank, op->inputs[input].rank);
}

// A copy, because another op may write to a TensorFlow 1 variable after its words were checked.
static Words words_in(OpCall *op, const Array *array) {
  const Index count = array->sizes[0];
  int32_t *copy = allocate(&op->arena, count, sizeof *copy);
  if (copy && count) memcpy(copy, array->data, count * sizeof *copy);
  return (Words){copy, count};
}

static void give_back_tensor(void *data, size_t bytes, void *unused) {
  (void)bytes, (void)unused;
  give_back_memory(data);
}

// TensorFlow takes over the array's memory.
static void set_output(OpCall *op, Index n, Array array) {
  size_t bytes = sizeof(float);
  for (int axis = 0; axis < array.rank; axis++) bytes *= array.sizes[axis];
  Tensor *tensor =
      tf.NewTensor(FLOAT32, array.sizes, array.rank, array.data, bytes, give_back_tensor, NULL);
  if (!tensor) {
    refuse(&op->error, "TensorFlow refuses the shape of result %td", n);
    return;
  }
  if (is_going_well(op)) tf.SetOutput(op->context, n, tensor, op->status);
  tf.DeleteTensor(tensor);
}

static bool run(OpCall *op, Call *call, const Array *lengths) {
  call->batch = lengths->sizes[0];
  call->lengths = words_in(op, lengths).at;
  call->threads = threads;
  call->results = allocate(&op->arena, call->result_count, sizeof(Array));
  return is_going_well(op) && run_call(call, interpreter, &op->error);
}

// TfnpuRnn takes a program, the steps, the lengths and the operands. TfnpuRnnGrad takes the same,
// with the results' gradients as further operands, and then a backward program and the records.
static void compute_rnn(bool is_backward, bool keeps_records, Context *context) {
  enum { PROGRAM, STEPS, LENGTHS, OPERANDS };
  OpCall op;
  if (begin(&op, context) && has_rank(&op, PROGRAM, 1, "program") &&
      has_rank(&op, STEPS, 0, "steps") && has_rank(&op, LENGTHS, 1, "lengths") &&
      (!is_backward || has_rank(&op, op.input_count - 2, 1, "backward_program"))) {
    Call call = {
        .forward = words_in(&op, &op.inputs[PROGRAM]),
        .is_backward = is_backward,
        .keeps_records = keeps_records,
        .steps = *(int32_t *)op.inputs[STEPS].data,
        .operands = op.inputs + OPERANDS,
        .operand_count = op.input_count - OPERANDS - (is_backward ? 2 : 0),
        .result_count = tf.NumOutputs(context) - !is_backward,
    };
    if (is_backward) {
      call.backward = words_in(&op, &op.inputs[op.input_count - 2]);
      call.records = op.inputs[op.input_count - 1];
    }
    if (run(&op, &call, &op.inputs[LENGTHS])) {
      for (Index n = 0; n < call.result_count; n++) set_output(&op, n, call.results[n]);
      if (!is_backward) set_output(&op, call.result_count, call.records);
    }
  }
  finish(&op);
}

// TfnpuGru takes the operands and the lengths. TfnpuGruGrad also takes the forward op's outputs and
// records, and the outputs' gradient. The records are always empty, and are computed again.
static void compute_gru(bool is_backward, Context *context) {
  enum { INPUTS, STATE, LENGTHS = GRU_OPERANDS, D_OUTPUTS = LENGTHS + 3 };
  OpCall op;
  if (begin(&op, context) && has_rank(&op, INPUTS, 3, "inputs") &&
      has_rank(&op, STATE, 2, "state") && has_rank(&op, LENGTHS, 1, "lengths")) {
    // A width that is too large stays too large, so the program's check refuses it.
    const int32_t depth = smaller(op.inputs[INPUTS].sizes[2], MOST_WIDTH + 1);
    const int32_t units = smaller(op.inputs[STATE].sizes[1], MOST_WIDTH + 1);
    const Array lengths = op.inputs[LENGTHS];
    if (is_backward) op.inputs[GRU_OPERANDS] = op.inputs[D_OUTPUTS];
    int32_t forward[GRU_WORDS], backward[GRU_WORDS];
    Call call = {
        .forward = gru_program(false, depth, units, forward),
        .backward = gru_program(true, depth, units, backward),
        .is_backward = is_backward,
        .steps = op.inputs[INPUTS].sizes[0],
        .operands = op.inputs,
        .operand_count = GRU_OPERANDS + is_backward,
        .result_count = is_backward ? GRU_OPERANDS : 2,
        .records = {.rank = 2},
    };
    if (run(&op, &call, &lengths)) {
      if (!is_backward) {
        give_back_memory(call.results[1].data);
        call.results[1] = (Array){call.records.data, 2, {0, 4 * units}};
      }
      for (Index n = 0; n < call.result_count; n++) set_output(&op, n, call.results[n]);
    }
  }
  finish(&op);
}

// The forward kernel's only state is a flag, so any pointer but NULL stands for true.
static void *read_keeps_records(Construction *construction) {
  int32_t keeps_records = 0;
  Status *status = tf.NewStatus();
  tf.OpKernelConstruction_GetAttrInt32(construction, "keeps_records", &keeps_records, status);
  tf.DeleteStatus(status);
  return keeps_records ? &tf : NULL;
}

static void rnn(void *keeps_records, Context *context) {
  compute_rnn(false, keeps_records, context);
}
static void rnn_grad(void *unused, Context *context) {
  (void)unused, compute_rnn(true, false, context);
}
static void gru(void *unused, Context *context) { (void)unused, compute_gru(false, context); }
static void gru_grad(void *unused, Context *context) { (void)unused, compute_gru(true, context); }

#define RNN_INPUTS "program: int32,steps: int32,lengths: int32,operands: N * float"
#define RNN_ATTRIBUTES "N: int >= 0,result_count: int >= 0"
#define GRU_OPERAND_LIST(d)                                                      \
  d "inputs: float," d "state: float," d "input_gate_kernel: float," d           \
    "state_gate_kernel: float," d "gate_bias: float," d "input_kernel: float," d \
    "state_kernel: float," d "input_bias: float," d "state_bias: float"
#define GRU_INPUTS GRU_OPERAND_LIST("") ",lengths: int32"
#define GRU_OUTPUTS "outputs: float,records: float"

// `keeps_records` is an int, because TensorFlow 1.15's C API cannot read a bool.
static const struct {
  const char *name, *inputs, *outputs, *attributes;
  void *(*create)(Construction *);
  void (*compute)(void *, Context *);
} definitions[] = {
    {"TfnpuRnn", RNN_INPUTS, "results: result_count * float,records: float",
     RNN_ATTRIBUTES ",keeps_records: int", read_keeps_records, rnn},
    {"TfnpuRnnGrad", RNN_INPUTS ",backward_program: int32,records: float",
     "results: result_count * float", RNN_ATTRIBUTES, NULL, rnn_grad},
    {"TfnpuGru", GRU_INPUTS, GRU_OUTPUTS, "keeps_records: int", NULL, gru},
    {"TfnpuGruGrad", GRU_INPUTS "," GRU_OUTPUTS ",d_outputs: float", GRU_OPERAND_LIST("d_"), "",
     NULL, gru_grad},
};

static void declare(void (*add)(OpBuilder *, const char *), OpBuilder *op, const char *list) {
  while (*list) {
    char item[64];
    const int length = strcspn(list, ",");
    snprintf(item, sizeof item, "%.*s", length, list);
    add(op, item);
    list += length + (list[length] == ',');
  }
}

// tf.load_op_library takes the ops that a library registers while it loads.
__attribute__((constructor)) static void register_ops(void) {
  if (!find_tensorflow()) return;
  Status *status = tf.NewStatus();
  for (size_t n = 0; n < sizeof definitions / sizeof *definitions; n++) {
    const char *name = definitions[n].name;
    OpBuilder *op = tf.NewOpDefinitionBuilder(name);
    declare(tf.OpDefinitionBuilderAddInput, op, definitions[n].inputs);
    declare(tf.OpDefinitionBuilderAddOutput, op, definitions[n].outputs);
    declare(tf.OpDefinitionBuilderAddAttr, op, definitions[n].attributes);
    tf.OpDefinitionBuilderSetShapeInferenceFunction(op, tf.ShapeInferenceContextSetUnknownShape);
    tf.RegisterOpDefinition(op, status);
    if (tf.GetCode(status) != OK) break;
    tf.RegisterKernelBuilder(
        name, tf.NewKernelBuilder(name, "CPU", definitions[n].create, definitions[n].compute, NULL),
        status);
    if (tf.GetCode(status) != OK) break;
  }
  if (tf.GetCode(status) == OK) interpreter = available_interpreter(0);
  tf.DeleteStatus(status);
}
