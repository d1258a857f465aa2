#include "formats/hdf5/table.h"

#include <inttypes.h>

#include "base/text.h"

collate_status table_add_key(table *table, const char *key, int64_t *record, collate_error *error) {
    if (!text_is_utf8(key))
        return FAIL(error, COLLATE_ERROR_DATA, "the key of record %" PRId64 " is not UTF-8",
                    table->keys.count);
    return string_set_add(&table->keys, key, record, error);
}

static collate_status cells_for(table *table, const char *name, buffer **cells,
                                collate_error *error) {
    int64_t position;
    TRY(buffer_reserve(&table->cells, sizeof(buffer), error));
    TRY(string_set_add(&table->names, name, &position, error));
    if (position == BUFFER_COUNT(table->cells, buffer))
        TRY(buffer_append(&table->cells, &(buffer){0}, sizeof(buffer), error));
    if (position >= MOST_FIELDS)
        return FAIL(error, COLLATE_ERROR_DATA,
                    "its records have over %d different fields, such as \"%s\". If the records "
                    "lie in one of its groups, name that with hdf5_group",
                    MOST_FIELDS, name);
    *cells = table_cells(table, position);
    return COLLATE_OK;
}

static collate_status extend(buffer *cells, int64_t count, collate_error *error) {
    while (BUFFER_COUNT(*cells, cell) < count)
        TRY(buffer_append(cells, &(cell){0}, sizeof(cell), error));
    return COLLATE_OK;
}

collate_status table_put(table *table, const char *name, int64_t record, cell value,
                         collate_error *error) {
    buffer *cells;
    TRY(cells_for(table, name, &cells, error));
    TRY(extend(cells, record + 1, error));
    cell *slot = BUFFER_ITEMS(*cells, cell) + record;
    if (slot->node)
        return FAIL(error, COLLATE_ERROR_DATA, "record \"%s\" has two fields called \"%s\"",
                    string_set_at(&table->keys, record), name);
    node_use(value.node);
    *slot = value;
    return COLLATE_OK;
}

collate_status table_complete(table *table, collate_error *error) {
    for (int64_t i = 0; i < table->names.count; i++)
        TRY(extend(table_cells(table, i), table->keys.count, error));
    return COLLATE_OK;
}

collate_status table_remove(table *table, const bool *is_unwanted, collate_error *error) {
    string_set old = table->keys;
    table->keys = (string_set){0};
    collate_status status = COLLATE_OK;
    for (int64_t from = 0; from < old.count && status == COLLATE_OK; from++) {
        if (is_unwanted[from])
            continue;
        for (int64_t i = 0; i < table->names.count; i++) {
            cell *cells = BUFFER_ITEMS(*table_cells(table, i), cell);
            cells[table->keys.count] = cells[from];
        }
        status = string_set_add(&table->keys, string_set_at(&old, from), NULL, error);
    }
    string_set_free(&old);
    return status;
}

void table_free(table *table) {
    for (int64_t i = 0; i < BUFFER_COUNT(table->cells, buffer); i++)
        buffer_free(table_cells(table, i));
    buffer_free(&table->cells);
    string_set_free(&table->keys);
    string_set_free(&table->names);
}
