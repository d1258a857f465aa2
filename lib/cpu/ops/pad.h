/* Building tensors from rows on the CPU. */
#pragma once

#include "backend/op.h"
#include "cpu/kernels.h"

/* `at` and `count` are in elements of the output. Follow them with the kernels' fence. */
void cpu_write(const cpu_kernels *kernels, const op_call *op, int64_t at, const char *source,
               collate_dtype from, int64_t count, checksum_walk *walk);
void cpu_pad(const cpu_kernels *kernels, const op_call *op, int64_t at, int64_t count);
/* Builds the whole tensor from a stage. */
void cpu_run(const cpu_kernels *kernels, const op_call *op, const char *stage);
