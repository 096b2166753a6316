// The ops TfnpuGru and TfnpuGruGrad, which graphs saved by tfnpu 0.1.0 hold, as programs.
#pragma once

#include "kernel.h"

// The operands are the inputs, the state and seven weights, and then the outputs' gradient.
enum { GRU_OPERANDS = 9, GRU_WORDS = 512 };

// The results are the outputs and the last state, or the gradient of each operand.
Words gru_program(bool is_backward, int32_t depth, int32_t units, int32_t words[GRU_WORDS]);
