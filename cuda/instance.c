#include "instance.h"

#include <math.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "base/size.h"
#include "fft.h"
#include "kernels.h"

enum {
    MOST_ALLOCATIONS = 12,
    FRAME_PLANS = 5, /* each for half as many frames, so that a last chunk wastes little */
    SMALLEST_SPECTRUM = 4096,
    SMALLEST_CONVOLUTION = 16384, /* or a group's slots would be too little work for its launches */
    LEAST_CHUNK_BYTES = 2 << 20   /* below this, launches cost more than missing the cache */
};

struct op_instance {
    const op_spec *spec;
    cudaStream_t stream;
    /* Batches share the scratch memory, so one's kernels must not get between another's. */
    pthread_mutex_t lock;
    int64_t chunk_points; /* that the FFTs work on at a time */
    op_job job;           /* what is the same for every batch */
    fft_set ffts;
    float2 *host_roots; /* after a failure, their copy may still be queued */
    resampler *ratios;
    float *ratio_weights;
    void *allocations[MOST_ALLOCATIONS];
    int allocation_count;
};

/* ---- Preparing an instance ---------------------------------------------------------------- */

/* Device memory for `count` items, with the host's `values` or else zeros. `pointer` is the address
 * of any pointer. `values` must last as long as the instance. */
static cudaError_t place(op_instance *self, void *pointer, const void *values, int64_t count,
                         size_t size) {
    void *memory = NULL;
    size_t bytes = (size_t)size_mul(count, (int64_t)size);
    if (bytes > 0) {
        CUDA_TRY(cudaMalloc(&memory, bytes));
        self->allocations[self->allocation_count++] = memory;
        CUDA_TRY(values
                     ? cudaMemcpyAsync(memory, values, bytes, cudaMemcpyHostToDevice, self->stream)
                     : cudaMemsetAsync(memory, 0, bytes, self->stream));
        CUDA_TRY(cudaStreamSynchronize(self->stream));
    }
    memcpy(pointer, &memory, sizeof memory);
    return cudaSuccess;
}

static cudaError_t place_roots(op_instance *self) {
    const spectrogram *gram = &self->spec->spectrogram;
    int count = spectrogram_points(gram) / 2 + 1;
    float2 *roots = self->host_roots = malloc((size_t)count * sizeof *roots);
    if (!roots)
        return cudaErrorMemoryAllocation;
    for (int k = 0; k < count; k++) {
        double angle = -2 * M_PI * k / gram->n_fft;
        roots[k] = (float2){(float)cos(angle), (float)sin(angle)};
    }
    return place(self, &self->job.roots, roots, count, sizeof *roots);
}

static cudaError_t prepare_edits(op_instance *self) {
    const op_spec *spec = self->spec;
    const frame_edits *steps = &spec->edits;
    op_job *job = &self->job;
    job->steps = *steps;
    if (steps->moments)
        CUDA_TRY(place(self, &job->steps.moments, steps->moments, spec->width, 2 * sizeof(float)));
    if (steps->range != 0)
        CUDA_TRY(place(self, &job->peaks, NULL, spec->rows, PEAK_SLICES * sizeof(float)));
    if (edits_need_moments(steps))
        CUDA_TRY(place(self, &job->moments, NULL, spec->rows * spec->width, 2 * sizeof(float)));
    /* Never NULL, which would leave Whisper's silence for empty clips unwritten. */
    int64_t frames = size_max(op_most_frames(spec), 1);
    if (spec->kind == OP_FEATURES && edits_need_record(steps))
        CUDA_TRY(place(self, &job->frames, NULL, size_mul(frames, spec->width), sizeof(float)));
    return edits_load();
}

