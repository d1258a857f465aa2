#include "loader/assembly.h"

static collate_status reserve_lists(assembly *assembly, collate_error *error) {
    const batch_spec *spec = assembly->spec;
    int64_t ops = (int64_t)spec->tensor_count + 1; /* one more carries the numbers */
    int64_t extents = size_mul(spec->rows, (int64_t)spec->field_count);
    int64_t bytes =
        (spec->rows + 2 * ops) * (int64_t)sizeof(void *) + 2 * ops * (int64_t)sizeof(pad_op);
    TRY(buffer_reserve(&assembly->lists,
                       size_add(bytes, size_mul(extents, sizeof(extent) + sizeof(int64_t))),
                       error));
    assembly->extents = BUFFER_ITEMS(assembly->lists, extent);
    assembly->places = (void *)(assembly->extents + extents);
    assembly->global_counts = assembly->places + extents;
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
    if (assembly->stage && spec->stage_bytes <= assembly->stage_capacity)
        return COLLATE_OK;
    int64_t bytes = size_max(spec->stage_bytes, size_mul(assembly->stage_capacity, 2));
    bytes = size_round_up(size_max(bytes, 1), 256);
    free_stage(assembly);
    TRY(backend->table->stage_create(backend->context, bytes, &assembly->stage,
                                     &assembly->stage_memory, error));
    assembly->stage_capacity = bytes;
    return COLLATE_OK;
}

void assembly_free(assembly *assembly) {
    free_stage(assembly);
    recipe_free(&assembly->recipe);
    buffer_free(&assembly->lists);
}

collate_status assembly_begin(assembly *assembly, collate_error *error) {
    const backend *backend = assembly->backend;
    if (backend_is_host(backend))
        return COLLATE_OK;
    return backend->table->stage_wait(backend->context, assembly->stage, error);
}

static collate_status write_row(const backend *backend, const pad_op *op, const pad_row *row,
                                const extent *extent, reader *reader, collate_error *error) {
    int64_t size = dtype_size(extent->dtype), piece = READER_PIECE_BYTES / size;
    for (int64_t at = 0; at < row->count; at += piece) {
        const char *data;
        int64_t count = size_min(piece, row->count - at);
        TRY(reader_fetch(reader, extent, at * size, count * size, NULL, &data, error));
        backend->table->write(backend->context, op, row->begin + at, data, extent->dtype, count);
    }
    if (op->layout == LAYOUT_PADDED && row->count < op->span)
        backend->table->pad(backend->context, op, row->begin + row->count, op->span - row->count);
    return COLLATE_OK;
}

static void transform_row(const assembly *assembly, int64_t row, size_t field, const char *values,
                          char *workspace) {
    const batch_spec *spec = assembly->spec;
    for (size_t i = 0; i < spec->field_count; i++)
        if (spec->uses[i].array >= 0 && spec->uses[i].transform && spec_source(spec, i) == field)
            assembly->backend->table->transform_row(&assembly->ops[spec->uses[i].array],
                                                    assembly->stage_memory, row, values,
                                                    workspace + spec->held_bytes);
}

/* A value is read once, however many tensors are made from it. */
static collate_status fill_field(const assembly *assembly, int64_t row, size_t field,
                                 reader *reader, char *workspace, collate_error *error) {
    const batch_spec *spec = assembly->spec;
    const field_use *use = &spec->uses[field];
    extent value = *assembly_extent(assembly, row, field);
    if (use->is_staged || (use->is_source && !value.memory)) {
        char *into = use->is_staged ? assembly->stage_memory + *assembly_place(assembly, row, field)
                                    : workspace;
        TRY(reader_copy(reader, &value, extent_bytes(&value, &spec->fields[field]), into, error));
        value.memory = into;
    }
    if (spec->on_host && use->is_source)
        transform_row(assembly, row, field, value.memory, workspace);
    if (use->array < 0 || use->transform || use->is_staged)
        return COLLATE_OK;
    const pad_op *op = &assembly->ops[use->array];
    return write_row(assembly->backend, op, &assembly_rows(assembly, op)[row], &value, reader,
                     error);
}

collate_status assembly_fill(const assembly *assembly, int64_t row, reader *reader, char *workspace,
                             collate_error *error) {
    const batch_spec *spec = assembly->spec;
    for (size_t i = 0; i < spec->field_count; i++)
        if (spec->uses[i].is_read && spec->fields[i].ndim > 0)
            TRY(fill_field(assembly, row, i, reader, workspace, error));
    return COLLATE_OK;
}

void assembly_flush(const assembly *assembly) {
    if (backend_is_host(assembly->backend))
        assembly->backend->table->flush(assembly->backend->context);
}

collate_status assembly_submit(assembly *assembly, collate_error *error) {
    backend_job job = {assembly->stage_used, assembly->job_ops, assembly->job_fences,
                       assembly->job_count};
    return assembly->backend->table->submit(assembly->backend->context, assembly->stage, &job,
                                            error);
}
