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

/* Of `rows` rows that have `steps` in all, once they are cropped and resampled. */
static int64_t stored_bytes(const batch_spec *spec, size_t position, int64_t steps, int64_t rows) {
    const collate_field *field = &spec->fields[position];
    if ((int)position == spec->augment.field)
        steps = size_add(augment_most_read(&spec->augment, steps), rows);
    return size_mul(size_mul(steps, field_width(field)), dtype_size(field->dtype));
}

static void add_table(batch_spec *spec, size_t row_bytes) {
    int64_t bytes = size_round_up(size_mul(spec->rows, (int64_t)row_bytes), PAD_ROW_ALIGNMENT);
    spec->stage_bytes = size_add(spec->stage_bytes, bytes);
}

static void size_array(batch_spec *spec, tensor_spec *tensor) {
    int64_t steps = tensor->layout == LAYOUT_PACKED ? most_steps(spec, tensor->field)
                                                    : most_padded_steps(spec, tensor);
    tensor->bytes = size_mul(size_mul(steps, tensor->width), dtype_size(tensor->dtype));

    add_table(spec, sizeof(pad_row));
    const transform *transform = spec_transform(spec, tensor);
    if (transform)
        add_table(spec, sizeof(clip_row) +
                            finishing_masks(&transform->spec.finishing) * sizeof(mask_span));
    if (tensor->role == ROLE_ARRAY && !spec_is_direct(spec, tensor))
        spec->uses[spec_source(spec, tensor->field)].is_staged = true;
}

static void size_sources(batch_spec *spec) {
    for (size_t i = 0; i < spec->field_count; i++) {
        if (!spec->uses[i].is_staged)
            continue;
        int64_t steps = most_steps(spec, i), slack = spec->rows * PAD_ROW_ALIGNMENT;
        spec->stage_bytes =
            size_add(size_add(spec->stage_bytes, slack), stored_bytes(spec, i, steps, spec->rows));
        if ((int)i == spec->augment.field && spec->augment.speeds)
            spec->resampled_bytes = size_add(size_mul(steps, sizeof(float)), slack);
    }
    if (spec->augment.speeds)
        add_table(spec, sizeof(pad_row) + sizeof(clip_row));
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
    size_sources(spec);
    if (!on_host)
        spec->stage_bytes =
            size_add(spec->stage_bytes, size_add(spec->number_bytes, sizeof(pad_row)));
    return COLLATE_OK;
}

static collate_status prepare_transform(batch_spec *spec, transform *transform,
                                        const backend *backend, collate_error *error) {
    int64_t longest = spec_longest(spec, transform->source);
    TRY(transform_reserve(spec->transforms, transform, backend, spec->rows, longest,
                          most_steps(spec, transform->source), error));
    if (!spec->on_host)
        return COLLATE_OK;
    int64_t held = size_round_up(stored_bytes(spec, transform->source, longest, 1), 64);
    spec->held_bytes = size_max(spec->held_bytes, held);
    spec->workspace_bytes =
        size_max(spec->workspace_bytes, backend->table->workspace_bytes(transform->instance));
    if (transform->spec.kind == TRANSFORM_RESAMPLE)
        spec->resampled_row_bytes = size_round_up(longest * (int64_t)sizeof(float), 64);
    return COLLATE_OK;
}

collate_status spec_prepare(batch_spec *spec, const backend *backend, collate_error *error) {
    for (size_t i = 0; i < spec->tensor_count; i++)
        if (spec_transform(spec, &spec->tensors[i]))
            TRY(prepare_transform(spec, spec_transform(spec, &spec->tensors[i]), backend, error));
    if (spec->augment.speeds)
        TRY(prepare_transform(spec, &spec->transforms->items[TRANSFORM_FOR_SPEED], backend, error));
    spec->workspace_bytes =
        size_add(spec->workspace_bytes, size_add(spec->held_bytes, spec->resampled_row_bytes));
    return COLLATE_OK;
}