static cudaError_t prepare_spectrogram(op_instance *self) {
    const spectrogram *gram = &self->spec->spectrogram;
    op_job *job = &self->job;
    job->gram = *gram;
    CUDA_TRY(place(self, &job->gram.window, gram->window, gram->n_fft, sizeof(float)));
    CUDA_TRY(
        place(self, &job->gram.filters, gram->filters, gram->filter_count, sizeof(mel_filter)));
    CUDA_TRY(place(self, &job->gram.weights, gram->weights, gram->weight_count, sizeof(float)));
    CUDA_TRY(place_roots(self));

    int points = spectrogram_points(gram);
    int frames =
        (int)size_max(size_min(self->chunk_points / points, op_most_frames(self->spec)), 1);
    CUDA_TRY(place(self, &job->points, NULL, (int64_t)frames * points, sizeof(float2)));
    for (int i = 0; i < FRAME_PLANS && frames >> i > 0; i++)
        CUDA_TRY(fft_add(&self->ffts, points, frames >> i));
    CUDA_TRY(frames_load(gram));
    CUDA_TRY(bins_load());
    return prepare_edits(self);
}

/* Powers of two, each with as many slots as fit into a chunk. */
static cudaError_t prepare_spectrum(op_instance *self) {
    int64_t most = 0, most_slots = size_min(self->spec->rows, MOST_SPECTRUM_SLOTS);
    for (int64_t size = SMALLEST_SPECTRUM;; size *= 2) {
        int64_t slots = size_max(size_min(self->chunk_points / (2 * size), most_slots), 1);
        CUDA_TRY(fft_add(&self->ffts, (int)size, (int)slots));
        most = size_max(most, 2 * size * slots);
        if (size >= spectrum_points(self->spec->longest))
            break;
    }
    CUDA_TRY(place(self, &self->job.points, NULL, most, sizeof(float2)));
    return spectrum_load();
}

static cudaError_t prepare_resampling(op_instance *self) {
    const resampling *all = &self->spec->resampling;
    CUDA_TRY(place(self, &self->ratios, all->ratios, all->count, sizeof(resampler)));
    CUDA_TRY(place(self, &self->ratio_weights, all->weights, all->weight_count, sizeof(float)));
    return resample_load();
}

static cudaError_t prepare_sum(op_instance *self) {
    const op_spec *spec = self->spec;
    if (spec->summing.measure != MEASURE_NONE)
        CUDA_TRY(place(self, &self->job.totals, NULL, spec->rows * spec->term_count,
                       TERM_SLICES * sizeof(term_totals)));
    return sum_load();
}

/* One size serves all, so that a record's rounding does not depend on its batch. */
static cudaError_t prepare_convolve(op_instance *self) {
    const op_spec *spec = self->spec;
    int64_t size = SMALLEST_CONVOLUTION;
    while (size < 2 * spec->longest_response)
        size *= 2;
    int64_t slots = size_max(size_min(self->chunk_points / (2 * size), MOST_SPECTRUM_SLOTS), 1);
    CUDA_TRY(fft_add(&self->ffts, (int)size, (int)slots));
    CUDA_TRY(place(self, &self->job.points, NULL, 2 * size * slots, sizeof(float2)));
    CUDA_TRY(
        place(self, &self->job.responses, NULL, spec->rows * spec->width, sizeof(response_facts)));
    return convolve_load();
}

static cudaError_t prepare_gather(op_instance *self) {
    (void)self;
    return gather_load();
}

/* ---- Queueing a batch. `host` is the host's copy of the stage ----------------------------- */

static const clip_row *clips_of(const op_job *job, const char *host) {
    return (const clip_row *)(host + job->op.clips_at);
}

static cudaError_t queue_spectrogram(const op_instance *self, const op_job *job, const char *host) {
    const clip_row *last = &clips_of(job, host)[job->op.row_count - 1];
    const fft_plan *plan = self->ffts.plans, *smallest = plan + self->ffts.count - 1;
    int64_t total = last->frames_before + last->frames, first = 0;
    do {
        int count = (int)size_min(total - first, plan->batch);
        while (plan < smallest && plan[1].batch >= count)
            plan++;
        if (count > 0) {
            CUDA_TRY(frames_launch(job, first, count, self->stream));
            CUDA_TRY(fft_forward(plan, job->points));
        }
        CUDA_TRY(bins_launch(job, first, count, first == 0, self->stream));
        first += count;
    } while (first < total);
    return job->frames ? edits_launch(job, self->stream) : cudaSuccess;
}

