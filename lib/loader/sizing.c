/* spec_size and spec_prepare: room for the worst batch. */
#include <inttypes.h>
#include <string.h>

#include "dataset/schema.h"
#include "loader/spec.h"

/* The most that the lengths of one batch can add up to. */
static int64_t most_steps(const collate_field *field, int64_t rows) {
    return size_min(size_mul(rows, field->shape[0]),
                    size_add(field->total_length, field->shape[0]));
}

static int64_t stored_bytes(const collate_field *field, int64_t steps) {
    return size_mul(size_mul(steps, field_width(field)), dtype_size(field->dtype));
}

static void size_array(batch_spec *spec, tensor_spec *tensor) {
    const collate_field *field = &spec->fields[tensor->field];
    int64_t padded = size_round_up(size_max(field->shape[0], tensor->least), tensor->multiple);
    int64_t steps = tensor->layout == LAYOUT_PACKED ? most_steps(field, spec->rows)
                                                    : size_mul(spec->rows, padded);
    tensor->bytes = size_mul(size_mul(steps, tensor->width), dtype_size(tensor->dtype));

    size_t row_bytes = sizeof(pad_row) + (spec_transform(spec, tensor) ? sizeof(clip_row) : 0);
    spec->stage_bytes = size_add(spec->stage_bytes,
                                 size_round_up(spec->rows * (int64_t)row_bytes, PAD_ROW_ALIGNMENT));
    if (tensor->role == ROLE_ARRAY && !spec_is_direct(spec, tensor))
        spec->uses[spec_source(spec, tensor->field)].is_staged = true;
}

static void size_staged_fields(batch_spec *spec) {
    for (size_t i = 0; i < spec->field_count; i++) {
        const collate_field *field = &spec->fields[i];
        if (spec->uses[i].is_staged)
            spec->stage_bytes =
                size_add(size_add(spec->stage_bytes, spec->rows * PAD_ROW_ALIGNMENT),
                         stored_bytes(field, most_steps(field, spec->rows)));
    }
}

static void share(tensor_spec *tensor, int64_t bytes, int64_t *block_bytes) {
    tensor->at = *block_bytes;
    tensor->bytes = size_round_up(bytes, 64);
    *block_bytes = size_add(*block_bytes, tensor->bytes);
}

collate_status spec_size(batch_spec *spec, int64_t rows, int64_t longest_key, bool on_host,
                         collate_error *error) {
    spec->rows = rows;
    spec->on_host = on_host;
    for (size_t i = 0; i < spec->tensor_count; i++) {
        tensor_spec *tensor = &spec->tensors[i];
        const collate_field *field = &spec->fields[tensor->field];
        spec->name_bytes += (int64_t)strlen(tensor->name) + 1;
        if (role_has_op(tensor->role)) {
            size_array(spec, tensor);
        } else if (role_is_text(tensor->role)) {
            int64_t text =
                tensor->role == ROLE_KEY ? size_mul(rows, longest_key) : most_steps(field, rows);
            share(tensor, size_add(text, rows * (1 + (int64_t)sizeof(char *))), &spec->text_bytes);
        } else {
            share(tensor, (rows + 1) * dtype_size(tensor->dtype), &spec->number_bytes);
        }
        if (tensor->role == ROLE_OFFSETS && most_steps(field, rows) > INT32_MAX)
            return FAIL(error, COLLATE_ERROR_ARGUMENT,
                        "%" PRId64 " records of field \"%s\" can be too long for int32 offsets. "
                        "Lower batch_size, or do not pack the field.",
                        rows, field->name);
    }
    size_staged_fields(spec);
    if (!on_host)
        spec->stage_bytes =
            size_add(spec->stage_bytes, size_add(spec->number_bytes, sizeof(pad_row)));
    return COLLATE_OK;
}

collate_status spec_prepare(batch_spec *spec, const backend *backend, collate_error *error) {
    int64_t most = 0;
    for (size_t i = 0; i < spec->tensor_count; i++) {
        transform *transform = spec_transform(spec, &spec->tensors[i]);
        if (!transform)
            continue;
        const collate_field *source = &spec->fields[transform->source];
        TRY(transform_reserve(spec->transforms, transform, backend, spec->rows, source->shape[0],
                              most_steps(source, spec->rows), error));
        if (!spec->on_host)
            continue;
        most = size_max(most, backend->table->workspace_bytes(transform->instance));
        spec->held_bytes =
            size_max(spec->held_bytes, size_round_up(stored_bytes(source, source->shape[0]), 64));
    }
    spec->workspace_bytes = size_add(spec->held_bytes, most);
    return COLLATE_OK;
}
