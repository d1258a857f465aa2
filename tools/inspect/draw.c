/* collate-inspect draw: one batch as a PNG file, with a line for each row and a column for each
 * array of samples or floats. What each one is goes to stdout. */
#include <inttypes.h>
#include <png.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/convert.h"
#include "base/size.h"
#include "base/text.h"
#include "inspect/panel.h"
#include "inspect/sample.h"

enum { GAP = 6, MOST_COLUMNS = 8, USUAL_ROWS = 64 };
#define WIDEST_RATIO 1e-8f /* that a logarithmic scale shows */

typedef struct {
    const collate_field *field;
    const int64_t *lengths;
    float *values; /* the rows that are drawn, without their padding */
    int64_t count;
    panel panel;
    bool is_log;
} column;

typedef struct {
    column columns[MOST_COLUMNS];
    int count;
    int64_t rows;
} picture;

static collate_status read_column(column *self, const sample *sample, int64_t rows,
                                  collate_error *error) {
    const collate_tensor *tensor = collate_batch_get(sample->batch, self->field->name);
    int64_t width = size_product(tensor->shape + 2, tensor->ndim - 2);
    self->panel =
        (panel){.padded = tensor->shape[1], .width = width, .is_audio = self->field->is_audio};
    self->lengths = inspect_lengths(sample->batch, self->field->name);
    self->values = calloc((size_t)(rows * tensor->shape[1] * width) + 1, sizeof *self->values);
    if (!self->values)
        return FAIL_MEMORY(error);
    for (int64_t row = 0; row < rows; row++) {
        TRY(sample_read(sample, self->field, row, self->values + self->count, error));
        self->count += self->lengths[row] * width;
    }
    return COLLATE_OK;
}

/* All rows share a scale. Magnitudes and powers, which are never negative, get a logarithmic one.
 */
static void choose_scale(column *self) {
    panel *scale = &self->panel;
    float least_positive = scale->low = INFINITY;
    scale->high = -INFINITY;
    for (const float *value = self->values; value < self->values + self->count; value++) {
        if (!isfinite(*value))
            continue;
        scale->low = fminf(scale->low, *value);
        scale->high = fmaxf(scale->high, *value);
        least_positive = *value > 0 ? fminf(least_positive, *value) : least_positive;
    }
    self->is_log = !scale->is_audio && scale->low >= 0 && least_positive <= scale->high / 1000;
    if (!self->is_log)
        return;
    float floor = fmaxf(least_positive, scale->high * WIDEST_RATIO);
    for (float *value = self->values; value < self->values + self->count; value++)
        *value = log10f(*value < floor ? floor : *value);
    scale->low = log10f(floor);
    scale->high = log10f(scale->high);
}

/* On a scale of its own, faint noise would look as loud as the speech. */
static void share_audio_scale(picture *self) {
    for (column *one = self->columns; one < self->columns + self->count; one++) {
        for (const column *other = self->columns; other < self->columns + self->count; other++) {
            if (!one->panel.is_audio || !other->panel.is_audio)
                continue;
            one->panel.low = fminf(one->panel.low, other->panel.low);
            one->panel.high = fmaxf(one->panel.high, other->panel.high);
        }
    }
}

static collate_status read_columns(picture *self, const sample *sample, collate_error *error) {
    const collate_field *field;
    for (size_t i = 0; (field = collate_loader_field(sample->loader, i)); i++) {
        if (field->ndim == 0 || !dtype_holds_samples(field->dtype))
            continue;
        if (self->count == MOST_COLUMNS) {
            printf("no room for %s; choose with --fields\n", text_escaped(field->name).text);
            continue;
        }
        column *added = &self->columns[self->count++];
        added->field = field;
        TRY(read_column(added, sample, self->rows, error));
        choose_scale(added);
    }
    if (self->count == 0)
        return REFUSE(error, "there is no audio or array of floats to draw");
    share_audio_scale(self);
    return COLLATE_OK;
}

static void paint_column(const column *self, int64_t rows, pixel *corner, int64_t stride) {
    panel panel = self->panel;
    printf("column: %s, padded to %" PRId64 ", %sfrom %.3g to %.3g\n",
           text_escaped(self->field->name).text, panel.padded, self->is_log ? "log10 " : "",
           (double)panel.low, (double)panel.high);
    panel.values = self->values;
    for (int64_t row = 0; row < rows; row++) {
        panel.length = self->lengths[row];
        panel_paint(&panel, corner + row * (PANEL_HEIGHT + GAP) * stride, stride);
        panel.values += panel.length * panel.width;
    }
}

static collate_status write_picture(const picture *self, const char *path, collate_error *error) {
    int64_t stride = self->count * (PANEL_WIDTH + GAP) + GAP;
    png_image image = {.version = PNG_IMAGE_VERSION,
                       .width = (png_uint_32)stride,
                       .height = (png_uint_32)(self->rows * (PANEL_HEIGHT + GAP) + GAP),
                       .format = PNG_FORMAT_RGB};
    pixel *pixels = calloc((size_t)stride * image.height, sizeof *pixels);
    if (!pixels)
        return FAIL_MEMORY(error);
    for (int64_t i = 0; i < self->count; i++)
        paint_column(&self->columns[i], self->rows,
                     pixels + GAP * stride + GAP + i * (PANEL_WIDTH + GAP), stride);
    collate_status status = COLLATE_OK;
    if (!png_image_write_to_file(&image, path, false, pixels, 0, NULL))
        status = FAIL(error, COLLATE_ERROR_IO, "cannot write %s: %s", path, image.message);
    free(pixels);
    return status;
}

static collate_status draw_sample(const sample *sample, const inspection *inspection,
                                  collate_error *error) {
    picture picture = {
        .rows = size_min(sample->rows, inspection->rows ? inspection->rows : USUAL_ROWS)};
    collate_status status = read_columns(&picture, sample, error);
    if (status == COLLATE_OK)
        status = write_picture(&picture, inspection->output, error);
    for (int i = 0; i < picture.count; i++)
        free(picture.columns[i].values);
    TRY(status);
    for (int64_t row = 0; row < picture.rows; row++)
        sample_print_row(sample, row);
    if (picture.rows < sample->rows)
        printf("%" PRId64 " more rows are not drawn\n", sample->rows - picture.rows);
    return COLLATE_OK;
}

collate_status inspect_draw(const inspection *inspection, collate_error *error) {
    if (!inspection->output)
        return REFUSE(error, "say where the picture goes with -o FILE.png");
    sample sample;
    collate_status status = sample_load(&sample, inspection, false, error);
    if (status == COLLATE_OK)
        status = draw_sample(&sample, inspection, error);
    sample_free(&sample);
    return status;
}
