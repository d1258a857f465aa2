/* collate-inspect draw: one batch as a PNG file, with a line for each row and a column for each
 * array of samples or floats. What each one is goes to stdout. */
#include <inttypes.h>
#include <png.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/convert.h"
#include "base/size.h"
#include "base/text.h"
#include "inspect/inspect.h"
#include "inspect/panel.h"

enum { GAP = 6, MOST_COLUMNS = 6, MOST_ROWS = 64 };
#define WIDEST_RATIO 1e-8f /* that a logarithmic scale shows */

typedef struct {
    const collate_tensor *tensor;
    const int64_t *lengths;
    int64_t padded, width;
    float *values; /* the rows that are drawn, without their padding */
    int64_t count;
} column;

static const collate_tensor *companion(const collate_batch *batch, const char *field,
                                       const char *suffix) {
    char name[1024];
    snprintf(name, sizeof name, "%s_%s", field, suffix);
    return collate_batch_get(batch, name);
}

static int list_columns(const collate_batch *batch, column *columns) {
    int count = 0;
    const collate_tensor *tensor;
    for (size_t i = 0; count < MOST_COLUMNS && (tensor = collate_batch_at(batch, i)); i++) {
        const collate_tensor *lengths = companion(batch, tensor->name, "lengths");
        bool is_array = tensor->ndim > 1 || companion(batch, tensor->name, "offsets");
        if (is_array && lengths && dtype_holds_samples(tensor->dtype))
            columns[count++] = (column){tensor, .lengths = lengths->host};
    }
    return count;
}

static collate_status read_column(column *self, int64_t rows, collate_error *error) {
    const collate_tensor *tensor = self->tensor;
    self->padded = tensor->shape[1];
    self->width = size_product(tensor->shape + 2, tensor->ndim - 2);
    int64_t span = self->padded * self->width;
    void *raw = calloc((size_t)span + 1, collate_dtype_size(tensor->dtype));
    self->values = calloc((size_t)(rows * span) + 1, sizeof *self->values);
    collate_status status = raw && self->values ? COLLATE_OK : FAIL_MEMORY(error);
    for (int64_t row = 0; row < rows && status == COLLATE_OK; row++) {
        int64_t count = self->lengths[row] * self->width;
        status = collate_tensor_read(tensor, row * span, count, raw, error);
        convert_elements(self->values + self->count, COLLATE_FLOAT32, raw, tensor->dtype, count,
                         false);
        self->count += count;
    }
    free(raw);
    return status;
}

/* All rows share a scale. Magnitudes and powers, which are never negative, get a logarithmic one.
 */
static bool choose_scale(column *self, panel *scale) {
    *scale = (panel){.padded = self->padded, .width = self->width, INFINITY, -INFINITY};
    float least_positive = INFINITY;
    for (const float *value = self->values; value < self->values + self->count; value++) {
        if (!isfinite(*value))
            continue;
        scale->low = fminf(scale->low, *value);
        scale->high = fmaxf(scale->high, *value);
        least_positive = *value > 0 ? fminf(least_positive, *value) : least_positive;
    }
    if (scale->low < 0 || least_positive > scale->high / 1000)
        return false;
    float floor = fmaxf(least_positive, scale->high * WIDEST_RATIO);
    for (float *value = self->values; value < self->values + self->count; value++)
        *value = log10f(*value < floor ? floor : *value);
    scale->low = log10f(floor);
    scale->high = log10f(scale->high);
    return true;
}

static collate_status paint_column(column *self, int64_t rows, pixel *corner, int64_t stride,
                                   collate_error *error) {
    TRY(read_column(self, rows, error));
    panel panel;
    bool is_log = choose_scale(self, &panel);
    printf("column: %s, padded to %" PRId64 ", %sfrom %.3g to %.3g\n",
           text_escaped(self->tensor->name).text, self->padded, is_log ? "log10 " : "",
           (double)panel.low, (double)panel.high);
    panel.values = self->values;
    for (int64_t row = 0; row < rows; row++) {
        panel.length = self->lengths[row];
        panel_paint(&panel, corner + row * (PANEL_HEIGHT + GAP) * stride, stride);
        panel.values += panel.length * panel.width;
    }
    return COLLATE_OK;
}