/* Convolves the first `count` slots with their filters, and leaves the conjugates. */
static cudaError_t queue_products(const op_instance *self, const fft_plan *plan, int count) {
    float2 *points = self->job.points;
    int64_t filters_at = (int64_t)plan->points * plan->batch;
    CUDA_TRY(fft_forward(plan, points));
    CUDA_TRY(fft_forward(plan, points + filters_at));
    CUDA_TRY(multiply_launch(points, filters_at, plan->points, count, self->stream));
    return fft_forward(plan, points);
}

static cudaError_t queue_group(const op_instance *self, const op_job *job, const fft_plan *plan,
                               const spectrum_group *group) {
    CUDA_TRY(spectrum_launch(job, group, SPECTRUM_CHIRP, self->stream));
    CUDA_TRY(queue_products(self, plan, group->count));
    return spectrum_launch(job, group, SPECTRUM_MAGNITUDE, self->stream);
}

/* A row goes through the smallest plan that holds it, whatever else is in its batch. */
static cudaError_t queue_spectra(const op_instance *self, const op_job *job, const char *host) {
    const clip_row *clips = clips_of(job, host);
    const fft_plan *plan = self->ffts.plans, *end = plan + self->ffts.count;
    for (int64_t smaller = 0; plan < end; smaller = plan++->points) {
        spectrum_group group = {plan->points, .filters_at = (int64_t)plan->points * plan->batch};
        for (int row = 0; row < job->op.row_count; row++) {
            int64_t points = spectrum_points(clips[row].length);
            if (points > smaller && points <= plan->points)
                group.rows[group.count++] = row;
            if (group.count == plan->batch || (group.count > 0 && row + 1 == job->op.row_count)) {
                CUDA_TRY(queue_group(self, job, plan, &group));
                group.count = 0;
            }
        }
    }
    return cudaSuccess;
}

static cudaError_t queue_stretches(const op_instance *self, const op_job *job,
                                   convolve_group *group) {
    CUDA_TRY(convolve_launch(job, group, CONVOLVE_LOAD, self->stream));
    CUDA_TRY(queue_products(self, self->ffts.plans, group->count));
    CUDA_TRY(convolve_launch(job, group, CONVOLVE_STORE, self->stream));
    group->count = 0;
    return cudaSuccess;
}

static cudaError_t queue_convolve(const op_instance *self, const op_job *job, const char *host) {
    const fft_plan *plan = self->ffts.plans;
    convolve_group group = {plan->points, .filters_at = (int64_t)plan->points * plan->batch};
    int width = (int)job->op.width;
    CUDA_TRY(responses_launch(job, self->stream));
    for (int row = 0; row < job->op.row_count; row++) {
        const clip_row *clip = &clips_of(job, host)[row];
        int64_t taps = ((const op_term *)(host + clip->terms_at))[1].length;
        int64_t pairs = size_ceil_div(clip->frames, 2 * (plan->points - taps + 1));
        for (int64_t i = 0; i < pairs * width; i++) {
            group.slots[group.count++] = (convolve_slot){row, (int)(i % width), (int)(i / width)};
            if (group.count == plan->batch)
                CUDA_TRY(queue_stretches(self, job, &group));
        }
    }
    if (group.count > 0)
        CUDA_TRY(queue_stretches(self, job, &group));
    return rescale_launch(job, self->stream);
}

static cudaError_t queue_resampling(const op_instance *self, const op_job *job, const char *host) {
    (void)host;
    return resample_launch(job, &self->spec->resampling, self->ratios, self->ratio_weights,
                           self->stream);
}

/* ---- The table ---------------------------------------------------------------------------- */

