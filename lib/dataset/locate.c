/* Finding a record's key, lengths and values in the index. */
#include "dataset/foreign/foreign.h"

/* Which of `count` runs of records, such as shards, has the record. */
static int64_t run_of(const int64_t *offsets, int64_t count, int64_t record) {
    int64_t low = 0, high = count;
    while (high - low > 1) {
        int64_t middle = (low + high) / 2;
        *(offsets[middle] <= record ? &low : &high) = middle;
    }
    return low;
}

/* Of several datasets, the one that has the record. Puts the record and the field in its terms. */
static const collate_dataset *part_of(const collate_dataset *dataset, int64_t *record,
                                      size_t *field) {
    if (!dataset->parts)
        return dataset;
    int64_t part = run_of(dataset->part_offsets, dataset->part_count, *record);
    *record -= dataset->part_offsets[part];
    if (field)
        *field = dataset->part_fields[(size_t)part * dataset->field_count + *field];
    return dataset->parts[part];
}

const char *dataset_key(const collate_dataset *dataset, int64_t record) {
    dataset = part_of(dataset, &record, NULL);
    return dataset->keys.values + dataset->keys.offsets[record];
}

int64_t dataset_length(const collate_dataset *dataset, size_t position, int64_t record) {
    dataset = part_of(dataset, &record, &position);
    const int64_t *offsets = dataset->field_indexes[position].offsets;
    if (!offsets)
        return 1;
    return offsets[record + 1] - offsets[record] -
           (dataset->fields[position].dtype == COLLATE_TEXT);
}

extent dataset_locate(const collate_dataset *dataset, size_t position, int64_t record) {
    dataset = part_of(dataset, &record, &position);
    const collate_field *info = &dataset->fields[position];
    const field_index *field = &dataset->field_indexes[position];
    extent found = {
        .length = 1, .dtype = info->dtype, .dataset = dataset, .record = record, .field = position};
    if (!field->offsets) { /* a number */
        found.memory = field->values + record * dtype_size(info->dtype);
        return found;
    }
    int64_t first = field->offsets[record];
    found.length = field->offsets[record + 1] - first - (info->dtype == COLLATE_TEXT);
    if (field->values) {
        found.memory = field->values + first * field_width(info) * dtype_size(info->dtype);
        return found;
    }
    if (dataset->foreign)
        return foreign_locate(dataset, position, record, found.length);
    found.shard = run_of(dataset->shard_offsets, dataset->summary.shards, record);
    found.dtype = field->shard_dtypes[found.shard];
    int64_t rows_before = first - field->offsets[dataset->shard_offsets[found.shard]];
    found.position = field->shard_positions[found.shard] +
                     rows_before * field_width(info) * dtype_size(found.dtype);
    found.checksums = field->checksums + field->checksum_offsets[record];
    return found;
}

/* Inlined, or GCC takes a function that only prefetches for one that does nothing. */
__attribute__((always_inline)) static inline void prefetch_value(const collate_dataset *dataset,
                                                                 size_t position, int64_t record) {
    dataset = part_of(dataset, &record, &position);
    const field_index *field = &dataset->field_indexes[position];
    if (field->offsets)
        __builtin_prefetch(field->offsets + record);
    else if (field->values)
        __builtin_prefetch(field->values + record * dtype_size(dataset->fields[position].dtype));
    if (field->checksum_offsets)
        __builtin_prefetch(field->checksum_offsets + record);
}

void dataset_prefetch(const collate_dataset *dataset, int64_t record) {
    for (size_t i = 0; i < dataset->field_count; i++)
        if (dataset->choices[i].wanted)
            prefetch_value(dataset, i, record);
    dataset = part_of(dataset, &record, NULL);
    __builtin_prefetch(dataset->keys.offsets + record);
}
