/* What the index alone tells of a record: its key, its lengths and its small values. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/checksum.h"
#include "dataset/dataset.h"

static bool has_record(const collate_dataset *dataset, int64_t index) {
    return dataset && index >= 0 && index < dataset->summary.records;
}

static bool has_sound_index(const collate_dataset *dataset, int64_t index) {
    int64_t at = run_of(dataset->source_offsets, dataset->source_count, index);
    return source_check(dataset->sources[at], NULL) == COLLATE_OK;
}

const char *collate_dataset_key(const collate_dataset *dataset, int64_t index) {
    const char *key = has_record(dataset, index) ? dataset_key(dataset, index) : NULL;
    return key && has_sound_index(dataset, index) ? key : NULL;
}

bool collate_dataset_peek(const collate_dataset *dataset, int64_t index, size_t field,
                          collate_value *value) {
    if (!has_record(dataset, index) || field >= dataset->field_count || !value)
        return false;
    const collate_field *info = &dataset->fields[field];
    location found = dataset_locate(dataset, field, index);
    *value = (collate_value){info->name, found.dtype, info->ndim, .data = found.memory,
                             .sample_rate = found.sample_rate};
    for (int i = 0; i < info->ndim; i++)
        value->shape[i] = i == 0 ? found.length : info->shape[i];
    return guard_check(found.source->guard, NULL) == COLLATE_OK;
}

/* ---- From a key to its record ------------------------------------------------------------- */

#define REPEATED (UINT32_C(1) << 31)

/* A hash table, at most half full, of the position + 1 of the first record with each key. */
static uint64_t count_slots(const collate_dataset *dataset) {
    return 2 * (uint64_t)dataset->summary.records + 1;
}

static int64_t record_in(uint32_t slot) {
    return (int64_t)(slot & ~REPEATED) - 1;
}

/* The key's, or else the free one where it would go. */
static uint64_t find_slot(const collate_dataset *dataset, const uint32_t *table, const char *key) {
    uint64_t count = count_slots(dataset);
    uint64_t at = (uint64_t)((__uint128_t)checksum(key, strlen(key)) * count >> 64);
    while (table[at] && strcmp(dataset_key(dataset, record_in(table[at])), key) != 0)
        at = at + 1 < count ? at + 1 : 0;
    return at;
}

/* Threads that race each make one, and the first is kept. A lock would not survive fork. */
static const uint32_t *key_table(collate_dataset *dataset) {
    uint32_t *kept = dataset->key_table;
    if (kept)
        return kept;
    uint32_t *table = calloc(count_slots(dataset), sizeof *table);
    for (int64_t record = 0; table && record < dataset->summary.records; record++) {
        uint32_t *slot = &table[find_slot(dataset, table, dataset_key(dataset, record))];
        *slot = *slot ? *slot | REPEATED : (uint32_t)record + 1;
    }
    if (atomic_compare_exchange_strong(&dataset->key_table, &kept, table))
        return table;
    free(table);
    return kept;
}

collate_status collate_dataset_find(collate_dataset *dataset, const char *key, int64_t *index,
                                    collate_error *error) {
    REQUIRE(error, dataset);
    REQUIRE(error, key);
    REQUIRE(error, index);
    const uint32_t *table = key_table(dataset);
    if (!table)
        return FAIL_MEMORY(error);
    uint32_t slot = table[find_slot(dataset, table, key)];
    *index = record_in(slot);
    TRY(dataset_check(dataset, error));
    if (slot & REPEATED)
        return REFUSE(error,
                      "several records of %s have the key \"%s\", the first at %" PRId64
                      ". Go by their positions.",
                      dataset->path, key, *index);
    return COLLATE_OK;
}
