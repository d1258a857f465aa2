/* The kernel that converts, pads and stacks. */
#pragma once

#include <cuda_runtime_api.h>

#include "backend/op.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Loads the kernels onto the current device. Left to their first launch, loading could wait for
 * the whole device, and so for a collective that is waiting for this rank's batch. */
cudaError_t pad_load(void);
/* `stage` is the device's copy, and its size is a multiple of PAD_ROW_ALIGNMENT. */
cudaError_t pad_launch(const op_call *op, const void *stage, cudaStream_t stream);

/* The two above call these, for the one case that has a kernel of its own. */
cudaError_t transpose_load(void);
cudaError_t transpose_launch(const op_call *op, const void *stage, cudaStream_t stream);

#ifdef __cplusplus
}
#endif
