/* assembly_place_sources: where the back end finds each row's values. They are in the stage, or
 * resident, or come out of the resampler; and a crop narrows them first. */
#include "loader/assembly.h"
#include "loader/resident.h"

/* `*kept` walks through the record's resident values. */
static void place_value(assembly *assembly, int64_t row, size_t field, const char **kept) {
    const batch_spec *spec = assembly->spec;
    const collate_field *info = &spec->fields[field];
    extent *value = assembly_extent(assembly, row, field);
    row_source *source = assembly_source(assembly, row, field);
    const char *resident = value->memory ? NULL : *kept;
    if (resident)
        *kept += size_round_up(extent_bytes(value, info), PAD_ROW_ALIGNMENT);

    excerpt cut = {0, value->length, value->length, -1};
    if ((int)field == spec->augment.field) {
        cut = augment_excerpt(&spec->augment, assembly->recipe.epoch,
                              assembly->recipe.rows[row].record, value->length);
        extent_narrow(value, info, cut.first, cut.count);
    }
    *source = (row_source){resident ? resident + value->skipped_bytes : NULL, cut.length,
                           value->dtype, cut.speed, .staged_at = -1};
    if (resident && spec->on_host) {
        value->memory = resident;
    } else if (!resident && spec->uses[field].is_staged) {
        source->staged_at = assembly_take_stage(assembly, extent_bytes(value, info));
        source->address = assembly->stage_address + source->staged_at;
    }
    assembly->totals.stored_bytes += extent_bytes(value, info);
    assembly->totals.audio_samples += (int)field == spec->audio ? cut.length : 0;
}

/* Its op comes first in the job, and the ops after it read float32 rows from its output. */
static void place_resampled(assembly *assembly) {
    const batch_spec *spec = assembly->spec;
    size_t field = (size_t)spec->augment.field;
    int64_t count = assembly->recipe.count;
    pad_op *op = &assembly->resample;
    *op = (pad_op){.out = assembly->resampled,
                   .width = 1,
                   .rows_at = assembly_take_stage(assembly, count * (int64_t)sizeof(pad_row)),
                   .row_count = count,
                   .dtype = COLLATE_FLOAT32,
                   .layout = LAYOUT_PACKED,
                   .transform = spec->transforms->items[TRANSFORM_FOR_SPEED].instance,
                   .clips_at = assembly_take_stage(assembly, count * (int64_t)sizeof(clip_row))};
    for (int64_t i = 0; i < count; i++) {
        row_source *source = assembly_source(assembly, i, field);
        assembly_clips(assembly, op)[i] =
            (clip_row){source->address, assembly_extent(assembly, i, field)->length, source->dtype,
                       .speed = size_max(source->speed, 0)};
        assembly_rows(assembly, op)[i] =
            (pad_row){.begin = op->total, .count = source->speed < 0 ? 0 : source->length};
        if (source->speed < 0)
            continue;
        source->dtype = COLLATE_FLOAT32;
        op->span = size_max(op->span, source->length);
        if (assembly->resampled) { /* or else a worker keeps the row in its workspace */
            source->address = (const char *)((float *)assembly->resampled + op->total);
            op->total += size_round_up(source->length, PAD_ROW_ALIGNMENT / sizeof(float));
        }
    }
    if (!spec->on_host)
        assembly_add_to_job(assembly, op, assembly->resampled_fence);
}

void assembly_place_sources(assembly *assembly) {
    const batch_spec *spec = assembly->spec;
    for (int64_t row = 0; row < assembly->recipe.count; row++) {
        const char *kept = assembly->resident ? resident_find(assembly->resident,
                                                              assembly->recipe.rows[row].record)
                                              : NULL;
        assembly->totals.resident_rows += kept != NULL;
        for (size_t field = 0; field < spec->field_count; field++)
            if (spec_reads_array(spec, field))
                place_value(assembly, row, field, &kept);
    }
    if (spec->augment.speeds)
        place_resampled(assembly);
}
