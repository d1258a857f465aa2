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
constexpr int PER_WARP = ROWS / WARPS, PER_LANE = STEPS / WARP;

template <collate_dtype To>
using element_of = std::conditional_t<
    size_of<To> == 1, uint8_t,
    std::conditional_t<size_of<To> == 2, uint16_t,
                       std::conditional_t<size_of<To> == 4, uint32_t, uint64_t>>>;

template <collate_dtype To>
using cell_of = std::conditional_t<size_of<To> == 8, uint64_t, uint32_t>;

// For `Count` of a warp's rows. Where `from` is a constant, all their loads go out together and
// the conversion has no branch.
template <collate_dtype To, int Count>
__device__ __forceinline__ void load_stretches(const pad_op &op, const pad_row *rows,
                                               collate_dtype from, int64_t first_step, int lane,
                                               cell_of<To> *into) {
    uint64_t bits[Count][PER_LANE];
    int left[Count];
    UNROLL
    for (int row = 0; row < Count; row++) {
        int64_t rest = rows[row].count - first_step;
        left[row] = rest < 0 ? 0 : rest > STEPS ? STEPS : static_cast<int>(rest);
        const char *source = rows[row].source + (first_step + lane) * dtype_size(from);
        UNROLL
        for (int i = 0; i < PER_LANE; i++)
            bits[row][i] = lane + i * WARP < left[row] && !op.is_mask
                               ? load_element(source + int64_t{i} * WARP * dtype_size(from), from)
                               : 1;
    }
    UNROLL
    for (int row = 0; row < Count; row++) {
        UNROLL
        for (int i = 0; i < PER_LANE; i++)
            into[row * PITCH + lane + i * WARP] = static_cast<cell_of<To>>(
                lane + i * WARP >= left[row] ? op.pad_bits
                : op.is_mask                 ? 1
                                             : element_convert(bits[row][i], from, To, op.audio));
    }
}

template <collate_dtype To>
__global__ void __launch_bounds__(WARP *WARPS, 4)
    transpose_kernel(element_of<To> *out, const char *stage, pad_op op, unsigned row_tiles) {
    DYNAMIC_SHARED(cell_of<To>, tile);
    int lane = static_cast<int>(threadIdx.x % WARP), warp = static_cast<int>(threadIdx.x / WARP);
    int64_t first_row = int64_t{blockIdx.x % row_tiles} * ROWS;
    int64_t first_step = int64_t{blockIdx.x / row_tiles} * STEPS;
    int64_t own_row = first_row + int64_t{warp} * PER_WARP;
    const pad_row *rows = reinterpret_cast<const pad_row *>(stage + op.rows_at) + own_row;
    cell_of<To> *into = tile + int64_t{warp} * PER_WARP * PITCH;
    int64_t types = -1; // a bit for each that the warp's rows have
    if (own_row + PER_WARP <= op.row_count) {
        types = 0;
        UNROLL
        for (int i = 0; i < PER_WARP; i++)
            types |= 1 << rows[i].dtype;
    }
    if (types == 1 << COLLATE_INT16) {
        load_stretches<To, PER_WARP>(op, rows, COLLATE_INT16, first_step, lane, into);
    } else if (types == 1 << COLLATE_FLOAT32) {
        load_stretches<To, PER_WARP>(op, rows, COLLATE_FLOAT32, first_step, lane, into);
    } else {
        KEEP_LOOP
        for (int64_t i = 0; i < PER_WARP && own_row + i < op.row_count; i++)
            load_stretches<To, 1>(op, rows + i, static_cast<collate_dtype>(rows[i].dtype),
                                  first_step, lane, into + i * PITCH);
    }
    __syncthreads();
    if (first_row + lane >= op.row_count)
        return;
    out += first_step * op.row_count + first_row + lane;
    for (int step = warp; step < STEPS && first_step + step < op.span; step += WARPS)
        __stwb(out + step * op.row_count, static_cast<element_of<To>>(tile[lane * PITCH + step]));
}

template <collate_dtype To>
cudaError_t launch_for(const pad_op &op, const void *stage, cudaStream_t stream) {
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

cudaError_t transpose_launch(const pad_op *op, const void *stage, cudaStream_t stream) {
#define LAUNCHER(type) launch_for<type>,
    static constexpr decltype(&launch_for<COLLATE_BOOL>) launchers[] = {
        FOR_EACH_NUMERIC_DTYPE(LAUNCHER)};
    return launchers[op->dtype](*op, stage, stream);
}
