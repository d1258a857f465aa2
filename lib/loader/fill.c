/* assembly_fill: a worker's share of a batch. For a device it only stages the stored bytes; on the
 * host it takes a row all the way to the outputs while it is in the cache. */
#include <string.h>

#include "base/memory.h"
#include "loader/assembly.h"

static collate_status write_row(const backend *backend, const pad_op *op, const pad_row *row,
                                const extent *extent, reader *reader, collate_error *error) {
    int64_t size = dtype_size(extent->dtype), bytes = row->count * size;
    for (int64_t at = 0, piece; at < bytes; at += piece) {
        const char *data;
        piece = reader_piece(extent, at, bytes);
        TRY(reader_fetch(reader, extent, at, piece, NULL, &data, error));
        backend->table->write(backend->context, op, row->begin + at / size, data, extent->dtype,
                              piece / size);
    }
    if (op->layout == LAYOUT_PADDED && row->count < op->span)
        backend->table->pad(backend->context, op, row->begin + row->count, op->span - row->count);
    return COLLATE_OK;
}

/* Only the copy engine reads these bytes again, so they need not pass through the cache. */
static collate_status stage_for_device(const extent *extent, int64_t bytes, char *into,
                                       reader *reader, collate_error *error) {
    for (int64_t at = 0, piece; at < bytes; at += piece) {
        const char *data;
        piece = reader_piece(extent, at, bytes);
        TRY(reader_fetch(reader, extent, at, piece, NULL, &data, error));
        memory_stream(into + at, data, piece);
    }
    return COLLATE_OK;
}

static void compute(const assembly *assembly, const pad_op *op, int64_t row, const extent *value,
                    char *workspace) {
    const batch_spec *spec = assembly->spec;
    assembly->backend->table->transform_row(
        op, assembly->stage_memory, row, value->memory + value->skipped_bytes,
        workspace + spec->held_bytes + spec->resampled_row_bytes);
}

static extent resample(const assembly *assembly, int64_t row, const row_source *source,
                       const extent *value, char *workspace) {
    pad_op op = assembly->resample;
    op.out = op.out ? op.out : workspace + assembly->spec->held_bytes;
    compute(assembly, &op, row, value, workspace);
    return (extent){.length = source->length,
                    .dtype = COLLATE_FLOAT32,
                    .memory = assembly->resampled ? source->address : op.out};
}

/* A value is read once, however many tensors are made from it. */
static collate_status fill_on_host(const assembly *assembly, int64_t row, size_t field,
                                   reader *reader, char *workspace, collate_error *error) {
    const batch_spec *spec = assembly->spec;
    const field_use *use = &spec->uses[field];
    const row_source *source = assembly_source(assembly, row, field);
    extent value = *assembly_extent(assembly, row, field);
    bool is_staged = source->staged_at >= 0;
    if (is_staged || (!value.memory && (use->is_source || source->speed >= 0))) {
        char *into = is_staged ? assembly->stage_memory + source->staged_at : workspace;
        TRY(reader_copy(reader, &value, extent_bytes(&value, &spec->fields[field]), into, error));
        value = (extent){.length = value.length, .dtype = value.dtype, .memory = into};
    }
    if (source->speed >= 0)
        value = resample(assembly, row, source, &value, workspace);
    for (size_t i = 0; use->is_source && i < spec->field_count; i++)
        if (spec->uses[i].array >= 0 && spec->uses[i].transform && spec_source(spec, i) == field)
            compute(assembly, &assembly->ops[spec->uses[i].array], row, &value, workspace);
    if (use->array < 0 || use->transform || use->is_staged)
        return COLLATE_OK;
    const pad_op *op = &assembly->ops[use->array];
    return write_row(assembly->backend, op, &assembly_rows(assembly, op)[row], &value, reader,
                     error);
}

collate_status assembly_fill(const assembly *assembly, int64_t row, reader *reader, char *workspace,
                             collate_error *error) {
    const batch_spec *spec = assembly->spec;
    for (size_t i = 0; i < spec->field_count; i++) {
        if (!spec_reads_array(spec, i))
            continue;
        const extent *value = assembly_extent(assembly, row, i);
        int64_t staged_at = assembly_source(assembly, row, i)->staged_at;
        if (spec->on_host)
            TRY(fill_on_host(assembly, row, i, reader, workspace, error));
        else if (staged_at >= 0)
            TRY(stage_for_device(value, extent_bytes(value, &spec->fields[i]),
                                 assembly->stage_memory + staged_at, reader, error));
    }
    return COLLATE_OK;
}

void assembly_read_ahead(const assembly *assembly, reader *reader) {
    const batch_spec *spec = assembly->spec;
    for (int64_t row = 0; row < assembly->recipe.count; row++) {
        for (size_t i = 0; i < spec->field_count; i++) {
            const extent *value = assembly_extent(assembly, row, i);
            if (spec_reads_array(spec, i) &&
                (spec->on_host || assembly_source(assembly, row, i)->staged_at >= 0))
                reader_read_ahead(reader, value, extent_bytes(value, &spec->fields[i]));
        }
    }
}

void assembly_flush(const assembly *assembly) {
    if (backend_is_host(assembly->backend))
        assembly->backend->table->flush(assembly->backend->context);
    else
        memory_fence();
}
