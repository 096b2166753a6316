// The part of TensorFlow's C API that the ops use. It is looked up in the running process, so the
// build needs neither TensorFlow's headers nor its libraries, and one binary serves every version.
#pragma once

#include <dlfcn.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct TF_Status Status;
typedef struct TF_Tensor Tensor;
typedef struct TF_OpDefinitionBuilder OpBuilder;
typedef struct TF_KernelBuilder KernelBuilder;
typedef struct TF_OpKernelConstruction Construction;
typedef struct TF_OpKernelContext Context;
typedef void ShapeFunction(void *, Status *);
typedef void Deallocator(void *, size_t, void *);

enum { FLOAT32 = 1 };
enum { OK = 0, INVALID_ARGUMENT = 3, RESOURCE_EXHAUSTED = 8 };

#define TENSORFLOW_API(X)                                                                       \
  X(Status *, NewStatus, void)                                                                  \
  X(void, DeleteStatus, Status *)                                                               \
  X(void, SetStatus, Status *, int, const char *)                                               \
  X(int, GetCode, const Status *)                                                               \
  X(int, NumDims, const Tensor *)                                                               \
  X(int64_t, Dim, const Tensor *, int)                                                          \
  X(void *, TensorData, const Tensor *)                                                         \
  X(void, DeleteTensor, Tensor *)                                                               \
  X(OpBuilder *, NewOpDefinitionBuilder, const char *)                                          \
  X(void, OpDefinitionBuilderAddInput, OpBuilder *, const char *)                               \
  X(void, OpDefinitionBuilderAddOutput, OpBuilder *, const char *)                              \
  X(void, OpDefinitionBuilderAddAttr, OpBuilder *, const char *)                                \
  X(void, OpDefinitionBuilderSetShapeInferenceFunction, OpBuilder *, ShapeFunction *)           \
  X(void, ShapeInferenceContextSetUnknownShape, void *, Status *)                               \
  X(void, RegisterOpDefinition, OpBuilder *, Status *)                                          \
  X(KernelBuilder *, NewKernelBuilder, const char *, const char *, void *(*)(Construction *),   \
    void (*)(void *, Context *), void (*)(void *))                                              \
  X(void, RegisterKernelBuilder, const char *, KernelBuilder *, Status *)                       \
  X(void, OpKernelConstruction_GetAttrInt32, Construction *, const char *, int32_t *, Status *) \
  X(void, GetInput, Context *, int, Tensor **, Status *)                                        \
  X(int, NumInputs, Context *)                                                                  \
  X(int, NumOutputs, Context *)                                                                 \
  X(Tensor *, NewTensor, int, const int64_t *, int, void *, size_t, Deallocator *, void *)      \
  X(void, SetOutput, Context *, int, const Tensor *, Status *)                                  \
  X(void, OpKernelContext_Failure, Context *, Status *)

#define DECLARE(result, name, ...) result (*name)(__VA_ARGS__);
static struct {
  TENSORFLOW_API(DECLARE)
} tf;

static bool find_tensorflow(void) {
  // TensorFlow 2 has the functions in the first library, and 1.15 in the second.
  const char *names[] = {"libtensorflow_framework.so.2", "_pywrap_tensorflow_internal.so"};
  for (size_t n = 0; n < sizeof names / sizeof *names; n++) {
    void *library = dlopen(names[n], RTLD_LAZY | RTLD_NOLOAD);
#define FIND(result, name, ...) &&(tf.name = (result (*)(__VA_ARGS__))dlsym(library, "TF_" #name))
    if (library TENSORFLOW_API(FIND)) return true;
  }
  return false;
}
