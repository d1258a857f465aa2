/* Transforms on the device: their tables, plans and scratch memory. See backend/table.h. */
#pragma once

#include "context.h"

collate_status transform_create(backend_context *context, const transform_spec *spec,
                                backend_transform **transform, collate_error *error);
void transform_destroy(backend_context *context, backend_transform *transform);

/* Queues the op of a transform on the context's `kernels`, inside context_enter. `host` and
 * `device` are the two copies of the stage. */
cudaError_t transform_queue(const pad_op *op, const char *host, const char *device);
