#include "cpu/instance.h"

#include <stdlib.h>

#include "backend/framing.h"
#include "base/convert.h"
#include "base/size.h"
#include "cpu/ops/pad.h"

int64_t floats_bytes(int64_t count) {
    return size_add(size_round_up(size_mul(count, sizeof(float)), VECTOR_BYTES), 2L * VECTOR_BYTES);
}

float *take_floats(char **workspace, int64_t count) {
    float *floats = (float *)(*workspace + VECTOR_BYTES);
    *workspace += floats_bytes(count);
    return floats;
}

void load_floats(const row_job *job, int64_t first, int64_t count, float *into) {
    collate_dtype from = (collate_dtype)job->clip->dtype;
    op_call op = {.out = into,
                  .dtype = COLLATE_FLOAT32,
                  .audio = job->instance->spec->kind != OP_FRAME_EDITS};
    if (count > 0)
        cpu_write(job->instance->kernels, &op, 0, job->source + first * dtype_size(from), from,
                  count);
}

void put_frames(const row_job *job, int64_t first, int64_t count, const float *values) {
    op_call op = *job->op;
    int64_t run = count;
    if (op.layout == LAYOUT_TIME_MAJOR) {
        run = 1;
        op.total = 0; /* other rows share these cache lines, so nothing must stream */
    }
    for (int64_t i = 0; i < count; i += run) {
        int64_t at = frame_place(&op, job->position, job->row->begin, first + i);
        if (values)
            cpu_write(job->instance->kernels, &op, at, (const char *)(values + i * op.width),
                      COLLATE_FLOAT32, run * op.width);
        else
            cpu_pad(job->instance->kernels, &op, at, run * op.width);
    }
}

static collate_status prepare(op_instance *instance, collate_error *error) {
    op_kind kind = instance->spec->kind;
    if (kind == OP_FEATURES || kind == OP_FRAME_EDITS)
        edits_prepare(instance);
    if (kind == OP_RESAMPLE)
        resample_prepare(instance);
    return kind == OP_SPECTRUM   ? spectrum_prepare(instance, error)
           : kind == OP_FEATURES ? spectrogram_prepare(instance, error)
                                 : COLLATE_OK;
}

collate_status cpu_instance_create(const cpu_kernels *kernels, const op_spec *spec,
                                   op_instance **out, collate_error *error) {
    op_instance *instance = malloc(sizeof *instance);
    if (!instance)
        return FAIL_MEMORY(error);
    *instance = (op_instance){.kernels = kernels, .spec = spec};
    collate_status status = prepare(instance, error);
    if (status == COLLATE_OK)
        *out = instance;
    else
        cpu_instance_destroy(instance);
    return status;
}

void cpu_instance_destroy(op_instance *instance) {
    for (int i = 0; i < instance->spectrum.count; i++)
        fft_plan_free(&instance->spectrum.plans[i]);
    free(instance->spectrum.plans);
    fft_plan_free(&instance->frames.fft);
    free(instance->frames.roots);
    free(instance);
}

void cpu_run_row(const op_call *op, const char *stage, int64_t row, const char *source,
                 char *workspace) {
    const clip_row *clip = (const clip_row *)(stage + op->clips_at) + row;
    row_job job = {op->instance, op,
                   row,          (const pad_row *)(stage + op->rows_at) + row,
                   clip,         (const mask_span *)(stage + clip->masks_at),
                   source};
    switch (op->instance->spec->kind) {
    case OP_SPECTRUM: spectrum_run(&job, workspace); break;
    case OP_RESAMPLE: resample_run(&job, workspace); break;
    default: edits_run(&job, workspace);
    }
    if (op->layout != LAYOUT_PACKED)
        put_frames(&job, job.row->count / op->width, (op->span - job.row->count) / op->width, NULL);
}
