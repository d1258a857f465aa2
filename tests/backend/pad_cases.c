#include "backend/pad_cases.h"

#include <stdlib.h>

#include "base/checksum.h"
#include "base/convert.h"
#include "base/size.h"
#include "harness/harness.h"

enum { GUARD = 256, POISON = 0xa5, MOST_ROWS = 40, PIECE = 3001, MIXED = -1 };

typedef struct {
    int from; /* or MIXED: another type for each row */
    collate_dtype to;
    pad_layout layout;
    int64_t rows, longest, width, extra_steps;
    int64_t skew; /* elements by which each source is moved off its boundary */
    bool audio, is_mask;
} pad_case;

typedef struct {
    op_call op;
    pad_row rows[MOST_ROWS];
    int64_t sources[MOST_ROWS]; /* in the stage */
    int64_t stage_bytes, out_bytes;
} laid_case;

/* Every third row is full, the second and third are of length 0 and 1, and the rest are random. */
static laid_case lay_out(const pad_case *test) {
    laid_case laid = {.op = {.span = (test->longest + test->extra_steps) * test->width,
                             .width = test->width,
                             .row_count = test->rows,
                             .dtype = test->to,
                             .layout = test->layout,
                             .audio = test->audio,
                             .is_mask = test->is_mask},
                      .stage_bytes = sizeof laid.rows};
    uint64_t padding = test->is_mask ? 0 : element_convert(3, COLLATE_INT64, test->to, false);
    for (int at = 0; at < 8; at += dtype_size(test->to))
        memcpy((char *)&laid.op.pad_bits + at, &padding, (size_t)dtype_size(test->to));
    for (int64_t i = 0; i < test->rows; i++) {
        int64_t length = i % 3 == 0 ? test->longest
                         : i < 3    ? i - 1
                                    : random() % (test->longest + 1);
        collate_dtype from = (collate_dtype)(test->from == MIXED ? i % NUMERIC_DTYPES : test->from);
        int64_t count = size_min(length, test->longest) * test->width, size = dtype_size(from);
        laid.sources[i] = laid.stage_bytes + test->skew * size;
        laid.rows[i] = (pad_row){NULL, laid.op.total, count, from};
        laid.stage_bytes += size_round_up((test->skew + count) * size, PAD_ROW_ALIGNMENT);
        laid.op.total += test->layout == LAYOUT_PACKED ? count : laid.op.span;
    }
    laid.out_bytes = laid.op.total * dtype_size(test->to);
    return laid;
}

/* Half are any bits at all, NaNs included, and half are of the size of samples. */
static void randomise(char *values, collate_dtype dtype, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        uint64_t bits = (uint64_t)random() << 40 ^ (uint64_t)random() << 20 ^ (uint64_t)random();
        if (dtype == COLLATE_BOOL)
            bits &= 1;
        else if (dtype_is_float(dtype) && random() % 2)
            bits = element_convert(double_to_bits((double)(int32_t)bits / 2e9), COLLATE_FLOAT64,
                                   dtype, false);
        memcpy(values + i * dtype_size(dtype), &bits, (size_t)dtype_size(dtype));
    }
}

static void check_row(const laid_case *laid, int64_t position, const char *stage, const char *out) {
    const op_call *op = &laid->op;
    const pad_row *row = &laid->rows[position];
    collate_dtype from = (collate_dtype)row->dtype;
    for (int64_t i = 0; i < (op->layout == LAYOUT_PACKED ? row->count : op->span); i++) {
        uint64_t wanted = op->pad_bits;
        if (i < row->count)
            wanted = op->is_mask
                         ? 1
                         : element_convert(element_load(stage + laid->sources[position], from, i),
                                           from, op->dtype, op->audio);
        wanted = element_load(&wanted, op->dtype, 0);
        int64_t at = op->layout != LAYOUT_TIME_MAJOR
                         ? row->begin + i
                         : (i / op->width * op->row_count + position) * op->width + i % op->width;
        uint64_t got = element_load(out, op->dtype, at);
        if (got != wanted && !(isnan(element_as_double(got, op->dtype)) &&
                               isnan(element_as_double(wanted, op->dtype))))
            cr_assert_fail("%s to %s, layout %d, span %d, width %d: row %d, element %d is wrong",
                           collate_dtype_name(from), collate_dtype_name(op->dtype), op->layout,
                           (int)op->span, (int)op->width, (int)position, (int)i);
    }
}

