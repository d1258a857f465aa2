#include "harness/compare.h"

#include <math.h>
#include <stdlib.h>

#include "base/convert.h"
#include "base/size.h"

static int64_t count_values(const collate_tensor *tensor) {
    return size_product(tensor->shape, tensor->ndim);
}

static double *read_doubles(const char *test, const collate_tensor *tensor) {
    int64_t count = count_values(tensor);
    double *raw = calloc((size_t)count + 1, sizeof *raw), *values = calloc((size_t)count + 1, 8);
    cr_assert(raw && values);
    if (collate_tensor_read(tensor, 0, count, raw, &error) != COLLATE_OK)
        cr_assert_fail("%s, in %s", error.message, test);
    convert_elements(values, COLLATE_FLOAT64, raw, tensor->dtype, count, false);
    free(raw);
    return values;
}

/* Takes no values from `wanted`, but from `plain`, which it frees. */
static void compare_tensor(const char *test, const collate_tensor *got,
                           const collate_tensor *wanted, double *plain, double bound) {
    if (!got || got->dtype != wanted->dtype || got->ndim != wanted->ndim ||
        memcmp(got->shape, wanted->shape, (size_t)got->ndim * sizeof *got->shape) != 0)
        cr_assert_fail("the shape of %s, in %s", wanted->name, test);
    int64_t count = count_values(wanted);
    double *ours = read_doubles(test, got);
    if (!dtype_is_float(wanted->dtype))
        bound = 0;
    else if (dtype_size(wanted->dtype) == 2)
        bound = fmax(bound, 8e-3);
    for (int64_t i = 0; i < count; i++)
        if (!isfinite(ours[i] - plain[i]) ||
            fabs(ours[i] - plain[i]) > bound * fmax(fabs(plain[i]), 1))
            cr_assert_fail("%s[%d] is %g, not %g, in %s", wanted->name, (int)i, ours[i], plain[i],
                           test);
    free(ours);
    free(plain);
}

void assert_batches_agree(const char *test, const collate_batch *got, const collate_batch *wanted,
                          double bound) {
    const collate_tensor *tensor;
    for (size_t at = 0; (tensor = collate_batch_at(wanted, at)); at++)
        if (tensor->dtype != COLLATE_TEXT)
            compare_tensor(test, collate_batch_get(got, tensor->name), tensor,
                           read_doubles(test, tensor), bound);
}

void save_batch(const char *test, const collate_batch *batch, FILE *file) {
    const collate_tensor *tensor;
    for (size_t at = 0; (tensor = collate_batch_at(batch, at)); at++) {
        if (tensor->dtype == COLLATE_TEXT)
            continue;
        size_t count = (size_t)count_values(tensor);
        double *values = read_doubles(test, tensor);
        cr_assert_eq(fwrite(tensor, sizeof *tensor, 1, file), 1);
        cr_assert_eq(fwrite(values, sizeof *values, count, file), count);
        free(values);
    }
}

void assert_batch_is_as_saved(const char *test, const collate_batch *got, FILE *file,
                              double bound) {
    const collate_tensor *tensor;
    for (size_t at = 0; (tensor = collate_batch_at(got, at)); at++) {
        if (tensor->dtype == COLLATE_TEXT)
            continue;
        collate_tensor saved;
        cr_assert_eq(fread(&saved, sizeof saved, 1, file), 1, "%s was not saved", test);
        saved.name = tensor->name; /* the saved pointers are another process's */
        size_t count = (size_t)count_values(&saved);
        double *values = calloc(count + 1, sizeof *values);
        cr_assert(values);
        cr_assert_eq(fread(values, sizeof *values, count, file), count);
        compare_tensor(test, tensor, &saved, values, bound);
    }
}
