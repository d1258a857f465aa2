#include "inspect/sample.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/convert.h"
#include "base/size.h"
#include "base/text.h"

/* ---- Loading ------------------------------------------------------------------------------ */

/* Packing can be why there is one bucket, and the batches must stay the same. */
static collate_status pad_arrays(const inspection *inspection, collate_error *error) {
    collate_loader *loader;
    TRY(inspect_open_quietly(inspection, &loader, error));
    bool has_buckets = collate_loader_shape(loader, 1, 0);
    collate_loader_close(loader);
    if (!has_buckets)
        TRY(collate_options_set(inspection->options, "buckets", "1", error));
    TRY(collate_options_set(inspection->options, "positions", "", error));
    return collate_options_set(inspection->options, "layout", "", error);
}

collate_status sample_load(sample *self, const inspection *inspection, bool has_warned,
                           collate_error *error) {
    *self = (sample){0};
    TRY(collate_options_set(inspection->options, "resident_bytes", "0", error));
    if (collate_options_get(inspection->options, "layout"))
        TRY(pad_arrays(inspection, error));
    if (has_warned)
        TRY(inspect_open_quietly(inspection, &self->loader, error));
    else
        TRY(collate_loader_open(inspection->path, inspection->options, &self->loader, error));
    TRY(inspect_seek(inspection, self->loader, error));
    self->step = collate_loader_stats(self->loader)->step;
    collate_status status =
        collate_loader_next(self->loader, COLLATE_NO_STREAM, &self->batch, error);
    if (status == COLLATE_END)
        return REFUSE(error, "the epoch has no step %" PRId64, self->step);
    if (status == COLLATE_OK)
        self->rows = collate_batch_get(self->batch, "record_key")->shape[0];
    return status;
}

void sample_free(sample *self) {
    collate_batch_release(self->batch);
    collate_loader_close(self->loader);
}

/* ---- Arrays ------------------------------------------------------------------------------- */

collate_status sample_read(const sample *self, const collate_field *array, int64_t row, float *into,
                           collate_error *error) {
    const collate_tensor *tensor = collate_batch_get(self->batch, array->name);
    int64_t width = size_product(tensor->shape + 2, tensor->ndim - 2);
    int64_t count = inspect_lengths(self->batch, array->name)[row] * width;
    void *raw = calloc((size_t)count + 1, collate_dtype_size(tensor->dtype));
    if (!raw)
        return FAIL_MEMORY(error);
    collate_status status =
        collate_tensor_read(tensor, row * tensor->shape[1] * width, count, raw, error);
    convert_elements(into, COLLATE_FLOAT32, raw, tensor->dtype, count, array->is_audio);
    free(raw);
    return status;
}

/* ---- Draws -------------------------------------------------------------------------------- */

static bool is_field(const sample *self, const char *name) {
    const collate_field *field;
    for (size_t i = 0; (field = collate_loader_field(self->loader, i)); i++)
        if (strcmp(field->name, name) == 0)
            return true;
    return false;
}

static void print_draw(const collate_tensor *draw, int64_t row) {
    bool is_list = draw->ndim > 1;
    int64_t count = is_list ? draw->shape[1] : 1;
    printf(" %s=%s", text_last_part(draw->name), is_list ? "[" : "");
    for (int64_t i = 0; i < count; i++) {
        uint64_t bits = element_load(draw->host, draw->dtype, row * count + i);
        fputs(i ? ", " : "", stdout);
        if (dtype_is_float(draw->dtype))
            printf("%g", element_as_double(bits, draw->dtype));
        else
            printf("%" PRId64, element_as_integer(bits, draw->dtype));
    }
    fputs(is_list ? "]" : "", stdout);
}

/* A transform's other draws follow NAME.applied, which is at `position` in the batch. */
static void print_transform(const sample *self, size_t position, int64_t row) {
    const collate_tensor *applied = collate_batch_at(self->batch, position), *draw;
    size_t prefix = (size_t)(text_last_part(applied->name) - applied->name);
    escaped_text name = text_escaped(applied->name);
    char *dot = strrchr(name.text, '.');
    if (dot)
        *dot = '\0';
    printf("  %s: ", name.text);
    if (!((const bool *)applied->host)[row]) {
        puts("not applied");
        return;
    }
    fputs("applied", stdout);
    while ((draw = collate_batch_at(self->batch, ++position)) &&
           text_last_part(draw->name) == draw->name + prefix &&
           strncmp(draw->name, applied->name, prefix) == 0)
        print_draw(draw, row);
    putchar('\n');
}

void sample_print_row(const sample *self, int64_t row) {
    const char *const *keys = collate_batch_get(self->batch, "record_key")->host;
    printf("row: %s\n", text_escaped(keys[row]).text);
    const collate_tensor *tensor;
    for (size_t i = 0; (tensor = collate_batch_at(self->batch, i)); i++)
        if (strcmp(text_last_part(tensor->name), "applied") == 0 && !is_field(self, tensor->name))
            print_transform(self, i, row);
}
