/* One list of cases for every engine, with results that each rank can work out alone. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "backend/engine.h"
#include "base/convert.h"
#include "base/size.h"
#include "rank.h"

enum { FEW = 37, MANY_BYTES = ENGINE_STAGE_BYTES + 4104 }; /* the latter takes two rounds */

typedef struct {
    collate_group *group;
    int rank, ranks;
    bool gpu, queued;
    char *data;
    int64_t count;
    collate_dtype dtype;
    collate_reduction reduction;
} trial;

/* Small enough for the sum of 8 ranks to be exact in every type. */
static double value_of(const trial *self, int rank, int64_t at) {
    bool has_sign = dtype_is_signed(self->dtype) || dtype_is_float(self->dtype);
    return (double)((at * 7 + rank * 5) % 13 - (has_sign ? 6 : 0));
}

static double result_of(const trial *self, int64_t at) {
    double result = value_of(self, 0, at);
    for (int rank = 1; rank < self->ranks; rank++) {
        double value = value_of(self, rank, at);
        result = self->reduction == COLLATE_MIN   ? fmin(result, value)
                 : self->reduction == COLLATE_MAX ? fmax(result, value)
                                                  : result + value;
    }
    return self->reduction == COLLATE_MEAN ? result / self->ranks : result;
}

static collate_status reduce(void *context, void *data, collate_stream stream,
                             collate_error *error) {
    const trial *self = context;
    TRY((self->queued ? collate_group_queue_all_reduce : collate_group_all_reduce)(
        self->group, data, (size_t)self->count, self->dtype, self->reduction, stream, error));
    return self->queued ? collate_group_wait(self->group, stream, error) : COLLATE_OK;
}

static collate_status apply(trial *self, gpu_work work, collate_error *error) {
    size_t size = (size_t)(self->count * dtype_size(self->dtype));
    self->data[size] = 'g';
    TRY(self->gpu ? on_gpu(self->data, size, work, self, error)
                  : work(self, self->data, NULL, error));
    EXPECT(self->data[size] == 'g');
    return COLLATE_OK;
}

static collate_status try_all_reduce(trial *self, collate_error *error) {
    for (int64_t at = 0; at < self->count; at++) {
        double value = value_of(self, self->rank, at);
        convert_elements(self->data + at * dtype_size(self->dtype), self->dtype, &value,
                         COLLATE_FLOAT64, 1, false);
    }
    TRY(apply(self, reduce, error));
    double tolerance = self->reduction != COLLATE_MEAN ? 0
                       : dtype_size(self->dtype) > 2   ? 1e-5
                                                       : 0.1;
    for (int64_t at = 0; at < self->count; at++) {
        double got = element_as_double(element_load(self->data, self->dtype, at), self->dtype);
        if (!(fabs(got - result_of(self, at)) <= tolerance))
            return FAIL(error, COLLATE_ERROR_DATA, "reduction %d of %s gave %g, not %g",
                        self->reduction, collate_dtype_name(self->dtype), got, result_of(self, at));
    }
    return COLLATE_OK;
}

static collate_status try_reductions(trial *self, collate_error *error) {
    static const collate_dtype types[] = {
        COLLATE_INT8,   COLLATE_INT32,   COLLATE_INT64,    COLLATE_UINT8,   COLLATE_UINT32,
        COLLATE_UINT64, COLLATE_FLOAT16, COLLATE_BFLOAT16, COLLATE_FLOAT32, COLLATE_FLOAT64};
    self->count = FEW;
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        self->dtype = types[i];
        self->queued = i % 2;
        for (self->reduction = COLLATE_SUM; self->reduction <= COLLATE_MAX; self->reduction++)
            if (self->reduction != COLLATE_MEAN || dtype_is_float(self->dtype))
                TRY(try_all_reduce(self, error));
    }
    self->count = MANY_BYTES / sizeof(double);
    self->reduction = COLLATE_SUM;
    return try_all_reduce(self, error);
}

static char byte_of(int rank, size_t at) {
    return (char)(at % 251 + (size_t)rank);
}

static void fill(char *data, int rank, size_t size) {
    for (size_t at = 0; at < size; at++)
        data[at] = byte_of(rank, at);
}

static bool is_filled(const char *data, int rank, size_t size) {
    for (size_t at = 0; at < size; at++)
        if (data[at] != byte_of(rank, at))
            return false;
    return true;
}

static collate_status broadcast_from_last(void *context, void *data, collate_stream stream,
                                          collate_error *error) {
    const trial *self = context;
    return collate_group_broadcast(self->group, data, MANY_BYTES, self->ranks - 1, stream, error);
}

static collate_status try_broadcast(trial *self, collate_error *error) {
    self->count = MANY_BYTES;
    self->dtype = COLLATE_UINT8;
    fill(self->data, self->rank, MANY_BYTES);
    TRY(apply(self, broadcast_from_last, error));
    EXPECT(is_filled(self->data, self->ranks - 1, MANY_BYTES));
    return COLLATE_OK;
}

static size_t size_of(int rank) {
    return rank == 0 ? 5 : rank == 1 ? MANY_BYTES : (size_t)(rank - 2) * 1001;
}

static collate_status try_all_gather(const trial *self, collate_error *error) {
    const collate_bytes *parts;
    fill(self->data, self->rank, size_of(self->rank));
    TRY(collate_group_all_gather(self->group, self->data, size_of(self->rank), &parts, error));
    for (int rank = 0; rank < self->ranks; rank++) {
        const char *part = parts[rank].data;
        EXPECT(parts[rank].size == size_of(rank) && is_filled(part, rank, size_of(rank)));
        EXPECT(part[size_of(rank)] == '\0' && (uintptr_t)part % 16 == 0);
    }
    TRY(collate_group_all_gather(self->group, parts[0].data, parts[0].size, &parts, error));
    EXPECT(is_filled(parts[self->ranks - 1].data, 0, size_of(0)));
    TRY(collate_group_all_gather(self->group, NULL, 0, &parts, error));
    EXPECT(parts[self->ranks - 1].size == 0);
    return COLLATE_OK;
}

static collate_status try_everything(trial *self, collate_error *error) {
    TRY(collate_group_barrier(self->group, error));
    TRY(try_all_gather(self, error));
    TRY(try_broadcast(self, error));
    TRY(try_reductions(self, error));
    if (!collate_group_nccl_comm(self->group))
        return COLLATE_OK;
    self->gpu = true;
    TRY(try_broadcast(self, error));
    TRY(try_reductions(self, error));
    return exercise_gpu(self->group, error);
}

collate_status exercise(collate_group *group, collate_error *error) {
    const collate_member *member = collate_group_member(group);
    trial self = {group, member->rank, member->world_size, .data = malloc(MANY_BYTES + 1)};
    collate_status status = self.data ? try_everything(&self, error) : FAIL_MEMORY(error);
    free(self.data);
    return status;
}
