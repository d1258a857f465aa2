// Converts, pads and stacks rows into one tensor.
//
// Blocks tile the flat output, not the rows, so every store is an aligned 16 bytes whatever the
// lengths. Most tiles lie inside one row's data or padding and run straight through; the others
// go a vector at a time, and only a vector that crosses an edge is built from single elements.
#include "pad.h"

#include "launch.cuh"
#include "vector.cuh"

namespace {

constexpr int THREADS = 256;
constexpr int VECTORS = 4; // per thread
constexpr uint64_t ALL_TRUE = 0x0101010101010101;

// Where an element of the output comes from.
struct place {
    int64_t row;
    int64_t offset; // in the row; at or past its count, it is padding
    int64_t room;   // elements from here on that follow each other in both row and output
};

struct rows_view {
    const char *stage;
    const op_call &op;

    __device__ __forceinline__ const pad_row *entry(int64_t row) const {
        return reinterpret_cast<const pad_row *>(stage + op.rows_at) + row;
    }
    __device__ __forceinline__ int64_t count(int64_t row) const {
        return __ldg(&entry(row)->count);
    }
    __device__ __forceinline__ collate_dtype dtype(int64_t row) const {
        return static_cast<collate_dtype>(__ldg(&entry(row)->dtype));
    }
    __device__ __forceinline__ const char *source(int64_t row, int64_t offset) const {
        uintptr_t start = __ldg(reinterpret_cast<const uintptr_t *>(&entry(row)->source));
        return reinterpret_cast<const char *>(start) + offset * dtype_size(dtype(row));
    }

    __device__ __forceinline__ place locate(int64_t flat) const {
        if (op.layout == LAYOUT_PADDED) {
            int64_t row = flat / op.span, offset = flat - row * op.span;
            return {row, offset, op.span - offset};
        }
        if (op.layout == LAYOUT_TIME_MAJOR) {
            int64_t cell = flat / op.width, within = flat - cell * op.width;
            int64_t step = cell / op.row_count;
            return {cell - step * op.row_count, step * op.width + within, op.width - within};
        }
        int64_t low = 0, high = op.row_count; // the last row that begins in time is not empty
        while (high - low > 1) {
            int64_t middle = (low + high) / 2;
            if (__ldg(&entry(middle)->begin) <= flat)
                low = middle;
            else
                high = middle;
        }
        int64_t offset = flat - __ldg(&entry(low)->begin);
        return {low, offset, count(low) - offset};
    }

    // From a place with no room left to the one of `flat`. Narrow time-major steps do this at
    // every few elements, so it goes without a division.
    __device__ __forceinline__ place move_on(place at, int64_t flat) const {
        if (op.layout != LAYOUT_TIME_MAJOR)
            return locate(flat);
        if (at.row + 1 < op.row_count)
            return {at.row + 1, at.offset - op.width, op.width};
        return {0, at.offset, op.width};
    }
};

__device__ __forceinline__ uint4 join(uint64_t low, uint64_t high) {
    return {static_cast<uint32_t>(low), static_cast<uint32_t>(low >> 32),
            static_cast<uint32_t>(high), static_cast<uint32_t>(high >> 32)};
}

// Writes `Count` vectors from `skip` elements after `at`, if the `extent` elements from `at` are
// all data or all padding of one row.
template <collate_dtype To, int Count>
__device__ __forceinline__ bool try_whole(uint4 *out, const rows_view &rows, place at, int extent,
                                          int skip) {
    if (at.room < extent)
        return false;
    int64_t left = rows.count(at.row) - at.offset;
    if (left > 0 && left < extent)
        return false;
    if (left > 0 && !rows.op.is_mask)
        return try_vectors<To, Count, THREADS>(out, rows.source(at.row, at.offset + skip),
                                               rows.dtype(at.row), rows.op.audio);
    uint64_t bits = left > 0 ? ALL_TRUE : rows.op.pad_bits;
    UNROLL
    for (int i = 0; i < Count; i++)
        __stwb(out + i * THREADS, join(bits, bits));
    return true;
}

template <collate_dtype To>
__device__ __forceinline__ void build_from_elements(uint4 *out, const rows_view &rows, place at,
                                                    int64_t flat) {
    constexpr int BITS = 8 * size_of<To>;
    int count =
        rows.op.total - flat < lanes_of<To> ? static_cast<int>(rows.op.total - flat) : lanes_of<To>;
    uint64_t low = 0, high = 0;
    KEEP_LOOP
    for (int i = 0; i < count; i++, at.offset++, at.room--) {
        if (at.room == 0)
            at = rows.move_on(at, flat + i);
        uint64_t bits = rows.op.pad_bits;
        if (at.offset < rows.count(at.row)) {
            collate_dtype from = rows.dtype(at.row);
            bits = rows.op.is_mask
                       ? 1
                       : element_convert(load_element(rows.source(at.row, at.offset), from), from,
                                         To, rows.op.audio);
        }
        bits = (bits & UINT64_MAX >> (64 - BITS)) << i * BITS % 64;
        low |= i * BITS < 64 ? bits : 0;
        high |= i * BITS < 64 ? 0 : bits;
    }
    if (count == lanes_of<To>) {
        __stwb(out, join(low, high));
        return;
    }
    KEEP_LOOP
    for (int i = 0; i < count * size_of<To>; i++) // the tensor's last few bytes
        __stwb(reinterpret_cast<uint8_t *>(out) + i,
               static_cast<uint8_t>((i < 8 ? low : high) >> 8 * (i % 8)));
}

template <collate_dtype To>
__global__ void __launch_bounds__(THREADS, 4)
    pad_kernel(uint4 *out, const char *stage, op_call op) {
    constexpr int LANES = lanes_of<To>;
    const rows_view rows{stage, op};
    int thread = static_cast<int>(threadIdx.x);
    int64_t first = int64_t{blockIdx.x} * (THREADS * VECTORS);
    if (try_whole<To, VECTORS>(out + first + thread, rows, rows.locate(first * LANES),
                               THREADS * VECTORS * LANES, thread * LANES))
        return;
    KEEP_LOOP
    for (int i = 0; i < VECTORS; i++) {
        int64_t vector = first + i * THREADS + thread;
        if (vector * LANES >= op.total)
            return;
        place at = rows.locate(vector * LANES);
        if (!try_whole<To, 1>(out + vector, rows, at, LANES, 0))
            build_from_elements<To>(out + vector, rows, at, vector * LANES);
    }
}

#define KERNEL(type) pad_kernel<type>,
void (*const kernels[NUMERIC_DTYPES])(uint4 *, const char *,
                                      op_call) = {FOR_EACH_NUMERIC_DTYPE(KERNEL)};

} // namespace

cudaError_t pad_load(void) {
    for (auto kernel : kernels)
        CUDA_TRY(load_kernel(kernel));
    return transpose_load();
}

cudaError_t pad_launch(const op_call *op, const void *stage, cudaStream_t stream) {
    if (op->layout == LAYOUT_TIME_MAJOR && op->width == 1)
        return transpose_launch(op, stage, stream);
    constexpr int TILE_BYTES = THREADS * VECTORS * 16;
    int64_t tiles = (op->total * dtype_size(op->dtype) + TILE_BYTES - 1) / TILE_BYTES;
    return launch(kernels[op->dtype], dim3(static_cast<unsigned>(tiles)), dim3(THREADS), 0, stream,
                  static_cast<uint4 *>(op->out), static_cast<const char *>(stage), *op);
}
