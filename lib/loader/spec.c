#include "loader/spec.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/convert.h"
#include "dataset/schema.h"

#define REFUSE(error, ...) FAIL(error, COLLATE_ERROR_ARGUMENT, __VA_ARGS__)

static collate_status find_array(const batch_spec *spec, const char *option, const char *name,
                                 int *position, collate_error *error) {
    TRY(fields_find(spec->fields, spec->field_count, option, name, position, error));
    if (spec->fields[*position].ndim == 0)
        return REFUSE(error, "option %s: field \"%s\" is not an array", option, name);
    return COLLATE_OK;
}

static collate_status check_arrays(const batch_spec *spec, const char *option,
                                   const setting_list *list, collate_error *error) {
    int unused;
    for (size_t i = 0; i < list->count; i++)
        TRY(find_array(spec, option, list->items[i].field, &unused, error));
    return COLLATE_OK;
}

static collate_status choose_sort_field(batch_spec *spec, const settings *settings,
                                        collate_error *error) {
    int chosen = spec->audio;
    int64_t most = -1;
    for (size_t i = 0; i < spec->field_count && spec->audio < 0; i++) {
        const collate_field *field = &spec->fields[i];
        int64_t elements = size_mul(field->total_length, field_width(field));
        if (field->ndim > 0 && elements > most) {
            most = elements;
            chosen = (int)i;
        }
    }
    if (settings->length_field)
        TRY(find_array(spec, "length_field", settings->length_field, &chosen, error));
    if (settings->sort != SORT_NONE && chosen < 0)
        return REFUSE(error, "option sort: the records have no array to sort by");
    spec->sort_field = settings->sort == SORT_NONE ? -1 : chosen;
    return COLLATE_OK;
}

static collate_status add(batch_spec *spec, tensor_spec tensor, const char *name,
                          const char *suffix, collate_error *error) {
    if (asprintf(&tensor.name, "%s%s", name, suffix) < 0)
        return FAIL_MEMORY(error);
    spec->tensors[spec->tensor_count++] = tensor;
    for (size_t i = 0; *suffix && i < spec->field_count; i++)
        if (spec->choices[i].wanted && strcmp(spec->fields[i].name, tensor.name) == 0)
            return REFUSE(error,
                          "field \"%s\" has the name of a tensor that is made for field \"%s\". "
                          "Leave one of them out with the option fields.",
                          tensor.name, name);
    return COLLATE_OK;
}

