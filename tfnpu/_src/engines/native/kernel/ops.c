// The kernel as two TensorFlow ops, which check all that the kernel trusts.
//
// Saved graphs name these ops, so their inputs, outputs and attributes must stay as they are.
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "gru.h"
#include "tensorflow_api.h"

#define EXPORTED __attribute__((visibility("default")))

// TfnpuGru takes the operands and the lengths. TfnpuGruGrad takes all of these.
enum { INPUTS, STATE, OPERANDS = 9, LENGTHS = OPERANDS, OUTPUTS, RECORDS, D_OUTPUTS, ARGUMENTS };

// A shape has a letter for each axis: see `size_of`.
static const struct {
  const char *name, *shape;
} arguments[ARGUMENTS] = {
    {"inputs", "TBD"},           {"state", "BU"},
    {"input_gate_kernel", "DG"}, {"state_gate_kernel", "UG"},
    {"gate_bias", "G"},          {"input_kernel", "DU"},
    {"state_kernel", "UU"},      {"input_bias", "U"},
    {"state_bias", "U"},         {"lengths", "B"},
    {"outputs", "TBU"},          {"records", "NR"},
    {"d_outputs", "TBU"},
};

static _Atomic int threads = 1;
static const Passes *_Atomic passes;

EXPORTED void tfnpu_set_threads(int count) { threads = count; }

// NULL unless the ops are registered.
EXPORTED const char *tfnpu_instruction_set(void) { return passes ? passes->name : NULL; }

typedef struct {
  Context *context;
  Status *status;
  Tensor *tensors[ARGUMENTS + OPERANDS];  // The inputs, and then the outputs.
  Gru gru;
  Index recorded_rows;
} Call;

static bool failed(const Call *call) { return tf.GetCode(call->status) != OK; }

__attribute__((format(printf, 3, 4))) static void fail(Call *call, int code, const char *format,
                                                       ...) {
  char message[200];
  va_list values;
  va_start(values, format);
  vsnprintf(message, sizeof message, format, values);
  va_end(values);
  if (!failed(call)) tf.SetStatus(call->status, code, message);
}

static int64_t size_of(const Call *call, char axis) {
  switch (axis) {
    case 'T': return call->gru.steps;
    case 'B': return call->gru.batch;
    case 'D': return call->gru.depth;
    case 'U': return call->gru.units;
    case 'G': return 2 * (uint64_t)call->gru.units;  // Unsigned, as an empty tensor may be vast.
    case 'R': return RECORD_PARTS * (uint64_t)call->gru.units;
    default: return call->recorded_rows;
  }
}

static void check_ranks(Call *call, int count) {
  for (int n = 0; n < count; n++) {
    int rank = tf.NumDims(call->tensors[n]), wanted = strlen(arguments[n].shape);
    if (rank != wanted) {
      fail(call, INVALID_ARGUMENT, "%s must have rank %d, but has %d", arguments[n].name, wanted,
           rank);
    }
  }
}

static void check_sizes(Call *call, int count) {
  if (call->gru.depth < 1 || call->gru.units < 1) {
    fail(call, INVALID_ARGUMENT, "inputs and state must each be at least one value wide");
  }
  for (int n = 0; n < count; n++) {
    for (int axis = 0; arguments[n].shape[axis]; axis++) {
      int64_t size = tf.Dim(call->tensors[n], axis);
      int64_t wanted = size_of(call, arguments[n].shape[axis]);
      if (size != wanted) {
        fail(call, INVALID_ARGUMENT, "axis %d of %s must have size %" PRId64 ", but has %" PRId64,
             axis, arguments[n].name, wanted, size);
      }
    }
  }
}

static Operands operands_in(Tensor *const *tensors) {
  float *at[OPERANDS];
  for (int n = 0; n < OPERANDS; n++) at[n] = tf.TensorData(tensors[n]);
  return (Operands){at[0], at[1], at[2], at[3], at[4], at[5], at[6], at[7], at[8]};
}

// Fills `call->gru` from the first `count` inputs. Returns the sum of the lengths.
static Index read_inputs(Call *call, int count) {
  Tensor **tensors = call->tensors;
  for (int n = 0; n < count && !failed(call); n++) {
    tf.GetInput(call->context, n, &tensors[n], call->status);
  }
  if (!failed(call)) check_ranks(call, count);
  if (failed(call)) return 0;
  call->gru = (Gru){
      .steps = tf.Dim(tensors[INPUTS], 0),
      .batch = tf.Dim(tensors[INPUTS], 1),
      .depth = tf.Dim(tensors[INPUTS], 2),
      .units = tf.Dim(tensors[STATE], 1),
      .lengths = tf.TensorData(tensors[LENGTHS]),
      .operands = operands_in(tensors),
      .threads = threads,
  };
  if (count > RECORDS) call->recorded_rows = tf.Dim(tensors[RECORDS], 0);
  check_sizes(call, count);
  Index total = 0;
  for (Index n = 0; n < call->gru.batch && !failed(call); n++) {
    Index length = call->gru.lengths[n];
    if (length < 0 || length > call->gru.steps) {
      fail(call, INVALID_ARGUMENT, "lengths[%td] must be from 0 to %td, but is %td", n,
           call->gru.steps, length);
    }
    total += length;
  }
  return total;
}