static collate_status draw_batch(const collate_batch *batch, const char *path,
                                 collate_error *error) {
    column columns[MOST_COLUMNS];
    int count = list_columns(batch, columns);
    const collate_tensor *keys = collate_batch_get(batch, "record_key");
    int64_t rows = size_min(keys->shape[0], MOST_ROWS), stride = count * (PANEL_WIDTH + GAP) + GAP;
    png_image image = {.version = PNG_IMAGE_VERSION,
                       .width = (png_uint_32)stride,
                       .height = (png_uint_32)(rows * (PANEL_HEIGHT + GAP) + GAP),
                       .format = PNG_FORMAT_RGB};
    pixel *pixels = calloc((size_t)stride * image.height, sizeof *pixels);
    collate_status status = pixels ? COLLATE_OK : FAIL_MEMORY(error);
    for (int64_t i = 0; i < count && status == COLLATE_OK; i++) {
        status = paint_column(&columns[i], rows,
                              pixels + GAP * stride + GAP + i * (PANEL_WIDTH + GAP), stride, error);
        free(columns[i].values);
    }
    for (int64_t row = 0; row < rows && status == COLLATE_OK; row++)
        printf("row: %s\n", text_escaped(((const char *const *)keys->host)[row]).text);
    if (rows < keys->shape[0])
        printf("%" PRId64 " more rows are not drawn\n", keys->shape[0] - rows);
    if (status == COLLATE_OK && !png_image_write_to_file(&image, path, false, pixels, 0, NULL))
        status = FAIL(error, COLLATE_ERROR_IO, "cannot write %s: %s", path, image.message);
    free(pixels);
    return status;
}

static collate_status load_batch(const inspection *inspection, collate_batch **batch,
                                 collate_error *error) {
    collate_loader *loader;
    TRY(collate_loader_open(inspection->path, inspection->options, &loader, error));
    collate_status status = inspect_seek(inspection, loader, error);
    int64_t step = collate_loader_stats(loader)->step;
    if (status == COLLATE_OK)
        status = collate_loader_next(loader, COLLATE_NO_STREAM, batch, error);
    collate_loader_close(loader);
    if (status == COLLATE_END)
        return FAIL(error, COLLATE_ERROR_ARGUMENT, "the epoch has no step %" PRId64, step);
    return status;
}

/* A first batch shows which arrays there are, so that the second can have them all padded. */
static collate_status pad_arrays(const inspection *inspection, collate_error *error) {
    collate_batch *batch;
    TRY(load_batch(inspection, &batch, error));
    column columns[MOST_COLUMNS];
    int count = list_columns(batch, columns);
    collate_status status = COLLATE_OK;
    if (count == 0)
        status =
            FAIL(error, COLLATE_ERROR_ARGUMENT, "there is no audio or array of floats to draw");
    for (int i = 0; i < count && status == COLLATE_OK; i++) {
        char value[1024];
        snprintf(value, sizeof value, "%s:padded", columns[i].tensor->name);
        status = collate_options_set(inspection->options, "layout", value, error);
    }
    collate_batch_release(batch);
    return status;
}

collate_status inspect_draw(const inspection *inspection, collate_error *error) {
    if (!inspection->output)
        return FAIL(error, COLLATE_ERROR_ARGUMENT, "say where the picture goes with -o FILE.png");
    collate_batch *batch;
    TRY(pad_arrays(inspection, error));
    TRY(load_batch(inspection, &batch, error));
    collate_status status = draw_batch(batch, inspection->output, error);
    collate_batch_release(batch);
    return status;
}
