#include "loader/spec.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/convert.h"
#include "dataset/schema.h"

collate_status spec_find_array(const batch_spec *spec, const char *option, const char *name,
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
        TRY(spec_find_array(spec, option, list->items[i].field, &unused, error));
    return COLLATE_OK;
}

static collate_status choose_length_field(batch_spec *spec, const settings *settings,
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
        TRY(spec_find_array(spec, "length_field", settings->length_field, &chosen, error));
    if (settings->sort != SORT_NONE && chosen < 0)
        return REFUSE(error, "option sort: the records have no array to sort by");
    spec->length_field = chosen;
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
    const transform *transform = spec->uses[position].transform;
    if (transform && !dtype_is_float(array.dtype))
        return REFUSE(error,
                      "option dtype: field \"%s\" is computed, so it must be a float, not %s", name,
                      collate_dtype_name(array.dtype));
    if (transform && array.layout != LAYOUT_PACKED)
        array.least = transform_fixed_length(transform);
    spec->uses[position].array = (int)spec->tensor_count;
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
                        .least = array.least,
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

static void add_computed(batch_spec *spec, transform *transform) {
    size_t at = 0;
    while (at < spec->field_count && strcmp(spec->fields[at].name, transform->name) != 0)
        at++;
    spec->field_count += at == spec->field_count;
    spec->fields[at] = transform_field(transform, &spec->fields[transform->source]);
    spec->uses[at].transform = transform;
}

static collate_status list_fields(batch_spec *spec, const collate_field *stored,
                                  const settings *settings, collate_error *error) {
    size_t count = spec->field_count;
    spec->fields = calloc(count + TRANSFORM_COUNT, sizeof *spec->fields);
    spec->choices = calloc(count + TRANSFORM_COUNT, sizeof *spec->choices);
    spec->uses = calloc(count + TRANSFORM_COUNT, sizeof *spec->uses);
    if (!spec->fields || !spec->choices || !spec->uses)
        return FAIL_MEMORY(error);
    memcpy(spec->fields, stored, count * sizeof *stored);
    TRY(transforms_define(spec->transforms, settings, stored, count, spec->audio, error));
    for (int i = 0; i < TRANSFORM_FOR_SPEED; i++)
        if (spec->transforms->items[i].is_defined)
            add_computed(spec, &spec->transforms->items[i]);
    if (spec->audio >= 0 && spec->uses[spec->audio].transform)
        return REFUSE(error, "option audio_field: field \"%s\" is to be computed",
                      stored[spec->audio].name);
    TRY(selection_make(spec->fields, spec->field_count, settings, spec->choices, error));
    for (size_t i = 0; i < spec->field_count; i++) {
        field_use *source = &spec->uses[spec_source(spec, i)];
        source->is_read |= spec->choices[i].wanted;
        source->is_source |= spec->choices[i].wanted && spec->uses[i].transform;
        spec->uses[i].array = -1;
    }
    return COLLATE_OK;
}

collate_status spec_make(batch_spec *spec, const collate_field *stored, size_t count, int audio,
                         transforms *transforms, const settings *settings, collate_error *error) {
    *spec = (batch_spec){.field_count = count,
                         .transforms = transforms,
                         .augment = {(uint64_t)settings->seed, .field = -1,
                                     .time_mask_width = settings->time_mask_width,
                                     .freq_mask_width = settings->freq_mask_width,
                                     .time_warp = settings->time_warp},
                         .audio = audio};
    TRY(list_fields(spec, stored, settings, error));
    TRY(check_arrays(spec, "layout", &settings->layout, error));
    TRY(check_arrays(spec, "pad_value", &settings->pad_value, error));
    TRY(check_arrays(spec, "pad_to_multiple", &settings->pad_to_multiple, error));
    TRY(check_arrays(spec, "mask", &settings->mask, error));
    TRY(choose_length_field(spec, settings, error));

    spec->tensors = calloc(4 * spec->field_count + 4, sizeof *spec->tensors);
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

collate_status spec_add_global_counts(batch_spec *spec, collate_error *error) {
    for (size_t i = 0; i < spec->field_count; i++) {
        const char *name = spec->fields[i].name;
        if (spec->choices[i].wanted && strcmp(name, "global_records") == 0)
            return REFUSE(error, "option global_counts: there is a field called %s already", name);
        tensor_spec total = {.role = ROLE_GLOBAL_LENGTH, .dtype = COLLATE_INT64, .field = i};
        if (spec->uses[i].array >= 0)
            TRY(add(spec, total, name, "_global_length", error));
    }
    return add(spec, (tensor_spec){.role = ROLE_GLOBAL_RECORDS, .dtype = COLLATE_INT64},
               "global_records", "", error);
}

void spec_set_shape(const batch_spec *spec, const tensor_spec *tensor, int64_t rows,
                    int64_t longest, int64_t sum, collate_tensor *out) {
    const collate_field *field = &spec->fields[tensor->field];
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

void spec_free(batch_spec *spec) {
    for (size_t i = 0; i < spec->tensor_count; i++)
        free(spec->tensors[i].name);
    free(spec->tensors);
    free(spec->fields);
    free(spec->choices);
    free(spec->uses);
    *spec = (batch_spec){0};
}
