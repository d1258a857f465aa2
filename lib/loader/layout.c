#include "loader/layout.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/convert.h"
#include "base/suggest.h"
#include "base/text.h"
#include "dataset/schema.h"
#include "loader/decoding.h"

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

collate_status layout_check_measure(const batch_layout *layout, const char *option, int field,
                                    collate_error *error) {
    int clock = pipeline_node_of(layout->pipeline, (size_t)field)->facts.clock;
    const char *view = NULL;
    for (size_t i = 0; i < layout->field_count; i++) {
        int its = pipeline_node_of(layout->pipeline, i)->facts.clock;
        if (layout->choices[i].wanted && its == clock)
            return COLLATE_OK;
        if (layout->choices[i].wanted && its > STORED_CLOCK)
            view = layout->fields[i].name;
    }
    if (!view)
        return COLLATE_OK;
    return REFUSE(
        error,
        "option %s would go by field \"%s\", but only \"%s\" is delivered, which has other "
        "lengths. Name that as length_field, and for a budget give batch_length.",
        option, layout->fields[field].name, view);
}

static collate_status choose_length_field(batch_layout *layout, const settings *settings,
                                          collate_error *error) {
    int chosen = fields_main_array(layout->fields, layout->field_count, layout->audio);
    if (settings->length_field)
        TRY(layout_find_array(layout, "length_field", settings->length_field, &chosen, error));
    if (settings->sort != SORT_NONE && chosen < 0)
        return REFUSE(error, "option sort: the records have no array to sort by");
    if (settings->sort != SORT_NONE && !settings->length_field)
        TRY(layout_check_measure(layout, "sort", chosen, error));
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

static collate_status add_packing(batch_layout *layout, size_t field, bool has_positions,
                                  collate_error *error) {
    const char *name = layout->fields[field].name;
    TRY(add(layout, (tensor_layout){.role = ROLE_OFFSETS, .dtype = COLLATE_INT32, .field = field},
            name, "_offsets", error));
    if (!has_positions)
        return COLLATE_OK;
    tensor_layout positions = {.role = ROLE_POSITIONS,
                               .dtype = COLLATE_INT64,
                               .field = field,
                               .layout = LAYOUT_PACKED,
                               .multiple = 1,
                               .width = 1};
    TRY(add(layout, positions, name, "_positions", error));
    return add(layout,
               (tensor_layout){.role = ROLE_MAX_LENGTH, .dtype = COLLATE_INT64, .field = field},
               name, "_max_length", error);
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
    const node_facts *facts = &pipeline_node_of(layout->pipeline, position)->facts;
    if (facts->is_computed && !facts->is_audio && !dtype_is_float(array.dtype))
        return REFUSE(error,
                      "option dtype: field \"%s\" is computed, so it must be a float, not %s", name,
                      collate_dtype_name(array.dtype));
    if (array.layout != LAYOUT_PACKED)
        array.least = facts->fixed_length;
    layout->uses[layout->pipeline->fields[position].node].tensor = (int)layout->tensor_count;
    if (padding)
        TRY(set_padding(&array, padding, error));
    TRY(add(layout, array, name, "", error));
    TRY(add(layout,
            (tensor_layout){.role = ROLE_LENGTHS, .dtype = COLLATE_INT64, .field = position}, name,
            "_lengths", error));
    bool has_positions = setting_find(&settings->positions, name);
    if (array.layout == LAYOUT_PACKED)
        return add_packing(layout, position, has_positions, error);
    if (has_positions)
        return REFUSE(error, "option positions: field \"%s\" is not packed. Set its layout.", name);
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

/* The draws follow the fields, so that the options fields and dtype can name them. */
static collate_status list_fields(batch_layout *layout, const settings *settings,
                                  collate_error *error) {
    const pipeline *pipeline = layout->pipeline;
    size_t count = layout->field_count + (size_t)pipeline->draw_count;
    size_t nodes = (size_t)pipeline->node_count;
    layout->fields = calloc(count + 1, sizeof *layout->fields);
    layout->choices = calloc(count + 1, sizeof *layout->choices);
    layout->uses = calloc(nodes + 1, sizeof *layout->uses);
    layout->lengths = calloc(2 * nodes + 1, sizeof *layout->lengths);
    layout->tensors = calloc(6 * count + 4, sizeof *layout->tensors);
    if (!layout->fields || !layout->choices || !layout->uses || !layout->lengths ||
        !layout->tensors)
        return FAIL_MEMORY(error);
    pipeline_describe(pipeline, layout->fields);
    for (int i = 0; i < pipeline->draw_count; i++)
        layout->fields[layout->field_count + (size_t)i] =
            (collate_field){.name = pipeline->draws[i].name, .dtype = pipeline->draws[i].dtype};
    for (size_t i = 0; i < nodes; i++)
        layout->uses[i].tensor = -1;
    return selection_make(layout->fields, count, settings, layout->choices, error);
}

static collate_status add_draw(batch_layout *layout, int position, collate_error *error) {
    const pipeline_draw *draw = &layout->pipeline->draws[position];
    if (layout->choices[layout->field_count + (size_t)position].dtype != draw->dtype)
        return REFUSE(error, "option dtype: the draw \"%s\" is always %s", draw->name,
                      collate_dtype_name(draw->dtype));
    return add(layout, (tensor_layout){.role = ROLE_DRAW, .dtype = draw->dtype, .draw = draw},
               draw->name, "", error);
}

collate_status layout_make(batch_layout *layout, const pipeline *pipeline, const settings *settings,
                           collate_error *error) {
    *layout = (batch_layout){.pipeline = pipeline,
                             .field_count = pipeline->field_count,
                             .audio = pipeline->audio,
                             .gpu_decode = settings->gpu_decode};
    TRY(list_fields(layout, settings, error));
    TRY(check_arrays(layout, "layout", &settings->layout, error));
    TRY(check_arrays(layout, "pad_value", &settings->pad_value, error));
    TRY(check_arrays(layout, "pad_to_multiple", &settings->pad_to_multiple, error));
    TRY(check_arrays(layout, "mask", &settings->mask, error));
    TRY(check_arrays(layout, "positions", &settings->positions, error));
    TRY(choose_length_field(layout, settings, error));

    for (size_t i = 0; i < layout->field_count; i++)
        if (layout->choices[i].wanted)
            TRY(add_field(layout, i, settings, error));
    for (int i = 0; i < pipeline->draw_count; i++)
        TRY(add_draw(layout, i, error));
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

static bool follows_field(tensor_role role) {
    return role == ROLE_POSITIONS || role == ROLE_MASK || role == ROLE_LENGTHS ||
           role == ROLE_OFFSETS || role == ROLE_MAX_LENGTH || role == ROLE_GLOBAL_LENGTH;
}

static collate_status check_rename(const batch_layout *layout, const setting_item *item,
                                   collate_error *error) {
    suggestion meant = {.word = item->field};
    const tensor_layout *tensor = layout->tensors, *end = tensor + layout->tensor_count;
    for (; tensor < end && strcmp(tensor->name, item->field) != 0; tensor++)
        suggest_offer(&meant, tensor->name);
    if (tensor == end) {
        error_set(error, COLLATE_ERROR_ARGUMENT, "option rename: the batch has no \"%s\".",
                  item->field);
        if (meant.best)
            error_append(error, " Did you mean \"%s\"?", meant.best);
        return COLLATE_ERROR_ARGUMENT;
    }
    if (tensor->role == ROLE_KEY || tensor->role == ROLE_INDEX || tensor->role == ROLE_VALID)
        return REFUSE(error, "option rename: every batch has \"%s\" under that name", item->field);
    if (!*item->text || !text_is_utf8(item->text))
        return REFUSE(error, "option rename: the new name of \"%s\" is empty or not UTF-8",
                      item->field);
    return COLLATE_OK;
}

static collate_status rename_tensor(const batch_layout *layout, tensor_layout *tensor,
                                    const setting_list *names, collate_error *error) {
    const setting_item *item = setting_find(names, tensor->name);
    if (!item && follows_field(tensor->role))
        item = setting_find(names, layout->fields[tensor->field].name);
    if (!item)
        return COLLATE_OK;
    char *name;
    if (asprintf(&name, "%s%s", item->text, tensor->name + strlen(item->field)) < 0)
        return FAIL_MEMORY(error);
    free(tensor->name);
    tensor->name = name;
    return COLLATE_OK;
}

collate_status layout_rename(batch_layout *layout, const settings *settings, collate_error *error) {
    const setting_list *names = &settings->rename;
    for (size_t i = 0; i < names->count; i++)
        TRY(check_rename(layout, &names->items[i], error));
    for (size_t i = 0; names->count > 0 && i < layout->tensor_count; i++) {
        TRY(rename_tensor(layout, &layout->tensors[i], names, error));
        for (size_t j = 0; j < i; j++)
            if (strcmp(layout->tensors[i].name, layout->tensors[j].name) == 0)
                return REFUSE(error, "option rename: the batch would have \"%s\" twice",
                              layout->tensors[i].name);
    }
    return COLLATE_OK;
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
    free(layout->lengths);
    *layout = (batch_layout){0};
}

/* ---- Room for the worst batch ------------------------------------------------------------- */

static const int64_t *longest_in(const batch_layout *layout, int bucket) {
    return bounds_longest(&layout->bounds, layout->pipeline, bucket);
}

int64_t layout_longest(const batch_layout *layout, size_t field) {
    int64_t most = 0;
    for (int i = 0; i < layout->bounds.count; i++)
        most = size_max(most, longest_in(layout, i)[layout_node(layout, field)]);
    return most;
}

int64_t bounds_sum(const batch_bounds *bounds, const pipeline *pipeline, int bucket, int node,
                   int64_t longest) {
    int64_t sum = size_mul(bounds->rows[bucket], longest);
    if (!bounds->sums || pipeline->nodes[node].facts.fixed_length)
        return sum;
    return size_min(sum,
                    bounds->sums[bucket * pipeline->node_count + pipeline_origin(pipeline, node)]);
}

/* A small dataset with one long record needs far less than a batch of that record. */
static int64_t within_total(const batch_layout *layout, int node, int64_t steps, int64_t longest) {
    if (layout->bounds.passes_totals)
        return steps;
    return size_min(steps, size_add(pipeline_total(layout->pipeline, node), longest));
}

/* The most that the lengths of one batch can add up to. */
static int64_t most_steps(const batch_layout *layout, size_t field) {
    int node = layout_node(layout, field);
    int64_t most = 0;
    for (int i = 0; i < layout->bounds.count; i++)
        most = size_max(most, bounds_sum(&layout->bounds, layout->pipeline, i, node,
                                         longest_in(layout, i)[node]));
    return within_total(layout, node, most, layout->fields[field].shape[0]);
}

static int64_t most_padded_steps(const batch_layout *layout, const tensor_layout *tensor) {
    int64_t most = 0;
    for (int i = 0; i < layout->bounds.count; i++) {
        int64_t longest = longest_in(layout, i)[layout_node(layout, tensor->field)];
        most =
            size_max(most, size_mul(layout->bounds.rows[i], tensor_padded_length(tensor, longest)));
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
    if (tensor->role == ROLE_POSITIONS) { /* all rows copy from one count, in the stage */
        int64_t bytes = size_mul(layout_longest(layout, tensor->field), sizeof(int32_t));
        layout->stage_bytes =
            size_add(layout->stage_bytes, size_round_up(bytes, PAD_ROW_ALIGNMENT));
    }
    if (tensor->role != ROLE_ARRAY || layout_is_direct(layout, tensor))
        return;
    /* A row that bypasses a node is padded from that node's input. */
    const pipeline_node *node = pipeline_node_of(layout->pipeline, tensor->field);
    for (; node->can_bypass; node = &layout->pipeline->nodes[node->inputs[0]])
        layout->uses[node->position].is_staged = true;
    layout->uses[node->position].is_staged = true;
}

static void bound_nodes(batch_layout *layout) {
    const pipeline *pipeline = layout->pipeline;
    int64_t *made = layout->lengths + pipeline->node_count;
    for (int bucket = 0; bucket < layout->bounds.count; bucket++) {
        pipeline_bound_made(pipeline, longest_in(layout, bucket), made);
        for (int i = 0; i < pipeline->node_count; i++) {
            node_use *use = &layout->uses[i];
            use->longest = size_max(use->longest, made[i]);
            use->sum =
                size_max(use->sum, bounds_sum(&layout->bounds, pipeline, bucket, i, made[i]));
        }
    }
    for (int i = 0; i < pipeline->node_count; i++) {
        node_use *use = &layout->uses[i];
        use->sum = within_total(layout, i, use->sum, use->longest);
        use->is_staged |= !layout->on_host;
    }
}

/* An op that keeps its input's type can have the stored one, or float32. */
static int64_t step_bytes(const pipeline_node *node) {
    int64_t size = dtype_size(node->records->fields[node->stored].dtype);
    if (node->op)
        size = node->op->kind == OP_GATHER ? size_max(size, sizeof(float)) : (int64_t)sizeof(float);
    return size_mul(node->facts.width, size);
}

static void size_node(batch_layout *layout, const pipeline_node *node) {
    const node_use *use = &layout->uses[node->position];
    if (node->op) {
        add_table(layout, sizeof(clip_row) + (size_t)node->op->term_count * sizeof(op_term));
        add_table(layout, op_count_spans(node->op) * sizeof(frame_span));
    }
    if (node->writes_tensor || (node->type && !node->op))
        return;
    if (node->op)
        add_table(layout, sizeof(pad_row));
    else
        decoding_size(layout, node);
    int64_t bytes = size_mul(use->sum, step_bytes(node));
    if (use->is_staged && node->op)
        layout->scratch_bytes =
            size_add(layout->scratch_bytes, size_add(bytes, layout->rows * HELD_ALIGNMENT));
    else if (use->is_staged)
        layout->piece_bytes =
            size_add(layout->piece_bytes, size_add(bytes, layout->rows * PAD_ROW_ALIGNMENT));
    else if (node->op || node->feeds_op)
        layout->held_bytes = size_add(
            layout->held_bytes,
            size_round_up(size_add(size_mul(use->longest, step_bytes(node)), HELD_ALIGNMENT),
                          HELD_ALIGNMENT));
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
    layout->decoded_nodes = 0;
    layout->name_bytes = layout->number_bytes = layout->text_bytes = 0;
    layout->piece_bytes = layout->stage_bytes = layout->scratch_bytes = layout->held_bytes = 0;
    const pipeline *pipeline = layout->pipeline;
    for (int i = 0; i < pipeline->node_count; i++)
        layout->uses[i] = (node_use){.tensor = layout->uses[i].tensor};
    if (!bounds->longest) {
        for (int i = 0; i < pipeline->node_count; i++)
            layout->lengths[i] = SIZE_HUGE;
        pipeline_bound(pipeline, layout->lengths);
        layout->bounds.longest = layout->lengths;
    }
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
            int64_t each = tensor->draw ? size_max(tensor->draw->width, 1) : 1;
            share(tensor, (rows + 1) * each * dtype_size(tensor->dtype), &layout->number_bytes);
        }
        if (tensor->role == ROLE_OFFSETS && most_steps(layout, tensor->field) > INT32_MAX)
            return FAIL(error, COLLATE_ERROR_ARGUMENT,
                        "%" PRId64 " records of field \"%s\" can be too long for int32 offsets. "
                        "Make the batches smaller, or do not pack the field.",
                        rows, field->name);
    }
    bound_nodes(layout);
    for (int i = 0; i < pipeline->needed_count; i++)
        size_node(layout, &pipeline->nodes[pipeline->needed[i]]);
    layout->stage_bytes = size_add(layout->stage_bytes, layout->piece_bytes);
    if (!on_host)
        layout->stage_bytes =
            size_add(layout->stage_bytes, size_add(layout->number_bytes, sizeof(pad_row)));
    return COLLATE_OK;
}

collate_status layout_prepare(batch_layout *layout, pipeline *pipeline, const backend *backend,
                              collate_error *error) {
    int64_t for_ops = 0;
    for (int i = 0; i < pipeline->needed_count; i++) {
        const pipeline_node *node = &pipeline->nodes[pipeline->needed[i]];
        if (!node->op)
            continue;
        const node_use *input = &layout->uses[node->inputs[0]];
        TRY(pipeline_reserve(pipeline, node->position, backend, layout->rows, input->longest,
                             input->sum, error));
        if (layout->on_host)
            for_ops = size_max(for_ops, backend->table->workspace_bytes(node->instance));
    }
    layout->workspace_bytes = size_add(layout->held_bytes, for_ops);
    return COLLATE_OK;
}
