/* The CPU back end's table. Jobs run on the thread that submits them, so fences are empty. */
#include <stdlib.h>

#include "backend/backend.h"
#include "base/error.h"
#include "base/memory.h"
#include "cpu/instance.h"
#include "cpu/ops/pad.h"

struct backend_context {
    cpu_kernels kernels;
};

struct backend_stage {
    char *memory;
    int64_t bytes;
};

static collate_status cpu_open(int device, backend_context **context, collate_error *error) {
    (void)device;
    *context = malloc(sizeof **context);
    if (!*context)
        return FAIL_MEMORY(error);
    cpu_kernels_choose(&(*context)->kernels);
    return COLLATE_OK;
}

static void cpu_close(backend_context *context) {
    free(context);
}

static collate_status buffer_create(backend_context *context, int64_t bytes, void **memory,
                                    backend_fence **fence, collate_error *error) {
    (void)context;
    *fence = NULL;
    *memory = memory_create(bytes);
    return *memory ? COLLATE_OK : FAIL_MEMORY(error);
}

static void buffer_destroy(backend_context *context, void *memory, int64_t bytes,
                           backend_fence *fence) {
    (void)context, (void)fence;
    memory_destroy(memory, bytes);
}

static collate_status stage_create(backend_context *context, int64_t bytes, backend_stage **stage,
                                   char **host, collate_error *error) {
    (void)context;
    *host = memory_create(bytes);
    *stage = *host ? malloc(sizeof **stage) : NULL;
    if (!*stage) {
        memory_destroy(*host, bytes);
        return FAIL_MEMORY(error);
    }
    **stage = (backend_stage){*host, bytes};
    return COLLATE_OK;
}

static void stage_destroy(backend_context *context, backend_stage *stage) {
    (void)context;
    memory_destroy(stage->memory, stage->bytes);
    free(stage);
}

static const char *stage_address(const backend_stage *stage) {
    return stage->memory;
}

static collate_status submit(backend_context *context, backend_stage *stage, const backend_job *job,
                             collate_error *error) {
    (void)error;
    for (size_t i = 0; i < job->op_count; i++)
        cpu_run(&context->kernels, &job->ops[i], stage->memory);
    context->kernels.fence();
    return COLLATE_OK;
}

static void write_run(backend_context *context, const op_call *op, int64_t at, const void *source,
                      collate_dtype from, int64_t count, checksum_walk *walk) {
    cpu_write(&context->kernels, op, at, source, from, count, walk);
}

static void pad_run(backend_context *context, const op_call *op, int64_t at, int64_t count) {
    cpu_pad(&context->kernels, op, at, count);
}

static collate_status instance_create(backend_context *context, const op_spec *spec,
                                      op_instance **instance, collate_error *error) {
    return cpu_instance_create(&context->kernels, spec, instance, error);
}

static void instance_destroy(backend_context *context, op_instance *instance) {
    (void)context;
    cpu_instance_destroy(instance);
}

static int64_t workspace_bytes(const op_instance *instance) {
    return instance->workspace_bytes;
}

static void flush(backend_context *context) {
    context->kernels.fence();
}

const backend_table *cpu_backend(void) {
    static const backend_table table = {.interface = BACKEND_INTERFACE,
                                        .open = cpu_open,
                                        .close = cpu_close,
                                        .buffer_create = buffer_create,
                                        .buffer_destroy = buffer_destroy,
                                        .stage_create = stage_create,
                                        .stage_destroy = stage_destroy,
                                        .stage_address = stage_address,
                                        .instance_create = instance_create,
                                        .instance_destroy = instance_destroy,
                                        .submit = submit,
                                        .write = write_run,
                                        .pad = pad_run,
                                        .workspace_bytes = workspace_bytes,
                                        .run_row = cpu_run_row,
                                        .flush = flush};
    return &table;
}
