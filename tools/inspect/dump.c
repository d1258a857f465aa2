/* A line is printed as it is made: a batch can hold millions of values, and JSON libraries have
 * no uint64, NaN or infinity. Those two are spelled as Python's json module reads them. */
#include <inttypes.h>
#include <stdio.h>

#include "base/convert.h"
#include "base/size.h"
#include "common/json.h"
#include "inspect/inspect.h"

enum { CHUNK = 8192 };

static void print_number(uint64_t bits, collate_dtype dtype) {
    double real = element_as_double(bits, dtype);
    if (dtype == COLLATE_BOOL)
        fputs(bits ? "true" : "false", stdout);
    else if (dtype == COLLATE_UINT64)
        printf("%" PRIu64, bits);
    else if (!dtype_is_float(dtype))
        printf("%" PRId64, element_as_integer(bits, dtype));
    else if (!isfinite(real))
        fputs(isnan(real) ? "NaN" : real > 0 ? "Infinity" : "-Infinity", stdout);
    else if (real == floor(real) && fabs(real) < 1e17)
        printf("%.1f", real);
    else
        printf("%.17g", real);
}

static collate_status print_values(const collate_tensor *tensor, collate_error *error) {
    int64_t total = size_product(tensor->shape, tensor->ndim);
    uint64_t chunk[CHUNK];
    for (int64_t i = 0; i < total; i++) {
        fputs(i ? ", " : "", stdout);
        if (tensor->dtype == COLLATE_TEXT) {
            TRY(json_print(json_lenient_string(((const char *const *)tensor->host)[i]), 0, error));
            continue;
        }
        if (i % CHUNK == 0)
            TRY(collate_tensor_read(tensor, i, size_min(CHUNK, total - i), chunk, error));
        print_number(element_load(chunk, tensor->dtype, i % CHUNK), tensor->dtype);
    }
    return COLLATE_OK;
}

static collate_status print_tensor(const collate_tensor *tensor, bool values,
                                   collate_error *error) {
    TRY(json_print(json_lenient_string(tensor->name), 0, error));
    printf(": {\"dtype\": \"%s\", \"shape\": [", collate_dtype_name(tensor->dtype));
    for (int i = 0; i < tensor->ndim; i++)
        printf("%s%" PRId64, i ? ", " : "", tensor->shape[i]);
    if (values) {
        fputs("], \"values\": [", stdout);
        TRY(print_values(tensor, error));
    }
    fputs("]}", stdout);
    return COLLATE_OK;
}

static collate_status print_batch(const collate_batch *batch, int64_t epoch, int64_t step,
                                  bool values, collate_error *error) {
    printf("{\"epoch\": %" PRId64 ", \"step\": %" PRId64 ", \"fields\": {", epoch, step);
    const collate_tensor *tensor;
    for (size_t i = 0; (tensor = collate_batch_at(batch, i)); i++) {
        fputs(i ? ", " : "", stdout);
        TRY(print_tensor(tensor, values, error));
    }
    puts("}}");
    return COLLATE_OK;
}

collate_status inspect_dump(const inspection *inspection, collate_error *error) {
    collate_loader *loader;
    TRY(collate_loader_open(inspection->path, inspection->options, &loader, error));
    const collate_stats *stats = collate_loader_stats(loader);
    collate_status status = inspect_seek(inspection, loader, error);
    for (int64_t i = 0; i < inspection->steps && status == COLLATE_OK; i++) {
        collate_batch *batch;
        status = collate_loader_next(loader, COLLATE_NO_STREAM, &batch, error);
        if (status == COLLATE_OK)
            status = print_batch(batch, stats->epoch, stats->step - 1, inspection->values, error);
        collate_batch_release(batch);
    }
    collate_loader_close(loader);
    return status;
}
