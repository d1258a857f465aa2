// Measures each term in a few slices, if its gain depends on that, and then adds the terms up.
// Sums are taken in an order that depends on the record alone, with no atomics.
#include "clips.cuh"

namespace {

constexpr int THREADS = 256, VALUES = 8, TILE = VALUES * THREADS;
static_assert(MOST_TERMS <= THREADS);

__device__ __forceinline__ float load_value(const op_job &job, const op_term &term, int64_t index) {
    return job.sum.is_audio ? load_sample(term.source, term.dtype, index)
                            : load_float(term.source, term.dtype, index);
}

__device__ __forceinline__ bool lists_id(const op_term &term, int64_t id) {
    auto dtype = static_cast<collate_dtype>(term.dtype);
    bool found = false;
    for (int64_t i = 0; i < term.length; i++)
        found |= element_as_integer(load_element(term.source + i * dtype_size(dtype), dtype),
                                    dtype) == id;
    return found;
}

// `at` counts the output's elements from the term's place on.
__device__ __forceinline__ float term_value(const op_job &job, const op_term &term, int64_t at) {
    int64_t width = job.op.width;
    if (term.channel == CHANNELS_AS_THEY_ARE && term.channels == width)
        return load_value(job, term, at < term.length * width ? at : at % (term.length * width));
    int64_t first = at / width % term.length * term.channels;
    if (term.channel != CHANNELS_AVERAGED)
        return load_value(job, term, first + (term.channel > 0 ? term.channel : 0));
    float sum = 0, share = 1 / static_cast<float>(term.channels);
    for (int channel = 0; channel < term.channels; channel++)
        sum += load_value(job, term, first + channel) * share;
    return sum;
}

__device__ __forceinline__ term_totals join_totals(term_totals a, term_totals b) {
    return {a.sum + b.sum, a.squares + b.squares, a.sizes + b.sizes, fmax(a.peak, b.peak)};
}

// With no number of blocks, ptxas spills in both kernels to fit more.
__global__ void __launch_bounds__(THREADS, 4) measure_kernel(const __grid_constant__ op_job job) {
    DYNAMIC_SHARED(term_totals, shared);
    int position = static_cast<int>(blockIdx.x / TERM_SLICES);
    const op_term term = terms_of(job, position / job.term_count)[position % job.term_count];
    if (term.count == 0)
        return;
    term_totals own{};
    for (int64_t at = blockIdx.x % TERM_SLICES * THREADS + threadIdx.x;
         at < term.count * job.op.width; at += int64_t{TERM_SLICES} * THREADS) {
        double value = term_value(job, term, at);
        own = join_totals(own, {value, value * value, fabs(value), fabs(value)});
    }
    own = join_block<THREADS>(shared, own, join_totals);
    if (threadIdx.x == 0) {
        auto *into = reinterpret_cast<double2 *>(job.totals + blockIdx.x);
        __stwb(into, double2{own.sum, own.squares});
        __stwb(into + 1, double2{own.sizes, own.peak});
    }
}

__device__ __forceinline__ term_totals join_slices(const op_job &job, int64_t position) {
    const auto *slices = reinterpret_cast<const double2 *>(job.totals + position * TERM_SLICES);
    term_totals all{};
    UNROLL_BY_4 // all of its loads at once would spill
        for (int64_t i = 0; i < TERM_SLICES; i++) {
        double2 first = __ldg(slices + 2 * i), second = __ldg(slices + 2 * i + 1);
        all = join_totals(all, {first.x, first.y, second.x, second.y});
    }
    return all;
}

struct row_scales {
    term_totals totals[MOST_TERMS];
    term_scale scales[MOST_TERMS];
};

__global__ void __launch_bounds__(THREADS, 4)
    add_kernel(const __grid_constant__ op_job job, unsigned blocks_per_row) {
    DYNAMIC_SHARED(row_scales, shared);
    int64_t position = blockIdx.x / blocks_per_row, width = job.op.width;
    const pad_row row = job.rows[position];
    int64_t first = int64_t{blockIdx.x % blocks_per_row} * TILE;
    if (first >= row.count)
        return;
    const op_term *terms = terms_of(job, position);
    int thread = static_cast<int>(threadIdx.x);
    if (thread < job.term_count && job.sum.measure != MEASURE_NONE && terms[thread].count > 0)
        shared->totals[thread] = join_slices(job, position * job.term_count + thread);
    __syncthreads();
    if (thread < job.term_count)
        shared->scales[thread] = term_scale_of(&job.sum, terms, shared->totals, thread, width);
    __syncthreads();

    float sums[VALUES] = {};
    for (int each = 0; each < job.term_count; each++) {
        const op_term term = terms[each];
        const term_scale scale = shared->scales[each];
        UNROLL
        for (int i = 0; i < VALUES; i++) {
            int64_t at = first + thread + int64_t{i} * THREADS - term.place * width;
            if (job.sum.has_ids)
                sums[i] += lists_id(term, at) ? term.gain : 0;
            else if (term.gain != 0 && at >= 0 && at < term.count * width)
                sums[i] += (term_value(job, term, at) - scale.offset) * scale.gain;
        }
    }
    UNROLL
    for (int i = 0; i < VALUES; i++) {
        int64_t at = first + thread + int64_t{i} * THREADS;
        if (at < row.count)
            __stwb(static_cast<float *>(job.op.out) + row.begin + at, sums[i]);
    }
}

} // namespace

cudaError_t sum_load(void) {
    CUDA_TRY(load_kernel(measure_kernel));
    return load_kernel(add_kernel);
}

cudaError_t sum_launch(const op_job *job, cudaStream_t stream) {
    int64_t rows = job->op.row_count;
    if (job->sum.measure != MEASURE_NONE)
        CUDA_TRY(launch(measure_kernel, grid_of(rows * job->term_count, TERM_SLICES), THREADS,
                        THREADS * sizeof(term_totals), stream, *job));
    unsigned blocks_per_row = blocks_for(job->op.span, TILE);
    return launch(add_kernel, grid_of(rows, blocks_per_row), THREADS, sizeof(row_scales), stream,
                  *job, blocks_per_row);
}
