#include "cpu/ops/pad.h"

#include "base/convert.h"
#include "base/size.h"

/* A larger tensor has left the cache by the time it is written again, and streaming stores then
 * save reading each line first. */
#define STREAM_FROM_BYTES (4 << 20)
#define ALL_TRUE 0x0101010101010101u

enum { TILE_ROWS = 16, TILE_BYTES = 1024 }; /* of a row in a time-major tile */

static bool streams(const cpu_kernels *kernels, const op_call *op) {
    return kernels->streams_fast && op->total * dtype_size(op->dtype) >= STREAM_FROM_BYTES;
}

static void convert(const cpu_kernels *kernels, const op_call *op, char *into, const char *source,
                    collate_dtype from, int64_t count, bool stream, checksum_walk *walk) {
    if (count == 0)
        return;
    if (op->is_mask)
        kernels->fill(into, ALL_TRUE, count, stream);
    else if (from == op->dtype)
        kernels->copy(into, source, count * dtype_size(from), stream, walk);
    else if (kernels->convert[from][op->dtype])
        kernels->convert[from][op->dtype](into, source, count, op->audio, stream, walk);
    else
        convert_elements(into, op->dtype, source, from, count, op->audio);
}

void cpu_write(const cpu_kernels *kernels, const op_call *op, int64_t at, const char *source,
               collate_dtype from, int64_t count, checksum_walk *walk) {
    convert(kernels, op, (char *)op->out + at * dtype_size(op->dtype), source, from, count,
            streams(kernels, op), walk);
}

void cpu_pad(const cpu_kernels *kernels, const op_call *op, int64_t at, int64_t count) {
    int64_t size = dtype_size(op->dtype);
    kernels->fill((char *)op->out + at * size, op->pad_bits, count * size, streams(kernels, op));
}

/* Writes elements [first, first + count) of a row as if it were padded without end. */
static void put_stretch(const cpu_kernels *kernels, const op_call *op, const pad_row *row,
                        int64_t first, int64_t count, char *into, bool stream) {
    collate_dtype from = (collate_dtype)row->dtype;
    int64_t size = dtype_size(op->dtype), data = size_max(0, size_min(count, row->count - first));
    if (data > 0)
        convert(kernels, op, into, op->is_mask ? NULL : row->source + first * dtype_size(from),
                from, data, stream, NULL);
    if (data < count)
        kernels->fill(into + data * size, op->pad_bits, (count - data) * size, stream);
}

SHARED_INLINE void interleave(char *into, int64_t stride, const char *tile, int64_t rows,
                              int64_t steps, int64_t step_bytes) {
    for (int64_t step = 0; step < steps; step++)
        for (int64_t row = 0; row < rows; row++)
            memcpy(into + step * stride + row * step_bytes,
                   tile + row * TILE_BYTES + step * step_bytes, (size_t)step_bytes);
}

/* Short steps go through a tile in the L1 cache, so that both sides move in whole lines. */
static void put_tile(const cpu_kernels *kernels, const op_call *op, const char *stage,
                     int64_t first_row, int64_t first_step, int64_t steps) {
    _Alignas(64) char tile[TILE_ROWS * TILE_BYTES];
    const pad_row *rows = (const pad_row *)(stage + op->rows_at) + first_row;
    int64_t count = size_min(TILE_ROWS, op->row_count - first_row);
    for (int64_t i = 0; i < count; i++)
        put_stretch(kernels, op, &rows[i], first_step * op->width, steps * op->width,
                    tile + i * TILE_BYTES, false);

    int64_t step_bytes = op->width * dtype_size(op->dtype), stride = op->row_count * step_bytes;
    char *into = (char *)op->out + first_step * stride + first_row * step_bytes;
    switch (step_bytes) {
    case 1: interleave(into, stride, tile, count, steps, 1); break;
    case 2: interleave(into, stride, tile, count, steps, 2); break;
    case 4: interleave(into, stride, tile, count, steps, 4); break;
    case 8: interleave(into, stride, tile, count, steps, 8); break;
    default: interleave(into, stride, tile, count, steps, step_bytes);
    }
}

static void run_time_major(const cpu_kernels *kernels, const op_call *op, const char *stage) {
    const pad_row *rows = (const pad_row *)(stage + op->rows_at);
    int64_t step_bytes = op->width * dtype_size(op->dtype), steps = op->span / op->width;
    int64_t tile_steps = TILE_BYTES / step_bytes;
    if (tile_steps >= 4) {
        for (int64_t step = 0; step < steps; step += tile_steps)
            for (int64_t row = 0; row < op->row_count; row += TILE_ROWS)
                put_tile(kernels, op, stage, row, step, size_min(tile_steps, steps - step));
        return;
    }
    char *into = op->out;
    for (int64_t step = 0; step < steps; step++)
        for (int64_t row = 0; row < op->row_count; row++, into += step_bytes)
            put_stretch(kernels, op, &rows[row], step * op->width, op->width, into,
                        streams(kernels, op) && step_bytes % 64 == 0);
}

void cpu_run(const cpu_kernels *kernels, const op_call *op, const char *stage) {
    if (op->total == 0)
        return;
    if (op->layout == LAYOUT_TIME_MAJOR) {
        run_time_major(kernels, op, stage);
        return;
    }
    const pad_row *rows = (const pad_row *)(stage + op->rows_at);
    for (int64_t i = 0; i < op->row_count; i++)
        put_stretch(kernels, op, &rows[i], 0,
                    op->layout == LAYOUT_PACKED ? rows[i].count : op->span,
                    (char *)op->out + rows[i].begin * dtype_size(op->dtype), streams(kernels, op));
}