static void check(const laid_case *laid, const char *stage, const unsigned char *out) {
    for (int64_t i = 0; i < laid->op.row_count; i++)
        check_row(laid, i, stage, (const char *)out + GUARD);
    for (int i = 0; i < GUARD; i++)
        if (out[i] != POISON || out[GUARD + laid->out_bytes + i] != POISON)
            cr_assert_fail("a guard byte was overwritten");
}

/* Every other piece is verified on its way. */
static void write_piece(const backend *backend, const op_call *op, const pad_row *row, int64_t at) {
    collate_dtype from = (collate_dtype)row->dtype;
    const char *source = row->source + at * dtype_size(from);
    int64_t count = size_min(PIECE, row->count - at), bytes = count * dtype_size(from);
    uint64_t expected = checksum(source, (size_t)bytes);
    checksum_walk walk;
    checksum_walk_start(&walk, source, bytes, &expected);
    backend->table->write(backend->context, op, row->begin + at, source, from, count,
                          at / PIECE % 2 ? NULL : &walk);
    if (!checksum_walk_end(&walk))
        cr_assert_fail("a sound piece of %d bytes failed its checksum", (int)bytes);
}

/* As the loader's workers do it: in pieces, and then the padding. */
static void write_directly(const backend *backend, const laid_case *laid) {
    for (const pad_row *row = laid->rows; row < laid->rows + laid->op.row_count; row++) {
        for (int64_t at = 0; at < row->count; at += PIECE)
            write_piece(backend, &laid->op, row, at);
        if (laid->op.layout == LAYOUT_PADDED)
            backend->table->pad(backend->context, &laid->op, row->begin + row->count,
                                laid->op.span - row->count);
    }
    backend->table->flush(backend->context);
}

static int64_t run_case(const backend *backend, pad_case test) {
    const backend_table *table = backend->table;
    laid_case laid = lay_out(&test);
    int64_t bytes = GUARD + laid.out_bytes + GUARD;
    backend_stage *stage;
    backend_fence *fence;
    char *host;
    void *out;
    OK(table->stage_create(backend->context, laid.stage_bytes, &stage, &host, &error));
    OK(table->buffer_create(backend->context, bytes, &out, &fence, &error));
    laid.op.out = (char *)out + GUARD;
    laid.rows[MOST_ROWS - 1] = (pad_row){0}; /* the empty row whose padding is the poison */
    for (int64_t i = 0; i < test.rows; i++) {
        laid.rows[i].source = table->stage_address(stage) + laid.sources[i];
        randomise(host + laid.sources[i], (collate_dtype)laid.rows[i].dtype, laid.rows[i].count);
    }
    memcpy(host, laid.rows, sizeof laid.rows);

    op_call ops[] = {{.out = out,
                      .total = bytes,
                      .span = bytes,
                      .width = 1,
                      .rows_at = (MOST_ROWS - 1) * sizeof(pad_row),
                      .row_count = 1,
                      .pad_bits = POISON * 0x0101010101010101u,
                      .dtype = COLLATE_UINT8},
                     laid.op};
    backend_job job = {laid.stage_bytes, ops, (backend_fence *[]){fence, fence}, .op_count = 2};
    OK(table->submit(backend->context, stage, &job, &error));
    unsigned char *copy = malloc((size_t)bytes);
    cr_assert(copy);
    if (!backend_is_host(backend))
        OK(table->read(backend->context, fence, copy, out, bytes, &error));
    check(&laid, host, backend_is_host(backend) ? out : copy);
    if (backend_is_host(backend) && test.layout != LAYOUT_TIME_MAJOR) {
        memset(out, POISON, (size_t)bytes);
        write_directly(backend, &laid);
        check(&laid, host, out);
    }
    free(copy);
    table->buffer_destroy(backend->context, out, bytes, fence);
    table->stage_destroy(backend->context, stage);
    return bytes + laid.out_bytes;
}

