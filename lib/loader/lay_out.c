/* assembly_lay_out: all of a batch that can be made from the lengths alone. */
#include "base/convert.h"
#include "loader/assembly.h"

static int64_t take_stage(assembly *assembly, int64_t bytes) {
    int64_t at = assembly->stage_used;
    assembly->stage_used += size_round_up(bytes, PAD_ROW_ALIGNMENT);
    return at;
}

static void add_to_job(assembly *assembly, const pad_op *op, const block *output) {
    assembly->job_ops[assembly->job_count] = *op;
    assembly->job_fences[assembly->job_count++] = output->fence;
}

static void set_shape(collate_tensor *tensor, const tensor_spec *spec, const collate_field *field,
                      int64_t rows, int64_t padded, int64_t sum) {
    int ndim = 0;
    if (spec->layout == LAYOUT_PADDED)
        tensor->shape[ndim++] = rows;
    tensor->shape[ndim++] = spec->layout == LAYOUT_PACKED ? sum : padded;
    if (spec->layout == LAYOUT_TIME_MAJOR)
        tensor->shape[ndim++] = rows;
    for (int i = 1; i < field->ndim && spec->role == ROLE_ARRAY; i++)
        tensor->shape[ndim++] = field->shape[i];
    tensor->ndim = ndim;
}

static void place_rows(assembly *assembly, const tensor_spec *spec, const pad_op *op) {
    pad_row *rows = assembly_rows(assembly, op);
    bool staged = spec->role == ROLE_ARRAY && !spec_is_direct(assembly->spec, spec);
    int64_t begin = 0;
    for (int64_t i = 0; i < op->row_count; i++) {
        const extent *extent = assembly_extent(assembly, i, spec->field);
        int64_t count = extent->length * spec->width, bytes = count * dtype_size(extent->dtype);
        rows[i] = (pad_row){staged ? take_stage(assembly, bytes) : 0, begin, count, extent->dtype};
        begin += spec->layout == LAYOUT_PACKED ? count : op->span;
        if (spec->role == ROLE_ARRAY)
            assembly->totals.stored_bytes += bytes;
    }
}

static void lay_out_array(assembly *assembly, size_t position) {
    const tensor_spec *spec = &assembly->spec->tensors[position];
    const collate_field *field = &assembly->spec->fields[spec->field];
    batch_tensor *entry = &assembly->batch->tensors[position];
    int64_t rows = assembly->recipe.count, longest = 0, sum = 0;
    for (int64_t i = 0; i < rows; i++) {
        longest = size_max(longest, assembly_extent(assembly, i, spec->field)->length);
        sum += assembly_extent(assembly, i, spec->field)->length;
    }
    int64_t padded = size_round_up(longest, spec->multiple);
    set_shape(&entry->tensor, spec, field, rows, padded, sum);

    pad_op *op = &assembly->ops[position];
    *op = (pad_op){.out = entry->tensor.data,
                   .total = size_product(entry->tensor.shape, entry->tensor.ndim),
                   .span = padded * spec->width,
                   .width = spec->width,
                   .rows_at = take_stage(assembly, rows * (int64_t)sizeof(pad_row)),
                   .row_count = rows,
                   .pad_bits = spec->pad_bits,
                   .dtype = spec->dtype,
                   .layout = spec->layout,
                   .audio = field->is_audio,
                   .is_mask = spec->role == ROLE_MASK};
    place_rows(assembly, spec, op);
    if (!spec_is_direct(assembly->spec, spec))
        add_to_job(assembly, op, entry->values);
    if (op->is_mask)
        return;
    assembly->totals.output_bytes += op->total * dtype_size(op->dtype);
    assembly->totals.padding_bytes += (op->total - sum * spec->width) * dtype_size(op->dtype);
    if ((int)spec->field == assembly->spec->audio)
        assembly->totals.audio_samples = sum;
}

static void build_numbers(const assembly *assembly, const tensor_spec *spec,
                          collate_tensor *tensor) {
    void *out = assembly->batch->numbers + spec->at;
    const recipe *recipe = &assembly->recipe;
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
        case ROLE_LENGTHS: ((int64_t *)out)[i] = value->length; break;
        case ROLE_OFFSETS: offsets[i + 1] = offsets[i] + (int32_t)value->length; break;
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
                 .rows_at = take_stage(assembly, sizeof(pad_row)),
                 .row_count = 1,
                 .dtype = COLLATE_UINT8};
    pad_row row = {take_stage(assembly, bytes), 0, bytes, COLLATE_UINT8};
    *assembly_rows(assembly, &op) = row;
    memcpy(assembly->stage_memory + row.source, batch->numbers, (size_t)bytes);
    add_to_job(assembly, &op, batch->device_numbers);
}

void assembly_lay_out(assembly *assembly) {
    assembly->stage_used = 0;
    assembly->job_count = 0;
    assembly->totals = (assembly_totals){0};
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
