/* Measures each term, if its gain depends on that, and then adds them up, a run at a time. */
#include <string.h>

#include "base/convert.h"
#include "base/size.h"
#include "cpu/instance.h"

enum { RUN = 2048 }; /* values */

static int64_t steps_in_run(int64_t width) {
    return size_max(RUN / width, 1);
}

static collate_status prepare(op_instance *instance, collate_error *error) {
    (void)error;
    instance->workspace_bytes = floats_bytes(RUN + instance->spec->width);
    return COLLATE_OK;
}

/* Gives `*count` or fewer steps from `step` on, with the output's channels. */
static const float *load_run(const row_job *job, const op_term *term, int64_t step, int64_t *count,
                             float *values) {
    int64_t width = job->op->width, first = step % term->length;
    *count = size_min(size_min(*count, steps_in_run(width)), term->length - first);
    if (term->channel == CHANNELS_AS_THEY_ARE && term->channels == width) {
        op_term flat = {term->source, term->length * width, .dtype = term->dtype, .channels = 1};
        return view_mono(job, &flat, first * width, *count * width, values);
    }
    load_channel(job, term, term->channel, first, *count, values);
    for (int64_t i = width > 1 ? *count * width - 1 : 0; i > 0; i--)
        values[i] = values[i / width];
    return values;
}

static void measure_term(const row_job *job, const op_term *term, term_totals *totals,
                         float *room) {
    for (int64_t step = 0, count; step < term->count; step += count) {
        count = term->count - step;
        const float *values = load_run(job, term, step, &count, room);
        job->instance->kernels->lanes->total(values, count * job->op->width,
                                             job->instance->spec->summing.measure, totals);
    }
}

static void add_term(const row_job *job, const op_term *term, term_scale scale, bool adds,
                     float *room) {
    int64_t width = job->op->width;
    for (int64_t step = 0, count; step < term->count; step += count) {
        count = term->count - step;
        const float *values = load_run(job, term, step, &count, room);
        job->instance->kernels->lanes->add_term(row_floats(job) + (term->place + step) * width,
                                                values, count * width, scale, adds);
    }
}

static int64_t id_at(const op_term *term, int64_t position) {
    collate_dtype dtype = (collate_dtype)term->dtype;
    return element_as_integer(element_load(term->source, dtype, position), dtype);
}

/* An id that is listed twice counts once. */
static void add_ids(const row_job *job, const op_term *term) {
    for (int64_t i = 0; i < term->length; i++) {
        int64_t id = id_at(term, i), earlier = 0;
        while (id_at(term, earlier) != id)
            earlier++;
        if (earlier == i && id >= 0 && id < job->row->count)
            row_floats(job)[id] += term->gain;
    }
}

static void run(const row_job *job, char *workspace) {
    const op_spec *spec = job->instance->spec;
    const summing *how = &spec->summing;
    const op_term *terms = job->terms;
    float *room = take_floats(&workspace, RUN + spec->width);
    term_totals totals[MOST_TERMS] = {0};
    for (int i = 0; how->measure != MEASURE_NONE && i < spec->term_count; i++)
        measure_term(job, &terms[i], &totals[i], room);
    bool covers = !how->has_ids && terms->count == job->clip->frames && terms->gain != 0;
    if (!covers)
        memset(row_floats(job), 0, (size_t)job->row->count * sizeof(float));
    for (int i = 0; i < spec->term_count; i++) {
        if (how->has_ids)
            add_ids(job, &terms[i]);
        else if (terms[i].gain != 0)
            add_term(job, &terms[i], term_scale_of(how, terms, totals, i, spec->width),
                     i > 0 || !covers, room);
    }
}

const cpu_op sum_op = {prepare, run};