static void run_type_pairs(const backend *backend, pad_layout layout) {
    for (int from = MIXED; from < NUMERIC_DTYPES; from++)
        for (collate_dtype to = 0; to < NUMERIC_DTYPES; to++)
            for (int audio = 0; audio <= dtype_holds_samples(to); audio++)
                run_case(backend, (pad_case){from, to, layout, 19, 67, 1, .audio = audio});
}

static void run_shapes(const backend *backend, pad_layout layout) {
    static const int64_t shapes[][4] = {/* rows, longest, width, extra steps */
                                        {1, 0, 1, 0},    {3, 0, 1, 8},   {1, 1, 1, 0},
                                        {39, 1, 1, 0},   {5, 3, 0, 0},   {18, 301, 3, 2},
                                        {17, 33, 80, 7}, {4, 9, 257, 0}, {7, 20001, 1, 0}};
    for (size_t i = 0; i < COUNT_OF(shapes); i++) {
        const int64_t *shape = shapes[i];
        pad_case test = {COLLATE_INT16, COLLATE_FLOAT32, layout,   shape[0],
                         shape[1],      shape[2],        shape[3], .audio = true};
        run_case(backend, test);
        test.from = COLLATE_FLOAT32, test.to = COLLATE_BFLOAT16;
        run_case(backend, test);
        test.to = COLLATE_BOOL, test.width = 1, test.is_mask = true;
        run_case(backend, test);
    }
}

/* An odd span walks the destination through every offset, and `skew` does so for the source.
 * The long rows hold whole tiles, which take another path than single vectors. */
static void run_offsets(const backend *backend) {
    static const collate_dtype types[] = {COLLATE_UINT8,    COLLATE_INT16,   COLLATE_FLOAT16,
                                          COLLATE_BFLOAT16, COLLATE_FLOAT32, COLLATE_FLOAT64};
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        for (size_t j = 0; j < COUNT_OF(types); j++) {
            if (i != j && (i == 0 || j < 2 || j == 5))
                continue;
            pad_case test = {(int)types[i], types[j], LAYOUT_PADDED, 1, 0, 1, .audio = true};
            for (; test.skew < 16 / dtype_size(types[i]); test.skew++) {
                test.rows = 34, test.longest = 101;
                run_case(backend, test);
                test.rows = 1, test.longest = 17000 / dtype_size(types[j]);
                run_case(backend, test);
            }
        }
    }
}

/* Time-major steps that are whole vectors, as features have. */
static void run_whole_steps(const backend *backend) {
    static const int types[] = {COLLATE_FLOAT32, COLLATE_FLOAT16, COLLATE_BFLOAT16, MIXED};
    for (size_t from = 0; from < COUNT_OF(types); from++)
        for (size_t to = 0; types[to] != MIXED; to++)
            for (int64_t skew = 0; skew < 2; skew++)
                run_case(backend, (pad_case){types[from], (collate_dtype)types[to],
                                             LAYOUT_TIME_MAJOR, 13, 61, 24, 3, .skew = skew});
}

int64_t run_clip_case(const backend *backend) {
    return run_case(backend, (pad_case){COLLATE_INT16, COLLATE_FLOAT32, LAYOUT_PADDED, 9, 120001, 1,
                                        .audio = true});
}

void run_pad_cases(const backend *backend) {
    for (pad_layout layout = LAYOUT_PADDED; layout <= LAYOUT_PACKED; layout++) {
        run_type_pairs(backend, layout);
        run_shapes(backend, layout);
    }
    run_offsets(backend);
    run_whole_steps(backend);
    /* Large enough for the CPU's streaming stores. */
    run_clip_case(backend);
    run_case(backend,
             (pad_case){COLLATE_FLOAT64, COLLATE_FLOAT64, LAYOUT_PADDED, 5, 110001, .width = 1});
    run_case(backend,
             (pad_case){COLLATE_FLOAT32, COLLATE_FLOAT32, LAYOUT_TIME_MAJOR, 9, 1501, .width = 80});
}
