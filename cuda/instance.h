/* Instances of ops on the device: their tables, plans and scratch memory. See backend/table.h. */
#pragma once

#include "context.h"

collate_status instance_create(backend_context *context, const op_spec *spec,
                               op_instance **instance, collate_error *error);
void instance_destroy(backend_context *context, op_instance *instance);

/* Queues a call of an instance on the context's `kernels`, inside context_enter. `host` and
 * `device` are the two copies of the stage. */
cudaError_t instance_queue(const op_call *op, const char *host, const char *device);
