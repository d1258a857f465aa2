/* The kernel that decodes FLAC. */
#pragma once

#include <cuda_runtime_api.h>

#include "backend/decode.h"

#ifdef __cplusplus
extern "C" {
#endif

/* See pad_load. */
cudaError_t decode_load(void);
/* `pinned` and `device` are the two copies of the stage. */
cudaError_t decode_launch(const decode_call *call, void *pinned, const void *device,
                          cudaStream_t stream);

#ifdef __cplusplus
}
#endif
