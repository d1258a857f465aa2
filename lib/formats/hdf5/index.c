/* The index of an HDF5 file: what the index.h5 of a native dataset would hold. */
#include <string.h>

#include "base/checksum.h"
#include "base/convert.h"
#include "formats/hdf5/fields.h"
#include "formats/native/format.h"

static cell *cells_of(const source *head, size_t field) {
    return BUFFER_ITEMS(hdf5_of(head)->fields[field].cells, cell);
}

/* ---- Indexing ----------------------------------------------------------------------------- */

typedef struct {
    buffer value, spare;
} scratch;

static collate_status keep_value(hdf5_file *h5, const collate_field *info, const cell *cell,
                                 scratch *scratch, buffer *values, collate_error *error) {
    if (info->dtype == COLLATE_TEXT)
        return buffer_append(values, h5->tree.values.data + cell->first, cell->length + 1, error);
    int64_t count = cell->length * field_width(info), bytes = count * dtype_size(info->dtype);
    TRY(cell_read(h5, cell, &scratch->value, &scratch->spare, error));
    TRY(buffer_reserve(values, bytes, error));
    convert_elements(values->data + values->size, info->dtype, scratch->value.data,
                     cell->node->dtype, count, false);
    values->size += bytes;
    return COLLATE_OK;
}

static collate_status index_field(source *head, size_t position, scratch *scratch,
                                  collate_error *error) {
    const collate_field *info = &head->fields[position];
    hdf5_field *field = &hdf5_of(head)->fields[position];
    const cell *cells = cells_of(head, position);
    int64_t records = head->summary.records, end = 0;
    bool is_text = info->dtype == COLLATE_TEXT, has_offsets = is_text || info->ndim > 0;
    int64_t bytes = info->total_length * field_width(info) * dtype_size(info->dtype);
    bool may_keep =
        !info->is_audio || ((int)position == head->audio && hdf5_of(head)->may_keep_audio);
    bool keep = info->ndim == 0 || (may_keep && bytes <= FORMAT_SHORT_BYTES * records);

    if (has_offsets)
        TRY(buffer_append_int64(&field->offsets, 0, error));
    for (int64_t i = 0; i < records; i++) {
        end += cells[i].length + is_text;
        if (has_offsets)
            TRY(buffer_append_int64(&field->offsets, end, error));
        collate_status status =
            keep ? keep_value(&hdf5_of(head)->h5, info, &cells[i], scratch, &field->values, error)
                 : COLLATE_OK;
        if (status != COLLATE_OK) {
            error_prefix(error, "record \"%s\", field \"%s\"", source_key(head, i), info->name);
            return status;
        }
    }
    head->field_indexes[position] = (field_index){.offsets = BUFFER_ITEMS(field->offsets, int64_t),
                                                  .values = field->values.data};
    return COLLATE_OK;
}

static void index_keys(source *head, const string_set *keys) {
    const int64_t *offsets = BUFFER_ITEMS(keys->offsets, int64_t);
    collate_field *info = &head->key_field;
    head->keys = (field_index){.offsets = offsets, .values = keys->text.data};
    info->total_length = keys->text.size - keys->count;
    for (int64_t i = 0; i < keys->count; i++)
        info->shape[0] = size_max(info->shape[0], offsets[i + 1] - offsets[i] - 1);
}

/* Of what the index knows. The values in the file would take too long. */
static uint64_t index_checksum(const source *head) {
    const hdf5_source *own = hdf5_of(head);
    const buffer *keys = &own->table.keys.text;
    uint64_t sum = checksum(keys->data, (size_t)keys->size);
    for (size_t i = 0; i < head->field_count; i++) {
        const hdf5_field *field = &own->fields[i];
        uint64_t parts[] = {sum, checksum(field->offsets.data, (size_t)field->offsets.size),
                            checksum(field->values.data, (size_t)field->values.size)};
        sum = checksum(parts, sizeof parts);
    }
    return sum;
}

collate_status fields_index(source *head, collate_error *error) {
    const hdf5_source *own = hdf5_of(head);
    head->summary.records = own->table.keys.count;
    head->summary.shards = 1;
    head->summary.bytes = own->h5.bytes;
    index_keys(head, &own->table.keys);

    scratch scratch = {0};
    collate_status status = COLLATE_OK;
    for (size_t i = 0; i < head->field_count && status == COLLATE_OK; i++)
        status = index_field(head, i, &scratch, error);
    buffer_free(&scratch.value);
    buffer_free(&scratch.spare);
    head->checksum = index_checksum(head);
    return status;
}

/* ---- The sample rate ---------------------------------------------------------------------- */

/* The nearest attribute or single value, from the record's dataset up to the root. */
static int rate_above(const source *head, size_t field, int64_t record) {
    int rate = 0;
    for (const node *at = cells_of(head, field)[record].node; at && !rate; at = node_parent(at))
        rate = at->sample_rate;
    return rate;
}

collate_status fields_find_rate(source *head, collate_error *error) {
    for (size_t i = 0; i < head->field_count; i++)
        if (head->fields[i].is_audio)
            TRY(source_find_rate(head, i, rate_above, error));
    return COLLATE_OK;
}
