#include "loader/layout.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/convert.h"
#include "dataset/schema.h"

/* ---- Which tensors there are -------------------------------------------------------------- */

collate_status layout_find_array(const batch_layout *layout, const char *option, const char *name,
                                 int *position, collate_error *error) {
    TRY(fields_find(layout->fields, layout->field_count, option, name, position, error));
    if (layout->fields[*position].ndim == 0)
        return REFUSE(error, "option %s: field \"%s\" is not an array", option, name);
    return COLLATE_OK;
}

static collate_status check_arrays(const batch_layout *layout, const char *option,
                                   const setting_list *list, collate_error *error) {
    int unused;
    for (size_t i = 0; i < list->count; i++)
        TRY(layout_find_array(layout, option, list->items[i].field, &unused, error));
    return COLLATE_OK;
}

static collate_status choose_length_field(batch_layout *layout, const settings *settings,
                                          collate_error *error) {
    int chosen = fields_main_array(layout->fields, layout->field_count, layout->audio);
    if (settings->length_field)
        TRY(layout_find_array(layout, "length_field", settings->length_field, &chosen, error));
    if (settings->sort != SORT_NONE && chosen < 0)
        return REFUSE(error, "option sort: the records have no array to sort by");
    layout->length_field = chosen;
    layout->sort_field = settings->sort == SORT_NONE ? -1 : chosen;
    return COLLATE_OK;
}

static collate_status add(batch_layout *layout, tensor_layout tensor, const char *name,
                          const char *suffix, collate_error *error) {
    if (asprintf(&tensor.name, "%s%s", name, suffix) < 0)
        return FAIL_MEMORY(error);
    layout->tensors[layout->tensor_count++] = tensor;
    for (size_t i = 0; *suffix && i < layout->field_count; i++)
        if (layout->choices[i].wanted && strcmp(layout->fields[i].name, tensor.name) == 0)
            return REFUSE(error,
                          "field \"%s\" has the name of a tensor that is made for field \"%s\". "
                          "Leave one of them out with the option fields.",
                          tensor.name, name);
    return COLLATE_OK;
}

static collate_status set_padding(tensor_layout *tensor, const setting_item *value,
                                  collate_error *error) {
    collate_dtype from = value->is_real ? COLLATE_FLOAT64 : COLLATE_INT64;
    uint64_t bits = value->is_real ? double_to_bits(value->real) : (uint64_t)value->integer;
    if (!dtype_is_float(tensor->dtype) && !element_fits(bits, from, tensor->dtype))
        return REFUSE(error, "option pad_value: field \"%s\" is %s, which cannot hold %g",
                      value->field, collate_dtype_name(tensor->dtype), value->real);
    bits = element_convert(bits, from, tensor->dtype, false);
    tensor->pad_bits = element_load(&bits, tensor->dtype, 0);
    for (int filled = dtype_size(tensor->dtype); filled < 8; filled *= 2)
        tensor->pad_bits |= tensor->pad_bits << 8 * filled;
    return COLLATE_OK;
}

static collate_status add_array(batch_layout *layout, size_t position, const settings *settings,
                                collate_error *error) {
    const char *name = layout->fields[position].name;
    const setting_item *order = setting_find(&settings->layout, name);
    const setting_item *multiple = setting_find(&settings->pad_to_multiple, name);
    const setting_item *padding = setting_find(&settings->pad_value, name);
    bool masked = setting_find(&settings->mask, name);
    tensor_layout array = {.role = ROLE_ARRAY,
                           .dtype = layout->choices[position].dtype,
                           .field = position,
                           .layout = order ? (pad_layout)order->integer : LAYOUT_PADDED,
                           .multiple = multiple ? multiple->integer : 1,
                           .width = field_width(&layout->fields[position])};
    if (array.layout == LAYOUT_PACKED && (masked || array.multiple > 1))
        return REFUSE(error, "option %s: field \"%s\" is packed, so it has no padding",
                      masked ? "mask" : "pad_to_multiple", name);
    const pipeline_node *writer = layout_writer(layout, &array);
    if (writer && !dtype_is_float(array.dtype))
        return REFUSE(error,
                      "option dtype: field \"%s\" is computed, so it must be a float, not %s", name,
                      collate_dtype_name(array.dtype));
    if (writer && array.layout != LAYOUT_PACKED)
        array.least = writer->fixed_length;
    layout->uses[layout->pipeline->fields[position].node].tensor = (int)layout->tensor_count;
    if (padding)
        TRY(set_padding(&array, padding, error));
    TRY(add(layout, array, name, "", error));
    TRY(add(layout,
            (tensor_layout){.role = ROLE_LENGTHS, .dtype = COLLATE_INT64, .field = position}, name,
            "_lengths", error));
    if (array.layout == LAYOUT_PACKED)
        return add(layout,
                   (tensor_layout){.role = ROLE_OFFSETS, .dtype = COLLATE_INT32, .field = position},
                   name, "_offsets", error);
    tensor_layout mask = {.role = ROLE_MASK,
                          .dtype = COLLATE_BOOL,
                          .field = position,
                          .layout = array.layout,
                          .multiple = array.multiple,
                          .least = array.least,
                          .width = 1};
    return masked ? add(layout, mask, name, "_mask", error) : COLLATE_OK;
}

