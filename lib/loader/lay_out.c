/* assembly_lay_out: all of a batch that can be made from the lengths alone. */
#include "base/convert.h"
#include "loader/assembly.h"

static int64_t length_of(const assembly *assembly, int64_t row, size_t field) {
    const batch_spec *spec = assembly->spec;
    return spec_length(spec, field,
                       assembly_source(assembly, row, spec_source(spec, field))->length);
}

static void place_rows(assembly *assembly, const tensor_spec *spec, const pad_op *op) {
    pad_row *rows = assembly_rows(assembly, op);
    size_t source = spec_source(assembly->spec, spec->field);
    const transform *transform = spec_transform(assembly->spec, spec);
    bool pads_itself =
        transform && transform_fixed_length(transform) && op->layout != LAYOUT_PACKED;
    int64_t begin = 0;
    for (int64_t i = 0; i < op->row_count; i++) {
        int64_t count = pads_itself ? op->span : length_of(assembly, i, spec->field) * spec->width;
        const row_source *values = assembly_source(assembly, i, source);
        rows[i] = (pad_row){values->address, begin, count, values->dtype};
        begin += spec->layout == LAYOUT_PACKED ? count : op->span;
    }
}

static void place_clips(assembly *assembly, const transform *transform, pad_op *op) {
    const transform_spec *spec = &transform->spec;
    const recipe *recipe = &assembly->recipe;
    op->transform = transform->instance;
    op->clips_at = assembly_take_stage(assembly, op->row_count * (int64_t)sizeof(clip_row));
    int64_t mask_bytes = (int64_t)(finishing_masks(&spec->finishing) * sizeof(mask_span));
    int64_t masks_at = assembly_take_stage(assembly, op->row_count * mask_bytes);
    clip_row *clips = assembly_clips(assembly, op);
    for (int64_t i = 0, before = 0; i < op->row_count; before += clips[i++].frames) {
        const row_source *values = assembly_source(assembly, i, transform->source);
        int64_t length = transform_length(transform, values->length);
        clips[i] = (clip_row){.source = values->address,
                              .length = values->length,
                              .dtype = values->dtype,
                              .frames = length,
                              .frames_before = before,
                              .own_frames = length,
                              .masks_at = masks_at + i * mask_bytes};
        if (spec->kind == TRANSFORM_FEATURES)
            clips[i].frames = spectrogram_frames(&spec->spectrogram, values->length);
        augment_frames(&assembly->spec->augment, spec, recipe->epoch, recipe->rows[i].record,
                       &clips[i], (mask_span *)(assembly->stage_memory + clips[i].masks_at));
    }
}

static void lay_out_array(assembly *assembly, size_t position) {
    const tensor_spec *spec = &assembly->spec->tensors[position];
    const collate_field *field = &assembly->spec->fields[spec->field];
    batch_tensor *entry = &assembly->batch->tensors[position];
    int64_t rows = assembly->recipe.count, sum = 0;
    int64_t longest = assembly->pad_to ? assembly->pad_to[spec->field] : 0;
    for (int64_t i = 0; i < rows; i++) {
        int64_t length = length_of(assembly, i, spec->field);
        longest = size_max(longest, length);
        sum += length;
    }
    int64_t padded = tensor_padded_length(spec, longest);
    spec_set_shape(assembly->spec, spec, rows, longest, sum, &entry->tensor);

    pad_op *op = &assembly->ops[position];
    *op = (pad_op){.out = entry->tensor.data,
                   .total = size_product(entry->tensor.shape, entry->tensor.ndim),
                   .span = padded * spec->width,
                   .width = spec->width,
                   .rows_at = assembly_take_stage(assembly, rows * (int64_t)sizeof(pad_row)),
                   .row_count = rows,
                   .pad_bits = spec->pad_bits,
                   .dtype = spec->dtype,
                   .layout = spec->layout,
                   .audio = field->is_audio,
                   .is_mask = spec->role == ROLE_MASK};
    place_rows(assembly, spec, op);
    if (spec_transform(assembly->spec, spec))
        place_clips(assembly, spec_transform(assembly->spec, spec), op);
    if (!spec_is_direct(assembly->spec, spec))
        assembly_add_to_job(assembly, op, entry->values->fence);
    if (op->is_mask)
        return;
    assembly->totals.output_bytes += op->total * dtype_size(op->dtype);
    assembly->totals.padding_bytes += (op->total - sum * spec->width) * dtype_size(op->dtype);
}

