/* spec_size and spec_prepare: room for the worst batch. */
#include <inttypes.h>
#include <string.h>

#include "dataset/schema.h"
#include "loader/spec.h"

static int64_t longest_in(const batch_spec *spec, int bucket, size_t field) {
    const int64_t *longest = spec->bounds.longest;
    return longest ? longest[(size_t)bucket * spec->field_count + field]
                   : spec->fields[field].shape[0];
}

int64_t spec_longest(const batch_spec *spec, size_t field) {
    int64_t most = 0;
    for (int i = 0; i < spec->bounds.count; i++)
        most = size_max(most, longest_in(spec, i, field));
    return most;
}

/* The most that the lengths of one batch can add up to. */
static int64_t most_steps(const batch_spec *spec, size_t field) {
    int64_t most = 0;
    for (int i = 0; i < spec->bounds.count; i++)
        most = size_max(most, size_mul(spec->bounds.rows[i], longest_in(spec, i, field)));
    int64_t total = size_add(spec->fields[field].total_length, spec->fields[field].shape[0]);
    return spec->bounds.passes_totals ? most : size_min(most, total);
}

static int64_t most_padded_steps(const batch_spec *spec, const tensor_spec *tensor) {
    int64_t most = 0;
    for (int i = 0; i < spec->bounds.count; i++) {
        int64_t padded = tensor_padded_length(tensor, longest_in(spec, i, tensor->field));
        most = size_max(most, size_mul(spec->bounds.rows[i], padded));
    }
    return most;
}

static int64_t stored_bytes(const collate_field *field, int64_t steps) {
    return size_mul(size_mul(steps, field_width(field)), dtype_size(field->dtype));
}

static void size_array(batch_spec *spec, tensor_spec *tensor) {
    int64_t steps = tensor->layout == LAYOUT_PACKED ? most_steps(spec, tensor->field)
                                                    : most_padded_steps(spec, tensor);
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
                         stored_bytes(field, most_steps(spec, i)));
    }
}

static void share(tensor_spec *tensor, int64_t bytes, int64_t *block_bytes) {
    tensor->at = *block_bytes;
    tensor->bytes = size_round_up(bytes, 64);
    *block_bytes = size_add(*block_bytes, tensor->bytes);
}

collate_status spec_size(batch_spec *spec, const batch_bounds *bounds, int64_t longest_key,
                         bool on_host, collate_error *error) {
    int64_t rows = 0;
    for (int i = 0; i < bounds->count; i++)
        rows = size_max(rows, bounds->rows[i]);
    spec->bounds = *bounds;
    spec->rows = rows;
    spec->on_host = on_host;
    for (size_t i = 0; i < spec->tensor_count; i++) {
        tensor_spec *tensor = &spec->tensors[i];
        const collate_field *field = &spec->fields[tensor->field];
        spec->name_bytes += (int64_t)strlen(tensor->name) + 1;
        if (role_has_op(tensor->role)) {
            size_array(spec, tensor);
        } else if (role_is_text(tensor->role)) {
            int64_t text = tensor->role == ROLE_KEY ? size_mul(rows, longest_key)
                                                    : most_steps(spec, tensor->field);
            share(tensor, size_add(text, rows * (1 + (int64_t)sizeof(char *))), &spec->text_bytes);
        } else {
            share(tensor, (rows + 1) * dtype_size(tensor->dtype), &spec->number_bytes);
        }
        if (tensor->role == ROLE_OFFSETS && most_steps(spec, tensor->field) > INT32_MAX)
            return FAIL(error, COLLATE_ERROR_ARGUMENT,
                        "%" PRId64 " records of field \"%s\" can be too long for int32 offsets. "
                        "Make the batches smaller, or do not pack the field.",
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
        int64_t longest = spec_longest(spec, transform->source);
        TRY(transform_reserve(spec->transforms, transform, backend, spec->rows, longest,
                              most_steps(spec, transform->source), error));
        if (!spec->on_host)
            continue;
        most = size_max(most, backend->table->workspace_bytes(transform->instance));
        spec->held_bytes =
            size_max(spec->held_bytes, size_round_up(stored_bytes(source, longest), 64));
    }
    spec->workspace_bytes = size_add(spec->held_bytes, most);
    return COLLATE_OK;
}
