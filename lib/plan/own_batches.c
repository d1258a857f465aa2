#include "plan/own_batches.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/checksum.h"

/* `seen` is 0 for a record that is left out, and else 1 more than its takes so far. */
static collate_status list_takes(own_batches *self, const roster *roster, const int64_t *records,
                                 uint32_t *seen, collate_error *error) {
    for (int64_t i = 0; i < roster->kept; i++)
        seen[roster_kept(roster, i)] = 1;
    for (int64_t step = 0; step < self->steps; step++) {
        for (int64_t i = self->offsets[step]; i < self->offsets[step + 1]; i++) {
            if (records[i] < 0 || records[i] >= roster->stored)
                return REFUSE(
                    error, "batch %" PRId64 " has record %" PRId64 ", but the dataset has %" PRId64,
                    step, records[i], roster->stored);
            if (seen[records[i]] == 0)
                return REFUSE(
                    error,
                    "batch %" PRId64 " has record %" PRId64 ", which the loader's subset, "
                    "split, filter or weights leave out. Positions count all stored records.",
                    step, records[i]);
            self->takes[i] = take_of(records[i], seen[records[i]]++ - 1);
        }
    }
    return COLLATE_OK;
}

collate_status own_batches_make(own_batches *self, const roster *roster, int64_t epoch,
                                const int64_t *records, const int64_t *sizes, int64_t steps,
                                collate_error *error) {
    *self = (own_batches){.epoch = epoch, .steps = steps};
    if (epoch < 0 || epoch > INT64_MAX / 2)
        return REFUSE(error, "there is no epoch %" PRId64, epoch);
    if (steps == 0)
        return COLLATE_OK;
    if (steps < 0 || !records || !sizes)
        return REFUSE(error, "there are no batches");
    self->offsets = calloc((size_t)steps + 1, sizeof *self->offsets);
    self->buckets = calloc((size_t)steps, sizeof *self->buckets);
    if (!self->offsets || !self->buckets)
        return FAIL_MEMORY(error);
    for (int64_t step = 0; step < steps; step++) {
        if (sizes[step] < 1)
            return REFUSE(error, "batch %" PRId64 " is empty", step);
        if (sizes[step] > INT32_MAX - self->offsets[step])
            return REFUSE(error, "an epoch's batches can have at most %d rows", INT32_MAX);
        self->offsets[step + 1] = self->offsets[step] + sizes[step];
    }
    self->checksum = checksum(sizes, (size_t)steps * sizeof *sizes) ^
                     checksum(records, (size_t)self->offsets[steps] * sizeof *records) * 3;
    self->takes = calloc((size_t)self->offsets[steps], sizeof *self->takes);
    uint32_t *seen = calloc((size_t)roster->stored, sizeof *seen);
    collate_status status =
        self->takes && seen ? list_takes(self, roster, records, seen, error) : FAIL_MEMORY(error);
    free(seen);
    return status;
}

void own_batches_free(own_batches *self) {
    free(self->takes);
    free(self->offsets);
    free(self->buckets);
    *self = (own_batches){.epoch = -1};
}