static void build_numbers(const assembly *assembly, const tensor_spec *spec,
                          collate_tensor *tensor) {
    void *out = assembly->batch->numbers + spec->at;
    const recipe *recipe = &assembly->recipe;
    if (spec->role == ROLE_GLOBAL_RECORDS || spec->role == ROLE_GLOBAL_LENGTH) {
        *(int64_t *)out = assembly->global_counts[spec - assembly->spec->tensors];
        tensor->ndim = 0;
        return;
    }
    int32_t *offsets = out;
    if (spec->role == ROLE_OFFSETS) {
        offsets[0] = 0;
        tensor->shape[0]++;
    }
    for (int64_t i = 0; i < recipe->count; i++) {
        const extent *value = assembly_extent(assembly, i, spec->field);
        switch (spec->role) {
        case ROLE_INDEX: ((int64_t *)out)[i] = recipe->rows[i].record; break;
        case ROLE_VALID: ((bool *)out)[i] = recipe->rows[i].valid; break;
        case ROLE_LENGTHS: ((int64_t *)out)[i] = length_of(assembly, i, spec->field); break;
        case ROLE_OFFSETS:
            offsets[i + 1] = offsets[i] + (int32_t)length_of(assembly, i, spec->field);
            break;
        default:
            convert_elements((char *)out + i * dtype_size(spec->dtype), spec->dtype, value->memory,
                             value->dtype, 1, false);
        }
    }
}

/* The text is copied, since a batch outlives its dataset. */
static void build_text(const assembly *assembly, const tensor_spec *spec, collate_tensor *tensor) {
    const char **strings = tensor->data;
    char *text = (char *)(strings + assembly->recipe.count);
    for (int64_t i = 0; i < assembly->recipe.count; i++) {
        const extent *value = assembly_extent(assembly, i, spec->field);
        const char *source = spec->role == ROLE_KEY ? assembly->keys[i] : value->memory;
        size_t length = spec->role == ROLE_KEY ? strlen(source) : (size_t)value->length;
        strings[i] = memcpy(text, source, length);
        text[length] = '\0';
        text += length + 1;
    }
}

/* The numbers cross the bus in the batch's one copy, as a single row of bytes. */
static void stage_numbers(assembly *assembly) {
    const collate_batch *batch = assembly->batch;
    int64_t bytes = assembly->spec->number_bytes;
    pad_op op = {.out = batch->device_numbers->memory,
                 .total = bytes,
                 .span = bytes,
                 .width = 1,
                 .rows_at = assembly_take_stage(assembly, sizeof(pad_row)),
                 .row_count = 1,
                 .dtype = COLLATE_UINT8};
    int64_t at = assembly_take_stage(assembly, bytes);
    *assembly_rows(assembly, &op) =
        (pad_row){assembly->stage_address + at, 0, bytes, COLLATE_UINT8};
    memcpy(assembly->stage_memory + at, batch->numbers, (size_t)bytes);
    assembly_add_to_job(assembly, &op, batch->device_numbers->fence);
}

void assembly_lay_out(assembly *assembly) {
    assembly->stage_used = 0;
    assembly->job_count = 0;
    assembly->totals = (assembly_totals){0};
    assembly_place_sources(assembly);
    for (size_t i = 0; i < assembly->spec->tensor_count; i++) {
        const tensor_spec *spec = &assembly->spec->tensors[i];
        collate_tensor *tensor = &assembly->batch->tensors[i].tensor;
        tensor->ndim = 1;
        tensor->shape[0] = assembly->recipe.count;
        if (role_has_op(spec->role))
            lay_out_array(assembly, i);
        else if (role_is_text(spec->role))
            build_text(assembly, spec, tensor);
        else
            build_numbers(assembly, spec, tensor);
    }
    if (assembly->batch->device_numbers)
        stage_numbers(assembly);
}
