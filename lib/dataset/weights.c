#include "dataset/weights.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/checksum.h"
#include "base/convert.h"
#include "dataset/reader.h"

static double number_at(const location *value, int64_t position) {
    return element_as_double(element_load(value->memory, value->dtype, position), value->dtype);
}

static collate_status read_weights(const collate_dataset *dataset, const char *name,
                                   const uint32_t *records, int64_t count, double *weights,
                                   collate_error *error) {
    int field;
    TRY(fields_find(dataset->fields, dataset->field_count, "sample_weights", name, &field, error));
    if (dataset->fields[field].ndim > 0 || dataset->fields[field].dtype == COLLATE_TEXT)
        return REFUSE(error, "option sample_weights: field \"%s\" is not one number", name);
    for (int64_t i = 0; i < count; i++) {
        location value = dataset_locate(dataset, (size_t)field, records[i]);
        weights[i] = number_at(&value, 0);
        if (!isfinite(weights[i]) || weights[i] < 0)
            return REFUSE(error,
                          "option sample_weights: field \"%s\" of record \"%s\" is %g. A weight "
                          "must be finite, and 0 or more.",
                          name, dataset_key(dataset, records[i]), weights[i]);
    }
    return COLLATE_OK;
}

/* ---- The total weight of each class ------------------------------------------------------- */

typedef struct {
    uint64_t id;
    double total; /* 0 in a free slot */
} class_total;

/* A hash table that is at most half full. */
typedef struct {
    class_total *slots;
    int bits;
    int64_t count;
} class_table;

static class_total *slot_for(const class_table *table, uint64_t id) {
    uint64_t at = id * UINT64_C(0x9E3779B97F4A7C15) >> (64 - table->bits);
    while (table->slots[at].total > 0 && table->slots[at].id != id)
        at = (at + 1) & ((UINT64_C(1) << table->bits) - 1);
    return &table->slots[at];
}

static collate_status grow(class_table *table, collate_error *error) {
    class_table larger = {calloc((size_t)2 << table->bits, sizeof(class_total)), table->bits + 1,
                          table->count};
    if (!larger.slots)
        return FAIL_MEMORY(error);
    for (size_t i = 0; table->slots && i < (size_t)1 << table->bits; i++)
        if (table->slots[i].total > 0)
            *slot_for(&larger, table->slots[i].id) = table->slots[i];
    free(table->slots);
    *table = larger;
    return COLLATE_OK;
}

static collate_status add_to_class(class_table *table, uint64_t id, double weight,
                                   collate_error *error) {
    if (2 * (table->count + 1) > INT64_C(1) << table->bits)
        TRY(grow(table, error));
    class_total *slot = slot_for(table, id);
    table->count += slot->total == 0;
    *slot = (class_total){id, slot->total + weight};
    return COLLATE_OK;
}

/* ---- The classes of a record -------------------------------------------------------------- */

#define NO_CLASS (UINT64_C(1) << 63) /* records without a label are a class of their own */

typedef struct {
    const collate_dataset *dataset;
    size_t field;
    bool is_multi_hot, skips_damage;
    const uint32_t *records;
    int64_t count;
    reader reader;
    hold run; /* if they are remote: the records from `run_start` on, asked for together */
    int64_t run_start;
    buffer stored, ids; /* of one record; the ids are uint64_t */
    class_table totals;
} balancer;

static collate_status ask_for_run(balancer *self, int64_t at, collate_error *error) {
    enum { RUN_RECORDS = 4096 };
    if (!self->run.shelf)
        TRY(shelf_create(&self->run.shelf, error));
    else if (at - at % RUN_RECORDS == self->run_start)
        return COLLATE_OK;
    self->reader.hold.shelf = self->run.shelf;
    self->run_start = at - at % RUN_RECORDS;
    hold_release(&self->run);
    for (at = self->run_start; at < size_min(self->run_start + RUN_RECORDS, self->count); at++) {
        piece whole = dataset_piece(self->dataset, self->field, self->records[at]);
        reader_hold(&self->run, &whole);
    }
    return hold_send(&self->run, error);
}

static collate_status load_value(balancer *self, int64_t at, location *value,
                                 collate_error *error) {
    piece whole = dataset_piece(self->dataset, self->field, self->records[at]);
    *value = whole.location;
    if (value->memory)
        return COLLATE_OK;
    if (value->is_remote)
        TRY(ask_for_run(self, at, error));
    TRY(buffer_reserve(&self->stored, whole.bytes, error));
    value->memory = self->stored.data;
    collate_status status = reader_copy(&self->reader, &whole, self->stored.data, error);
    if (status != COLLATE_ERROR_DATA || !self->skips_damage)
        return status;
    value->length = 0; /* the loader reports it when its turn comes */
    return COLLATE_OK;
}

static int compare_ids(const void *a, const void *b) {
    return (*(const uint64_t *)a > *(const uint64_t *)b) -
           (*(const uint64_t *)a < *(const uint64_t *)b);
}