static const struct {
    cudaError_t (*prepare)(op_instance *self);
    cudaError_t (*queue)(const op_instance *self, const op_job *job, const char *host);
    cudaError_t (*launch)(const op_job *job,
                          cudaStream_t stream); /* if that is all there is to it */
    bool needs_fft;
} ops[OP_KINDS] = {[OP_SPECTRUM] = {prepare_spectrum, queue_spectra, .needs_fft = true},
                   [OP_FEATURES] = {prepare_spectrogram, queue_spectrogram, .needs_fft = true},
                   [OP_FRAME_EDITS] = {prepare_edits, .launch = edits_launch},
                   [OP_RESAMPLE] = {prepare_resampling, .queue = queue_resampling},
                   [OP_SUM] = {prepare_sum, .launch = sum_launch},
                   [OP_CONVOLVE] = {prepare_convolve, queue_convolve, .needs_fft = true},
                   [OP_GATHER] = {prepare_gather, .launch = gather_launch}};

/* A chunk takes at most a third of the L2 cache, whose halves can each hold a copy of a line. */
static cudaError_t prepare(op_instance *self, int device) {
    const op_spec *spec = self->spec;
    int cache_bytes;
    CUDA_TRY(cudaDeviceGetAttribute(&cache_bytes, cudaDevAttrL2CacheSize, device));
    self->chunk_points = LEAST_CHUNK_BYTES / sizeof(float2);
    while (2 * self->chunk_points * (int64_t)sizeof(float2) <= cache_bytes / 3)
        self->chunk_points *= 2;
    self->job = (op_job){.term_count = spec->term_count,
                         .sum = spec->summing,
                         .gather = spec->gathering,
                         .shifts_to_peak = spec->shifts_to_peak};
    CUDA_TRY(ops[spec->kind].prepare(self));
    CUDA_TRY(fft_start(&self->ffts, self->job.points, self->stream));
    return cudaStreamSynchronize(self->stream);
}

static collate_status start(backend_context *context, op_instance *self, collate_error *error) {
    if (ops[self->spec->kind].needs_fft)
        TRY(fft_load(error));
    const char *task =
        self->spec->kind == OP_FEATURES ? "prepare the features" : "prepare a transform";
    RETURN_ON_DEVICE(context, prepare(self, context->device), task, error);
}

collate_status instance_create(backend_context *context, const op_spec *spec, op_instance **out,
                               collate_error *error) {
    op_instance *self = malloc(sizeof *self);
    if (!self)
        return FAIL_MEMORY(error);
    *self = (op_instance){spec, context->kernels, .lock = PTHREAD_MUTEX_INITIALIZER};
    collate_status status = start(context, self, error);
    if (status == COLLATE_OK)
        *out = self;
    else
        instance_destroy(context, self);
    return status;
}

void instance_destroy(backend_context *context, op_instance *self) {
    visit visit;
    context_enter(context, &visit);
    cudaStreamSynchronize(self->stream);
    fft_free(&self->ffts);
    for (int i = 0; i < self->allocation_count; i++)
        cudaFree(self->allocations[i]);
    context_leave(context, &visit, cudaSuccess, NULL, NULL);
    pthread_mutex_destroy(&self->lock);
    free(self->host_roots);
    free(self);
}

cudaError_t instance_queue(const op_call *op, const char *host, const char *device) {
    op_instance *self = op->instance;
    if (op->total == 0)
        return cudaSuccess;
    op_job job = self->job;
    job.op = *op;
    job.stage = device;
    job.rows = (const pad_row *)(device + op->rows_at);
    job.clips = (const clip_row *)(device + op->clips_at);
    op_kind kind = self->spec->kind;
    pthread_mutex_lock(&self->lock);
    cudaError_t result =
        ops[kind].launch ? ops[kind].launch(&job, self->stream) : ops[kind].queue(self, &job, host);
    pthread_mutex_unlock(&self->lock);
    return result;
}