static collate_status add_field(batch_layout *layout, size_t position, const settings *settings,
                                collate_error *error) {
    const collate_field *field = &layout->fields[position];
    if (field->ndim > 0)
        return add_array(layout, position, settings, error);
    tensor_layout tensor = {.role = field->dtype == COLLATE_TEXT ? ROLE_TEXT : ROLE_NUMBER,
                            .dtype = layout->choices[position].dtype,
                            .field = position};
    return add(layout, tensor, field->name, "", error);
}

static collate_status list_fields(batch_layout *layout, pipeline *pipeline,
                                  const transform_inputs *inputs, collate_error *error) {
    layout->fields = calloc(layout->field_count + 1, sizeof *layout->fields);
    layout->choices = calloc(layout->field_count + 1, sizeof *layout->choices);
    layout->uses = calloc((size_t)pipeline->node_count + 1, sizeof *layout->uses);
    if (!layout->fields || !layout->choices || !layout->uses)
        return FAIL_MEMORY(error);
    pipeline_describe(pipeline, inputs->fields, layout->fields);
    TRY(selection_make(layout->fields, layout->field_count, inputs->settings, layout->choices,
                       error));
    for (size_t i = 0; i < layout->field_count; i++)
        if (layout->choices[i].wanted)
            pipeline_need(pipeline, i);
    for (int i = 0; i < pipeline->node_count; i++) {
        const pipeline_node *node = &pipeline->nodes[i];
        layout->uses[i].tensor = -1;
        if (node->is_needed && node->op)
            layout->uses[node->input].feeds_ops = true;
    }
    return COLLATE_OK;
}

collate_status layout_make(batch_layout *layout, pipeline *pipeline, const transform_inputs *inputs,
                           collate_error *error) {
    const settings *settings = inputs->settings;
    *layout = (batch_layout){.pipeline = pipeline,
                             .field_count = pipeline->field_count,
                             .stored_count = inputs->field_count,
                             .audio = inputs->audio};
    TRY(list_fields(layout, pipeline, inputs, error));
    TRY(check_arrays(layout, "layout", &settings->layout, error));
    TRY(check_arrays(layout, "pad_value", &settings->pad_value, error));
    TRY(check_arrays(layout, "pad_to_multiple", &settings->pad_to_multiple, error));
    TRY(check_arrays(layout, "mask", &settings->mask, error));
    TRY(choose_length_field(layout, settings, error));

    layout->tensors = calloc(4 * layout->field_count + 4, sizeof *layout->tensors);
    if (!layout->tensors)
        return FAIL_MEMORY(error);
    for (size_t i = 0; i < layout->field_count; i++)
        if (layout->choices[i].wanted)
            TRY(add_field(layout, i, settings, error));
    TRY(add(layout, (tensor_layout){.role = ROLE_KEY, .dtype = COLLATE_TEXT}, "record_key", "",
            error));
    TRY(add(layout, (tensor_layout){.role = ROLE_INDEX, .dtype = COLLATE_INT64}, "record_index", "",
            error));
    return add(layout, (tensor_layout){.role = ROLE_VALID, .dtype = COLLATE_BOOL}, "record_valid",
               "", error);
}