static collate_status set_padding(tensor_spec *tensor, const setting_item *value,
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

static collate_status add_array(batch_spec *spec, size_t position, const settings *settings,
                                collate_error *error) {
    const char *name = spec->fields[position].name;
    const setting_item *layout = setting_find(&settings->layout, name);
    const setting_item *multiple = setting_find(&settings->pad_to_multiple, name);
    const setting_item *padding = setting_find(&settings->pad_value, name);
    bool masked = setting_find(&settings->mask, name);
    tensor_spec array = {.role = ROLE_ARRAY,
                         .dtype = spec->choices[position].dtype,
                         .field = position,
                         .layout = layout ? (pad_layout)layout->integer : LAYOUT_PADDED,
                         .multiple = multiple ? multiple->integer : 1,
                         .width = field_width(&spec->fields[position])};
    if (array.layout == LAYOUT_PACKED && (masked || array.multiple > 1))
        return REFUSE(error, "option %s: field \"%s\" is packed, so it has no padding",
                      masked ? "mask" : "pad_to_multiple", name);
    if (padding)
        TRY(set_padding(&array, padding, error));
    TRY(add(spec, array, name, "", error));
    TRY(add(spec, (tensor_spec){.role = ROLE_LENGTHS, .dtype = COLLATE_INT64, .field = position},
            name, "_lengths", error));
    if (array.layout == LAYOUT_PACKED)
        return add(spec,
                   (tensor_spec){.role = ROLE_OFFSETS, .dtype = COLLATE_INT32, .field = position},
                   name, "_offsets", error);
    tensor_spec mask = {.role = ROLE_MASK,
                        .dtype = COLLATE_BOOL,
                        .field = position,
                        .layout = array.layout,
                        .multiple = array.multiple,
                        .width = 1};
    return masked ? add(spec, mask, name, "_mask", error) : COLLATE_OK;
}

static collate_status add_field(batch_spec *spec, size_t position, const settings *settings,
                                collate_error *error) {
    const collate_field *field = &spec->fields[position];
    if (field->ndim > 0)
        return add_array(spec, position, settings, error);
    tensor_spec tensor = {.role = field->dtype == COLLATE_TEXT ? ROLE_TEXT : ROLE_NUMBER,
                          .dtype = spec->choices[position].dtype,
                          .field = position};
    return add(spec, tensor, field->name, "", error);
}

collate_status spec_make(batch_spec *spec, const settings *settings, collate_error *error) {
    TRY(check_arrays(spec, "layout", &settings->layout, error));
    TRY(check_arrays(spec, "pad_value", &settings->pad_value, error));
    TRY(check_arrays(spec, "pad_to_multiple", &settings->pad_to_multiple, error));
    TRY(check_arrays(spec, "mask", &settings->mask, error));
    TRY(choose_sort_field(spec, settings, error));

    spec->tensors = calloc(3 * spec->field_count + 3, sizeof *spec->tensors);
    if (!spec->tensors)
        return FAIL_MEMORY(error);
    for (size_t i = 0; i < spec->field_count; i++)
        if (spec->choices[i].wanted)
            TRY(add_field(spec, i, settings, error));
    TRY(add(spec, (tensor_spec){.role = ROLE_KEY, .dtype = COLLATE_TEXT}, "record_key", "", error));
    TRY(add(spec, (tensor_spec){.role = ROLE_INDEX, .dtype = COLLATE_INT64}, "record_index", "",
            error));
    return add(spec, (tensor_spec){.role = ROLE_VALID, .dtype = COLLATE_BOOL}, "record_valid", "",
               error);
}

/* The most that the lengths of one batch can add up to. */
static int64_t most_steps(const collate_field *field, int64_t rows) {
    return size_min(size_mul(rows, field->shape[0]),
                    size_add(field->total_length, field->shape[0]));
}

static void size_array(batch_spec *spec, tensor_spec *tensor) {
    const collate_field *field = &spec->fields[tensor->field];
    int64_t steps = tensor->layout == LAYOUT_PACKED
                        ? most_steps(field, spec->rows)
                        : size_mul(spec->rows, size_round_up(field->shape[0], tensor->multiple));
    tensor->bytes = size_mul(size_mul(steps, tensor->width), dtype_size(tensor->dtype));

    int64_t staged = spec->rows * (int64_t)sizeof(pad_row);
    if (tensor->role == ROLE_ARRAY && !spec_is_direct(spec, tensor)) {
        int64_t elements = size_mul(most_steps(field, spec->rows), tensor->width);
        staged = size_add(staged + spec->rows * PAD_ROW_ALIGNMENT,
                          size_mul(elements, dtype_size(field->dtype)));
    }
    spec->stage_bytes = size_add(spec->stage_bytes, staged);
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
            return REFUSE(error,
                          "%" PRId64 " records of field \"%s\" can be too long for int32 offsets. "
                          "Lower batch_size, or do not pack the field.",
                          rows, field->name);
    }
    if (!on_host)
        spec->stage_bytes =
            size_add(spec->stage_bytes, size_add(spec->number_bytes, sizeof(pad_row)));
    return COLLATE_OK;
}

void spec_free(batch_spec *spec) {
    for (size_t i = 0; i < spec->tensor_count; i++)
        free(spec->tensors[i].name);
    free(spec->tensors);
    spec->tensors = NULL;
    spec->tensor_count = 0;
}
