#include "cpu/instance.h"

#include <stdlib.h>
#include <string.h>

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

static void convert_run(const row_job *job, const char *source, collate_dtype from, int64_t first,
                        int64_t count, float *into) {
    const op_spec *spec = job->instance->spec;
    op_call op = {.out = into,
                  .dtype = COLLATE_FLOAT32,
                  .audio =
                      spec->kind == OP_SUM ? spec->summing.is_audio : spec->kind != OP_FRAME_EDITS};
    if (count > 0)
        cpu_write(job->instance->kernels, &op, 0, source + first * dtype_size(from), from, count,
                  NULL);
}

void load_floats(const row_job *job, int64_t first, int64_t count, float *into) {
    convert_run(job, job->clip->source, (collate_dtype)job->clip->dtype, first, count, into);
}

/* Converts whole steps, a few at a time, unless one step is too wide for that. */
static void load_apart(const row_job *job, const op_term *audio, int channel, int64_t first,
                       int64_t count, float *into) {
    enum { ROOM = 1024 };
    float steps[ROOM] = {0};
    int64_t channels = audio->channels, run = size_max(ROOM / channels, 1);
    int64_t low = size_max(channel, 0), high = channel < 0 ? channels : channel + 1;
    float share = 1 / (float)(high - low);
    memset(into, 0, (size_t)count * sizeof *into);
    for (int64_t done = 0; done < count; done += run) {
        int64_t taken = size_min(run, count - done);
        for (int64_t from = low; from < high; from += ROOM) {
            int64_t some = size_min(high - from, ROOM);
            convert_run(job, audio->source, (collate_dtype)audio->dtype,
                        (first + done) * channels + from, (taken - 1) * channels + some, steps);
            for (int64_t each = 0; each < some; each++)
                for (int64_t i = 0; i < taken; i++)
                    into[done + i] += steps[i * channels + each] * share;
        }
    }
}

void load_channel(const row_job *job, const op_term *audio, int channel, int64_t first,
                  int64_t count, float *into) {
    int64_t before = size_min(size_max(-first, 0), count);
    int64_t inside = size_max(size_min(first + count, audio->length) - (first + before), 0);
    memset(into, 0, (size_t)before * sizeof *into);
    if (audio->channels == 1)
        convert_run(job, audio->source, (collate_dtype)audio->dtype, first + before, inside,
                    into + before);
    else
        load_apart(job, audio, channel, first + before, inside, into + before);
    memset(into + before + inside, 0, (size_t)(count - before - inside) * sizeof *into);
}

const float *view_mono(const row_job *job, const op_term *audio, int64_t first, int64_t count,
                       float *room) {
    if (audio->dtype == COLLATE_FLOAT32 && (uintptr_t)audio->source % sizeof(float) == 0)
        return (const float *)audio->source + first;
    convert_run(job, audio->source, (collate_dtype)audio->dtype, first, count, room);
    return room;
}

void put_channel(const row_job *job, int channel, int64_t first, int64_t count,
                 const float *values) {
    int64_t width = job->op->width;
    float *into = row_floats(job) + first * width + channel;
    if (width == 1)
        memcpy(into, values, (size_t)count * sizeof *values);
    else
        for (int64_t i = 0; i < count; i++)
            into[i * width] = values[i];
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
                      COLLATE_FLOAT32, run * op.width, NULL);
        else
            cpu_pad(job->instance->kernels, &op, at, run * op.width);
    }
}

static const cpu_op *const ops[OP_KINDS] = {
    [OP_SPECTRUM] = &spectrum_op, [OP_FEATURES] = &edits_op, [OP_FRAME_EDITS] = &edits_op,
    [OP_RESAMPLE] = &resample_op, [OP_SUM] = &sum_op,        [OP_CONVOLVE] = &convolve_op,
    [OP_GATHER] = &gather_op};

collate_status cpu_instance_create(const cpu_kernels *kernels, const op_spec *spec,
                                   op_instance **out, collate_error *error) {
    op_instance *instance = malloc(sizeof *instance);
    if (!instance)
        return FAIL_MEMORY(error);
    *instance = (op_instance){.kernels = kernels, .spec = spec};
    collate_status status = ops[spec->kind]->prepare(instance, error);
    if (status == COLLATE_OK)
        *out = instance;
    else
        cpu_instance_destroy(instance);
    return status;
}

void cpu_instance_destroy(op_instance *instance) {
    long_ffts_free(&instance->ffts);
    fft_plan_free(&instance->frames.fft);
    free(instance->frames.roots);
    free(instance->frames.int16_window);
    free(instance);
}

void cpu_run_row(const op_call *op, const char *stage, int64_t row, char *workspace) {
    const clip_row *clip = (const clip_row *)(stage + op->clips_at) + row;
    row_job job = {.instance = op->instance,
                   .op = op,
                   .position = row,
                   .row = (const pad_row *)(stage + op->rows_at) + row,
                   .clip = clip,
                   .spans = (const frame_span *)(stage + clip->spans_at),
                   .terms = (const op_term *)(stage + clip->terms_at)};
    ops[op->instance->spec->kind]->run(&job, workspace);
    if (op->layout != LAYOUT_PACKED)
        put_frames(&job, job.row->count / op->width, (op->span - job.row->count) / op->width, NULL);
}