static collate_status check_distinct(const balancer *self, int64_t record, collate_error *error) {
    uint64_t *ids = BUFFER_ITEMS(self->ids, uint64_t);
    int64_t count = BUFFER_COUNT(self->ids, uint64_t);
    qsort(ids, (size_t)count, sizeof *ids, compare_ids);
    for (int64_t i = 1; i < count; i++)
        if (ids[i] == ids[i - 1])
            return REFUSE(error,
                          "option balance: field \"%s\" of record \"%s\" has the id %" PRId64
                          " twice. "
                          "Give each class once, or in every record a 0 or 1 for each class.",
                          self->dataset->fields[self->field].name,
                          dataset_key(self->dataset, record), (int64_t)ids[i]);
    return COLLATE_OK;
}

static collate_status list_classes(balancer *self, int64_t at, collate_error *error) {
    int64_t record = self->records[at];
    location value;
    TRY(load_value(self, at, &value, error));
    bool is_text = value.dtype == COLLATE_TEXT;
    TRY(buffer_reserve(&self->ids, is_text ? 8 : 8 * (value.length + 1), error));
    uint64_t *ids = BUFFER_ITEMS(self->ids, uint64_t), *next = ids;
    if (is_text)
        *next++ = checksum(value.memory, (size_t)value.length);
    for (int64_t i = 0; !is_text && i < value.length; i++) {
        if (!self->is_multi_hot)
            *next++ = (uint64_t)element_as_integer(element_load(value.memory, value.dtype, i),
                                                   value.dtype);
        else if (number_at(&value, i) > 0)
            *next++ = (uint64_t)i;
    }
    if (next == ids)
        *next++ = NO_CLASS;
    self->ids.size = 8 * (next - ids);
    return next - ids > 1 && !self->is_multi_hot ? check_distinct(self, record, error) : COLLATE_OK;
}

/* As lists of ids, two or more values that are all 0 or 1 would tell no records apart. */
static collate_status look_for_multi_hot(balancer *self, collate_error *error) {
    const collate_dataset *dataset = self->dataset;
    const collate_field *info = &dataset->fields[self->field];
    bool holds_ids = !dtype_is_float(info->dtype) && info->dtype != COLLATE_BOOL;
    self->is_multi_hot = info->ndim == 1 && (!holds_ids || info->shape[0] > 1) &&
                         info->total_length == size_mul(info->shape[0], dataset->summary.records);
    for (int64_t at = 0; self->is_multi_hot && at < self->count; at++) {
        location value;
        TRY(load_value(self, at, &value, error));
        for (int64_t i = 0; i < value.length; i++)
            self->is_multi_hot &= number_at(&value, i) == 0 || number_at(&value, i) == 1;
    }
    return COLLATE_OK;
}

/* Each class shares a weight of 1 among its records, and a record gets the sum of its shares. */
static collate_status balance(balancer *self, double *weights, collate_error *error) {
    const collate_field *info = &self->dataset->fields[self->field];
    if (!info->is_audio)
        TRY(look_for_multi_hot(self, error));
    if (info->is_audio || info->ndim > 1 || (dtype_is_float(info->dtype) && !self->is_multi_hot))
        return REFUSE(error,
                      "option balance: field \"%s\" must be text, a class id, a list of ids, or a "
                      "0 or 1 for each class",
                      info->name);
    for (int pass = 0; pass < 2; pass++) {
        for (int64_t i = 0; i < self->count; i++) {
            if (weights[i] == 0)
                continue;
            self->ids.size = 0;
            TRY(list_classes(self, i, error));
            double sum = 0;
            for (int64_t at = 0; at < BUFFER_COUNT(self->ids, uint64_t); at++) {
                uint64_t id = BUFFER_ITEMS(self->ids, uint64_t)[at];
                if (pass == 0)
                    TRY(add_to_class(&self->totals, id, weights[i], error));
                else
                    sum += weights[i] / slot_for(&self->totals, id)->total;
            }
            if (pass == 1)
                weights[i] = sum;
        }
    }
    return COLLATE_OK;
}

collate_status weights_find(const collate_dataset *dataset, const settings *settings,
                            const uint32_t *records, int64_t count, double *weights,
                            collate_error *error) {
    if (settings->sample_weights)
        TRY(read_weights(dataset, settings->sample_weights, records, count, weights, error));
    if (!settings->balance)
        return COLLATE_OK;
    int field;
    TRY(fields_find(dataset->fields, dataset->field_count, "balance", settings->balance, &field,
                    error));
    balancer self = {dataset, .field = (size_t)field, .records = records, .count = count,
                     .skips_damage = settings->on_bad_record == BAD_RECORD_SKIP};
    reader_start(&self.reader, dataset, NULL);
    collate_status status = balance(&self, weights, error);
    reader_stop(&self.reader);
    hold_free(&self.run);
    shelf_destroy(self.run.shelf);
    buffer_free(&self.stored);
    buffer_free(&self.ids);
    free(self.totals.slots);
    return status;
}
