#include "loader/assembly.h"

static collate_status reserve_lists(assembly *assembly, collate_error *error) {
    const batch_spec *spec = assembly->spec;
    int64_t ops = (int64_t)spec->tensor_count + 2; /* with the numbers' and the resampler's */
    int64_t extents = size_mul(spec->rows, (int64_t)spec->field_count);
    int64_t bytes =
        (spec->rows + 2 * ops) * (int64_t)sizeof(void *) + 2 * ops * (int64_t)sizeof(pad_op);
    TRY(buffer_reserve(&assembly->lists,
                       size_add(bytes, size_mul(extents, sizeof(extent) + sizeof(row_source))),
                       error));
    assembly->extents = BUFFER_ITEMS(assembly->lists, extent);
    assembly->sources = (void *)(assembly->extents + extents);
    assembly->global_counts = (void *)(assembly->sources + extents);
    assembly->ops = (void *)(assembly->global_counts + ops);
    assembly->job_ops = assembly->ops + ops;
    assembly->job_fences = (void *)(assembly->job_ops + ops);
    assembly->keys = (void *)(assembly->job_fences + ops);
    return COLLATE_OK;
}

static void free_stage(assembly *assembly) {
    if (assembly->stage)
        assembly->backend->table->stage_destroy(assembly->backend->context, assembly->stage);
    assembly->stage = NULL;
    assembly->stage_capacity = 0;
}

collate_status assembly_reserve(assembly *assembly, const backend *backend, const batch_spec *spec,
                                collate_error *error) {
    assembly->backend = backend;
    assembly->spec = spec;
    TRY(recipe_reserve(&assembly->recipe, spec->rows, error));
    TRY(reserve_lists(assembly, error));
    if (spec->resampled_bytes > 0 && !assembly->resampled) /* a loader's spec never grows */
        TRY(backend->table->buffer_create(backend->context, spec->resampled_bytes,
                                          &assembly->resampled, &assembly->resampled_fence, error));
    if (assembly->stage && spec->stage_bytes <= assembly->stage_capacity)
        return COLLATE_OK;
    int64_t bytes = size_max(spec->stage_bytes, size_mul(assembly->stage_capacity, 2));
    bytes = size_round_up(size_max(bytes, 1), 256);
    free_stage(assembly);
    TRY(backend->table->stage_create(backend->context, bytes, &assembly->stage,
                                     &assembly->stage_memory, error));
    assembly->stage_address = backend->table->stage_address(assembly->stage);
    assembly->stage_capacity = bytes;
    return COLLATE_OK;
}

void assembly_free(assembly *assembly) {
    free_stage(assembly);
    if (assembly->resampled)
        assembly->backend->table->buffer_destroy(assembly->backend->context, assembly->resampled,
                                                 assembly->spec->resampled_bytes,
                                                 assembly->resampled_fence);
    recipe_free(&assembly->recipe);
    buffer_free(&assembly->lists);
}

collate_status assembly_begin(assembly *assembly, collate_error *error) {
    const backend *backend = assembly->backend;
    if (backend_is_host(backend))
        return COLLATE_OK;
    return backend->table->stage_wait(backend->context, assembly->stage, error);
}

collate_status assembly_submit(assembly *assembly, collate_error *error) {
    backend_job job = {assembly->stage_used, assembly->job_ops, assembly->job_fences,
                       assembly->job_count};
    return assembly->backend->table->submit(assembly->backend->context, assembly->stage, &job,
                                            error);
}