static float *add_output(Call *call, int number, const char *shape) {
  if (failed(call)) return NULL;
  int64_t sizes[3];
  size_t bytes = sizeof(float);
  int rank = 0;
  for (; shape[rank]; rank++) bytes *= sizes[rank] = size_of(call, shape[rank]);
  Tensor *tensor =
      tf.AllocateOutput(call->context, number, FLOAT32, sizes, rank, bytes, call->status);
  call->tensors[ARGUMENTS + number] = tensor;
  if (!tensor || (bytes && !tf.TensorData(tensor))) {
    fail(call, RESOURCE_EXHAUSTED, "no memory for an output of %zu bytes", bytes);
    return NULL;
  }
  // TensorFlow 2 has done this, and aborts if it is done again.
  if (tf.is_version_1) tf.SetOutput(call->context, number, tensor, call->status);
  return tf.TensorData(tensor);
}

static void finish(Call *call, bool had_memory) {
  if (!had_memory) fail(call, RESOURCE_EXHAUSTED, "no memory for the GRU; try a smaller batch");
  if (failed(call)) tf.OpKernelContext_Failure(call->context, call->status);
  for (int n = 0; n < ARGUMENTS + OPERANDS; n++) {
    if (call->tensors[n]) tf.DeleteTensor(call->tensors[n]);
  }
  tf.DeleteStatus(call->status);
}

// The forward kernel's only state is a flag, so any pointer but NULL stands for true.
static void *read_keeps_records(Construction *construction) {
  int32_t keeps_records = 0;
  Status *status = tf.NewStatus();
  tf.OpKernelConstruction_GetAttrInt32(construction, "keeps_records", &keeps_records, status);
  tf.DeleteStatus(status);
  return keeps_records ? &tf : NULL;
}

static void compute_forward(void *keeps_records, Context *context) {
  Call call = {.context = context, .status = tf.NewStatus()};
  Index rows = read_inputs(&call, LENGTHS + 1);
  call.recorded_rows = keeps_records ? rows : 0;
  call.gru.outputs = add_output(&call, 0, arguments[OUTPUTS].shape);
  float *records = add_output(&call, 1, arguments[RECORDS].shape);
  call.gru.records = keeps_records ? records : NULL;
  finish(&call, !failed(&call) && passes->forward(&call.gru));
}

// For a forward op that kept no records. The input `outputs` is not ours to write.
static bool backward_from_scratch(Gru gru, Index rows, const float *d_outputs,
                                  const Operands *gradients) {
  gru.outputs = malloc(gru.steps * gru.batch * gru.units * sizeof(float));
  gru.records = malloc(rows * RECORD_PARTS * gru.units * sizeof(float));
  bool done = gru.outputs && gru.records && passes->forward(&gru) &&
              passes->backward(&gru, d_outputs, gradients);
  free(gru.outputs);
  free(gru.records);
  return done;
}

static void compute_backward(void *unused, Context *context) {
  (void)unused;
  Call call = {.context = context, .status = tf.NewStatus()};
  Index rows = read_inputs(&call, ARGUMENTS);
  if (call.recorded_rows != 0 && call.recorded_rows != rows) {
    fail(&call, INVALID_ARGUMENT, "records must have %td rows or none, but has %td", rows,
         call.recorded_rows);
  }
  for (int n = 0; n < OPERANDS; n++) add_output(&call, n, arguments[n].shape);
  bool done = false;
  if (!failed(&call)) {
    Operands gradients = operands_in(call.tensors + ARGUMENTS);
    const float *d_outputs = tf.TensorData(call.tensors[D_OUTPUTS]);
    call.gru.outputs = tf.TensorData(call.tensors[OUTPUTS]);
    call.gru.records = tf.TensorData(call.tensors[RECORDS]);
    done = call.recorded_rows == rows
               ? passes->backward(&call.gru, d_outputs, &gradients)
               : backward_from_scratch(call.gru, rows, d_outputs, &gradients);
  }
  finish(&call, done);
}

static void declare(void (*add)(OpBuilder *, const char *), OpBuilder *op, const char *prefix,
                    int first, int end) {
  for (int n = first; n < end; n++) {
    char text[64];
    snprintf(text, sizeof text, "%s%s: %s", prefix, arguments[n].name,
             n == LENGTHS ? "int32" : "float");
    add(op, text);
  }
}

static bool register_op(const char *name, OpBuilder *op, void *(*create)(Construction *),
                        void (*compute)(void *, Context *)) {
  Status *status = tf.NewStatus();
  tf.OpDefinitionBuilderSetShapeInferenceFunction(op, tf.ShapeInferenceContextSetUnknownShape);
  tf.RegisterOpDefinition(op, status);
  if (tf.GetCode(status) == OK) {
    tf.RegisterKernelBuilder(name, tf.NewKernelBuilder(name, "CPU", create, compute, NULL), status);
  }
  bool registered = tf.GetCode(status) == OK;
  tf.DeleteStatus(status);
  return registered;
}

// tf.load_op_library takes the ops that a library registers while it loads.
__attribute__((constructor)) static void register_ops(void) {
  if (!find_tensorflow()) return;
  OpBuilder *forward = tf.NewOpDefinitionBuilder("TfnpuGru");
  declare(tf.OpDefinitionBuilderAddInput, forward, "", 0, LENGTHS + 1);
  declare(tf.OpDefinitionBuilderAddOutput, forward, "", OUTPUTS, RECORDS + 1);
  tf.OpDefinitionBuilderAddAttr(forward, "keeps_records: int");  // 1.15 cannot read a bool.

  OpBuilder *backward = tf.NewOpDefinitionBuilder("TfnpuGruGrad");
  declare(tf.OpDefinitionBuilderAddInput, backward, "", 0, ARGUMENTS);
  declare(tf.OpDefinitionBuilderAddOutput, backward, "d_", 0, OPERANDS);

  if (register_op("TfnpuGru", forward, read_keeps_records, compute_forward) &&
      register_op("TfnpuGruGrad", backward, NULL, compute_backward)) {
    passes = available_passes(0);
  }
}
