// Pads a time-major tensor whose steps are single elements, such as audio. No two neighbours in
// its output come from one row, so a block turns a tile of rows in shared memory.
#include <type_traits>

#include "launch.cuh"
#include "pad.h"
#include "vector.cuh"

namespace {

constexpr int WARPS = 8;
constexpr int ROWS = 32, STEPS = 128; // of a tile
constexpr int PITCH = STEPS + 1;      // so that a column lies in every bank

template <collate_dtype To>
using element_of = std::conditional_t<
    size_of<To> == 1, uint8_t,
    std::conditional_t<size_of<To> == 2, uint16_t,
                       std::conditional_t<size_of<To> == 4, uint32_t, uint64_t>>>;

template <collate_dtype To>
using cell_of = std::conditional_t<size_of<To> == 8, uint64_t, uint32_t>;

// Where `from` is a constant, the loads go out together and the conversion has no branch.
template <collate_dtype To>
__device__ __forceinline__ void load_stretch(const op_call &op, const char *source,
                                             collate_dtype from, int64_t left, int lane,
                                             cell_of<To> *into) {
    uint64_t bits[STEPS / WARP];
    UNROLL
    for (int i = 0; i < STEPS / WARP; i++)
        bits[i] = lane + i * WARP < left && !op.is_mask
                      ? load_element(source + int64_t{lane + i * WARP} * dtype_size(from), from)
                      : 1;
    UNROLL
    for (int i = 0; i < STEPS / WARP; i++)
        into[lane + i * WARP] =
            static_cast<cell_of<To>>(lane + i * WARP >= left ? op.pad_bits
                                     : op.is_mask            ? 1
                                                  : element_convert(bits[i], from, To, op.audio));
}

template <collate_dtype To>
__global__ void __launch_bounds__(WARP *WARPS)
    transpose_kernel(element_of<To> *out, const char *stage, op_call op, unsigned row_tiles) {
    DYNAMIC_SHARED(cell_of<To>, tile);
    int lane = static_cast<int>(threadIdx.x % WARP), warp = static_cast<int>(threadIdx.x / WARP);
    int64_t first_row = int64_t{blockIdx.x % row_tiles} * ROWS;
    int64_t first_step = int64_t{blockIdx.x / row_tiles} * STEPS;
    for (int i = warp; i < ROWS && first_row + i < op.row_count; i += WARPS) {
        const pad_row row = reinterpret_cast<const pad_row *>(stage + op.rows_at)[first_row + i];
        auto from = static_cast<collate_dtype>(row.dtype);
        const char *source = row.source + first_step * dtype_size(from);
        cell_of<To> *into = tile + int64_t{i} * PITCH;
        if (from == COLLATE_INT16)
            load_stretch<To>(op, source, COLLATE_INT16, row.count - first_step, lane, into);
        else if (from == COLLATE_FLOAT32)
            load_stretch<To>(op, source, COLLATE_FLOAT32, row.count - first_step, lane, into);
        else
            load_stretch<To>(op, source, from, row.count - first_step, lane, into);
    }
    __syncthreads();
    if (first_row + lane >= op.row_count)
        return;
    out += first_step * op.row_count + first_row + lane;
    for (int step = warp; step < STEPS && first_step + step < op.span; step += WARPS)
        __stwb(out + step * op.row_count, static_cast<element_of<To>>(tile[lane * PITCH + step]));
}

template <collate_dtype To>
cudaError_t launch_for(const op_call &op, const void *stage, cudaStream_t stream) {
    unsigned row_tiles = blocks_for(op.row_count, ROWS), step_tiles = blocks_for(op.span, STEPS);
    return launch(transpose_kernel<To>, row_tiles * step_tiles, WARP * WARPS,
                  sizeof(cell_of<To>) * ROWS * PITCH, stream, static_cast<element_of<To> *>(op.out),
                  static_cast<const char *>(stage), op, row_tiles);
}

} // namespace

cudaError_t transpose_load(void) {
#define LOAD(type) CUDA_TRY(load_kernel(transpose_kernel<type>));
    FOR_EACH_NUMERIC_DTYPE(LOAD)
    return cudaSuccess;
}

cudaError_t transpose_launch(const op_call *op, const void *stage, cudaStream_t stream) {
#define LAUNCHER(type) launch_for<type>,
    static constexpr decltype(&launch_for<COLLATE_BOOL>) launchers[] = {
        FOR_EACH_NUMERIC_DTYPE(LAUNCHER)};
    return launchers[op->dtype](*op, stage, stream);
}
