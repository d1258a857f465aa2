#include "formats/hdf5/heap.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/buffer.h"
#include "base/file.h"
#include "base/size.h"

#define DAMAGED(error, row, what)                                                                  \
    FAIL(error, COLLATE_ERROR_DATA, "row %" PRId64 " is damaged: " what, row)

enum { HEADER_BYTES = 16 }; /* of a collection and of an object, with a size in the second half */

typedef struct {
    int64_t collection, object, row;
} reference;

static int64_t load_unsigned(const char *bytes, size_t count) {
    uint64_t value = 0;
    memcpy(&value, bytes, count);
    return value > INT64_MAX ? SIZE_HUGE : (int64_t)value;
}

static int compare_references(const void *left, const void *right) {
    const reference *a = left, *b = right;
    if (a->collection != b->collection)
        return a->collection < b->collection ? -1 : 1;
    return (a->object > b->object) - (a->object < b->object);
}

typedef struct {
    const heap_column *column;
    heap_row *rows;
} finder;

/* Gives one object to the rows that refer to it, among those from `first` to `end`. */
static collate_status claim(const finder *finder, const reference *first, const reference *end,
                            int64_t object, int64_t position, int64_t bytes, collate_error *error) {
    reference wanted = {.collection = first->collection, .object = object};
    const reference *at =
        bsearch(&wanted, first, (size_t)(end - first), sizeof wanted, compare_references);
    while (at && at > first && at[-1].object == object)
        at--;
    for (; at && at < end && at->object == object; at++) {
        if (finder->rows[at->row].length * finder->column->element_bytes > bytes)
            return DAMAGED(error, at->row, "it is longer than what is stored");
        finder->rows[at->row].position = position;
    }
    return COLLATE_OK;
}

static collate_status search_collection(const finder *finder, const reference *first,
                                        const reference *end, collate_error *error) {
    const heap_column *column = finder->column;
    char header[HEADER_BYTES];
    if (first->collection > column->file_bytes - HEADER_BYTES)
        return DAMAGED(error, first->row, "it lies past the end of the file");
    TRY(file_read_at(column->fd, header, HEADER_BYTES, first->collection, error));
    int64_t limit =
        size_add(first->collection, load_unsigned(header + 8, column->geometry.size_bytes));
    if (memcmp(header, "GCOL\x01", 5) != 0 || limit > column->file_bytes)
        return DAMAGED(error, first->row, "it does not point into a heap");

    for (int64_t at = first->collection + HEADER_BYTES; at <= limit - HEADER_BYTES;) {
        TRY(file_read_at(column->fd, header, HEADER_BYTES, at, error));
        at += HEADER_BYTES;
        int64_t object = load_unsigned(header, 2);
        int64_t bytes = load_unsigned(header + 8, column->geometry.size_bytes);
        if (object == 0 || bytes > limit - at) /* object 0 is the free space at the end */
            break;
        TRY(claim(finder, first, end, object, at, bytes, error));
        at += size_round_up(bytes, 8);
    }
    for (const reference *at = first; at < end; at++)
        if (finder->rows[at->row].position < 0)
            return DAMAGED(error, at->row, "its values are not in the heap");
    return COLLATE_OK;
}

static collate_status search_all(const finder *finder, reference *all, int64_t count,
                                 collate_error *error) {
    if (count > 0)
        qsort(all, (size_t)count, sizeof *all, compare_references);
    for (int64_t first = 0, end = 0; first < count; first = end) {
        while (end < count && all[end].collection == all[first].collection)
            end++;
        TRY(search_collection(finder, all + first, all + end, error));
    }
    return COLLATE_OK;
}

/* Empty rows refer to nothing. */
static collate_status parse_references(const heap_column *column, heap_row *rows,
                                       buffer *references, collate_error *error) {
    const heap_geometry *geometry = &column->geometry;
    size_t size = heap_reference_bytes(geometry);
    for (int64_t i = 0; i < column->row_count; i++) {
        const char *at = column->references + (size_t)i * size;
        rows[i] = (heap_row){.position = -1, .length = load_unsigned(at, 4)};
        reference found = {size_add(geometry->base, load_unsigned(at + 4, geometry->address_bytes)),
                           load_unsigned(at + size - 4, 4), i};
        if (rows[i].length > 0)
            TRY(buffer_append(references, &found, sizeof found, error));
    }
    return COLLATE_OK;
}

collate_status heap_find_rows(const heap_column *column, heap_row *rows, collate_error *error) {
    buffer references = {0};
    collate_status status = parse_references(column, rows, &references, error);
    if (status == COLLATE_OK)
        status = search_all(&(finder){column, rows}, BUFFER_ITEMS(references, reference),
                            BUFFER_COUNT(references, reference), error);
    buffer_free(&references);
    return status;
}