collate_status layout_add_global_counts(batch_layout *layout, collate_error *error) {
    for (size_t i = 0; i < layout->field_count; i++) {
        const char *name = layout->fields[i].name;
        if (layout->choices[i].wanted && strcmp(name, "global_records") == 0)
            return REFUSE(error, "option global_counts: there is a field called %s already", name);
    }
    for (size_t i = 0, count = layout->tensor_count; i < count; i++) {
        size_t field = layout->tensors[i].field;
        tensor_layout total = {.role = ROLE_GLOBAL_LENGTH, .dtype = COLLATE_INT64, .field = field};
        if (layout->tensors[i].role == ROLE_ARRAY)
            TRY(add(layout, total, layout->fields[field].name, "_global_length", error));
    }
    return add(layout, (tensor_layout){.role = ROLE_GLOBAL_RECORDS, .dtype = COLLATE_INT64},
               "global_records", "", error);
}

void layout_set_shape(const batch_layout *layout, const tensor_layout *tensor, int64_t rows,
                      int64_t longest, int64_t sum, collate_tensor *out) {
    const collate_field *field = &layout->fields[tensor->field];
    int ndim = 0;
    if (tensor->layout == LAYOUT_PADDED)
        out->shape[ndim++] = rows;
    out->shape[ndim++] =
        tensor->layout == LAYOUT_PACKED ? sum : tensor_padded_length(tensor, longest);
    if (tensor->layout == LAYOUT_TIME_MAJOR)
        out->shape[ndim++] = rows;
    for (int i = 1; i < field->ndim && tensor->role == ROLE_ARRAY; i++)
        out->shape[ndim++] = field->shape[i];
    out->ndim = ndim;
}

void layout_free(batch_layout *layout) {
    for (size_t i = 0; i < layout->tensor_count; i++)
        free(layout->tensors[i].name);
    free(layout->tensors);
    free(layout->fields);
    free(layout->choices);
    free(layout->uses);
    *layout = (batch_layout){0};
}

/* ---- Room for the worst batch ------------------------------------------------------------- */

static int64_t longest_in(const batch_layout *layout, int bucket, size_t field) {
    const int64_t *longest = layout->bounds.longest;
    return longest ? longest[(size_t)bucket * layout->field_count + field]
                   : layout->fields[field].shape[0];
}

int64_t layout_longest(const batch_layout *layout, size_t field) {
    int64_t most = 0;
    for (int i = 0; i < layout->bounds.count; i++)
        most = size_max(most, longest_in(layout, i, field));
    return most;
}

/* The most that the lengths of one batch can add up to. */
static int64_t most_steps(const batch_layout *layout, size_t field) {
    int64_t most = 0;
    for (int i = 0; i < layout->bounds.count; i++)
        most = size_max(most, size_mul(layout->bounds.rows[i], longest_in(layout, i, field)));
    int64_t total = size_add(layout->fields[field].total_length, layout->fields[field].shape[0]);
    return layout->bounds.passes_totals ? most : size_min(most, total);
}

static int64_t most_padded_steps(const batch_layout *layout, const tensor_layout *tensor) {
    int64_t most = 0;
    for (int i = 0; i < layout->bounds.count; i++) {
        int64_t padded = tensor_padded_length(tensor, longest_in(layout, i, tensor->field));
        most = size_max(most, size_mul(layout->bounds.rows[i], padded));
    }
    return most;
}

static void add_table(batch_layout *layout, size_t row_bytes) {
    int64_t bytes = size_round_up(size_mul(layout->rows, (int64_t)row_bytes), PAD_ROW_ALIGNMENT);
    layout->stage_bytes = size_add(layout->stage_bytes, bytes);
}

static void size_array(batch_layout *layout, tensor_layout *tensor) {
    int64_t steps = tensor->layout == LAYOUT_PACKED ? most_steps(layout, tensor->field)
                                                    : most_padded_steps(layout, tensor);
    tensor->bytes = size_mul(size_mul(steps, tensor->width), dtype_size(tensor->dtype));

    add_table(layout, sizeof(pad_row));
    if (tensor->role != ROLE_ARRAY || layout_is_direct(layout, tensor))
        return;
    /* A row may bypass an op, so all that come before are staged too. */
    const pipeline *pipeline = layout->pipeline;
    for (int at = pipeline->fields[tensor->field].node; at >= 0; at = pipeline->nodes[at].input)
        layout->uses[at].is_staged = true;
}

int64_t layout_row_bytes(const batch_layout *layout, const pipeline_node *node) {
    if (node->op)
        return node->op->width * (int64_t)sizeof(float);
    const collate_field *field = &layout->fields[node->source];
    return field_width(field) * dtype_size(field->dtype);
}

