/* Output buffers on the device, and the fences that guard them. See backend/table.h. */
#pragma once

#include "context.h"

collate_status device_buffer_create(backend_context *context, int64_t bytes, void **memory,
                                    backend_fence **fence, collate_error *error);
void device_buffer_destroy(backend_context *context, void *memory, int64_t bytes,
                           backend_fence *fence);
collate_status device_buffer_read(backend_context *context, backend_fence *fence, void *into,
                                  const void *memory, int64_t bytes, collate_error *error);
collate_status device_free_bytes(backend_context *context, int64_t *bytes, collate_error *error);
collate_status fence_use(backend_context *context, backend_fence *fence, collate_stream stream,
                         bool has_waited, collate_error *error);
bool fence_release(backend_context *context, backend_fence *fence);

/* These two go around the work on `stream` that writes the buffer, inside context_enter. */
cudaError_t fence_begin_write(backend_fence *fence, cudaStream_t stream);
cudaError_t fence_end_write(backend_fence *fence, cudaStream_t stream);
