#include "cpu/transform.h"

#include <stdlib.h>

#include "backend/framing.h"
#include "base/convert.h"
#include "base/size.h"
#include "cpu/rows.h"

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
    pad_op op = {.out = into,
                 .dtype = COLLATE_FLOAT32,
                 .audio = job->transform->spec->kind != TRANSFORM_FINISH};
    if (count > 0)
        cpu_write(job->transform->kernels, &op, 0, job->source + first * dtype_size(from), from,
                  count);
}

void put_frames(const row_job *job, int64_t first, int64_t count, const float *values) {
    pad_op op = *job->op;
    int64_t run = count;
    if (op.layout == LAYOUT_TIME_MAJOR) {
        run = 1;
        op.total = 0; /* other rows share these cache lines, so nothing must stream */
    }
    for (int64_t i = 0; i < count; i += run) {
        int64_t at = frame_place(&op, job->position, job->row->begin, first + i);
        if (values)
            cpu_write(job->transform->kernels, &op, at, (const char *)(values + i * op.width),
                      COLLATE_FLOAT32, run * op.width);
        else
            cpu_pad(job->transform->kernels, &op, at, run * op.width);
    }
}

static collate_status prepare(backend_transform *transform, collate_error *error) {
    transform_kind kind = transform->spec->kind;
    if (kind == TRANSFORM_FEATURES || kind == TRANSFORM_FINISH)
        finish_prepare(transform);
    if (kind == TRANSFORM_RESAMPLE)
        resample_prepare(transform);
    return kind == TRANSFORM_SPECTRUM   ? spectrum_prepare(transform, error)
           : kind == TRANSFORM_FEATURES ? spectrogram_prepare(transform, error)
                                        : COLLATE_OK;
}

collate_status cpu_transform_create(const cpu_kernels *kernels, const transform_spec *spec,
                                    backend_transform **out, collate_error *error) {
    backend_transform *transform = malloc(sizeof *transform);
    if (!transform)
        return FAIL_MEMORY(error);
    *transform = (backend_transform){.kernels = kernels, .spec = spec};
    collate_status status = prepare(transform, error);
    if (status == COLLATE_OK)
        *out = transform;
    else
        cpu_transform_destroy(transform);
    return status;
}

void cpu_transform_destroy(backend_transform *transform) {
    for (int i = 0; i < transform->spectrum.count; i++)
        fft_plan_free(&transform->spectrum.plans[i]);
    free(transform->spectrum.plans);
    fft_plan_free(&transform->frames.fft);
    free(transform->frames.roots);
    free(transform);
}

void cpu_transform_row(const pad_op *op, const char *stage, int64_t row, const char *source,
                       char *workspace) {
    const clip_row *clip = (const clip_row *)(stage + op->clips_at) + row;
    row_job job = {op->transform, op,
                   row,           (const pad_row *)(stage + op->rows_at) + row,
                   clip,          (const mask_span *)(stage + clip->masks_at),
                   source};
    switch (op->transform->spec->kind) {
    case TRANSFORM_SPECTRUM: spectrum_run(&job, workspace); break;
    case TRANSFORM_RESAMPLE: resample_run(&job, workspace); break;
    default: finish_run(&job, workspace);
    }
    if (op->layout != LAYOUT_PACKED)
        put_frames(&job, job.row->count / op->width, (op->span - job.row->count) / op->width, NULL);
}