static void size_node(batch_layout *layout, int position) {
    const pipeline *pipeline = layout->pipeline;
    const pipeline_node *node = &pipeline->nodes[position];
    if (node->op)
        add_table(layout,
                  sizeof(clip_row) + edits_count_masks(&node->op->edits) * sizeof(mask_span));
    if (node_writes_tensor(node))
        return;
    node_use *use = &layout->uses[position];
    size_t source = (size_t)node->source;
    int64_t rounding = !node->op && pipeline_augments(pipeline, source); /* of each row */
    int64_t steps = pipeline_most_before(pipeline, position, most_steps(layout, source));
    use->longest = size_add(
        pipeline_most_before(pipeline, position, layout_longest(layout, source)), rounding);
    use->most_bytes =
        size_mul(size_add(steps, rounding * layout->rows), layout_row_bytes(layout, node));
    int64_t room = size_add(use->most_bytes, layout->rows * PAD_ROW_ALIGNMENT);
    if (node->op)
        add_table(layout, sizeof(pad_row));
    if (use->is_staged && node->op) {
        use->scratch_at = size_round_up(layout->scratch_bytes, 64);
        layout->scratch_bytes = size_add(use->scratch_at, room);
    } else if (use->is_staged) {
        layout->stage_bytes = size_add(layout->stage_bytes, room);
    }
}

static void share(tensor_layout *tensor, int64_t bytes, int64_t *block_bytes) {
    tensor->at = *block_bytes;
    tensor->bytes = size_round_up(bytes, 64);
    *block_bytes = size_add(*block_bytes, tensor->bytes);
}

collate_status layout_size(batch_layout *layout, const batch_bounds *bounds, int64_t longest_key,
                           bool on_host, collate_error *error) {
    int64_t rows = 0;
    for (int i = 0; i < bounds->count; i++)
        rows = size_max(rows, bounds->rows[i]);
    layout->bounds = *bounds;
    layout->rows = rows;
    layout->on_host = on_host;
    for (size_t i = 0; i < layout->tensor_count; i++) {
        tensor_layout *tensor = &layout->tensors[i];
        const collate_field *field = &layout->fields[tensor->field];
        layout->name_bytes += (int64_t)strlen(tensor->name) + 1;
        if (role_has_op(tensor->role)) {
            size_array(layout, tensor);
        } else if (role_is_text(tensor->role)) {
            int64_t text = tensor->role == ROLE_KEY ? size_mul(rows, longest_key)
                                                    : most_steps(layout, tensor->field);
            share(tensor, size_add(text, rows * (1 + (int64_t)sizeof(char *))),
                  &layout->text_bytes);
        } else {
            share(tensor, (rows + 1) * dtype_size(tensor->dtype), &layout->number_bytes);
        }
        if (tensor->role == ROLE_OFFSETS && most_steps(layout, tensor->field) > INT32_MAX)
            return FAIL(error, COLLATE_ERROR_ARGUMENT,
                        "%" PRId64 " records of field \"%s\" can be too long for int32 offsets. "
                        "Make the batches smaller, or do not pack the field.",
                        rows, field->name);
    }
    for (int i = 0; i < layout->pipeline->node_count; i++)
        if (layout_handles(layout, i))
            size_node(layout, i);
    if (!on_host)
        layout->stage_bytes =
            size_add(layout->stage_bytes, size_add(layout->number_bytes, sizeof(pad_row)));
    return COLLATE_OK;
}

collate_status layout_prepare(batch_layout *layout, pipeline *pipeline, const backend *backend,
                              collate_error *error) {
    int64_t for_ops = 0;
    for (int i = 0; i < pipeline->node_count; i++) {
        const pipeline_node *node = &pipeline->nodes[i];
        node_use *use = &layout->uses[i];
        size_t source = (size_t)node->source;
        bool runs = node->is_needed && node->op;
        if (runs)
            TRY(pipeline_reserve(pipeline, i, backend, layout->rows, layout_longest(layout, source),
                                 most_steps(layout, source), error));
        if (!layout->on_host)
            continue;
        if (runs)
            for_ops = size_max(for_ops, backend->table->workspace_bytes(node->instance));
        if (use->feeds_ops || (runs && !node_writes_tensor(node))) {
            use->held_at = layout->held_bytes;
            int64_t bytes =
                size_round_up(size_mul(use->longest, layout_row_bytes(layout, node)), 64);
            layout->held_bytes = size_add(layout->held_bytes, bytes);
        }
    }
    layout->workspace_bytes = size_add(layout->held_bytes, for_ops);
    return COLLATE_OK;
}
