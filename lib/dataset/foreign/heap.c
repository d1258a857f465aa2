/* Finding the rows of a variable-length column in the file.
 *
 * HDF5 tells a row's length only by reading the row, and never where it lies. But the column holds
 * a reference for each row, and the row's values lie plainly in a "global heap collection". Both
 * are described in the HDF5 File Format Specification. So an open reads no values, and workers
 * read the rows as they read any other array. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "dataset/foreign/object.h"

#define REFERENCE_TAG "libcollate heap reference"
#define DAMAGED(error, row, what)                                                                  \
    FAIL(error, COLLATE_ERROR_DATA, "row %" PRId64 " is damaged: " what, row)

enum { HEADER_BYTES = 16 }; /* of a collection and of an object, with a size in the second half */

typedef struct {
    int64_t base; /* addresses count from the end of the user block */
    size_t address_bytes, size_bytes;
} geometry;

typedef struct {
    int64_t collection, object, row;
} reference;

static int64_t load_unsigned(const char *bytes, size_t count) {
    uint64_t value = 0;
    memcpy(&value, bytes, count);
    return value > INT64_MAX ? SIZE_HUGE : (int64_t)value;
}

static collate_status read_geometry(hid_t file, geometry *geometry, collate_error *error) {
    hsize_t base = 0;
    hid_t creation = H5Fget_create_plist(file);
    collate_status status = COLLATE_OK;
    if (creation < 0 || H5Pget_userblock(creation, &base) < 0 ||
        H5Pget_sizes(creation, &geometry->address_bytes, &geometry->size_bytes) < 0)
        status = FAIL_OBJECT(error, "HDF5 cannot describe the file");
    else if (geometry->address_bytes > 8 || geometry->size_bytes > 8)
        status = FAIL(error, COLLATE_ERROR_DATA, "the file's addresses have over 64 bits");
    geometry->base = (int64_t)base;
    hdf5_close(creation);
    return status;
}

/* A conversion that changes nothing, so that a read gives the references as they are stored. */
static herr_t keep_references(hid_t from, hid_t to, H5T_cdata_t *state, size_t count, size_t stride,
                              size_t background_stride, void *values, void *background,
                              hid_t transfer) {
    (void)count, (void)stride, (void)background_stride, (void)values, (void)background;
    (void)transfer;
    if (state->command != H5T_CONV_INIT)
        return 0;
    char *tag = H5Tget_tag(to);
    bool is_ours = tag && strcmp(tag, REFERENCE_TAG) == 0;
    H5free_memory(tag);
    state->need_bkg = H5T_BKG_NO;
    return is_ours && H5Tget_size(from) == H5Tget_size(to) ? 0 : -1;
}

static collate_status read_stored(hid_t file, const char *path, size_t reference_bytes, char *into,
                                  collate_error *error) {
    hid_t dataset = H5Dopen2(file, path, H5P_DEFAULT);
    hid_t from = H5Tvlen_create(H5T_NATIVE_CHAR), to = H5Tcreate(H5T_OPAQUE, reference_bytes);
    bool registered = dataset >= 0 && from >= 0 && to >= 0 && H5Tset_tag(to, REFERENCE_TAG) >= 0 &&
                      H5Tregister(H5T_PERS_SOFT, "libcollate", from, to, keep_references) >= 0;
    collate_status status = COLLATE_OK;
    if (!registered || H5Dread(dataset, to, H5S_ALL, H5S_ALL, H5P_DEFAULT, into) < 0)
        status = FAIL_OBJECT(error, "HDF5 cannot read it");
    if (registered)
        H5Tunregister(H5T_PERS_SOFT, "libcollate", H5I_INVALID_HID, H5I_INVALID_HID,
                      keep_references);
    hdf5_close(to);
    hdf5_close(from);
    hdf5_close(dataset);
    return status;
}

/* A reference is a length, a collection's address and an object's number. Empty rows need none. */
static collate_status read_references(const source *source, const node *node, geometry *geometry,
                                      heap_row *rows, buffer *references, collate_error *error) {
    TRY(read_geometry(source->file, geometry, error));
    int64_t count = node_elements(&source->tree, node);
    size_t size = 4 + geometry->address_bytes + 4;
    char *stored = calloc((size_t)count + 1, size);
    if (!stored)
        return FAIL_MEMORY(error);
    collate_status status =
        read_stored(source->file, NODE_PATH(&source->tree, node), size, stored, error);
    for (int64_t i = 0; i < count && status == COLLATE_OK; i++) {
        const char *at = stored + (size_t)i * size;
        rows[i] = (heap_row){.position = -1, .length = load_unsigned(at, 4)};
        reference found = {size_add(geometry->base, load_unsigned(at + 4, geometry->address_bytes)),
                           load_unsigned(at + size - 4, 4), i};
        if (rows[i].length > 0)
            status = buffer_append(references, &found, sizeof found, error);
    }
    free(stored);
    return status;
}

static int compare_references(const void *left, const void *right) {
    const reference *a = left, *b = right;
    if (a->collection != b->collection)
        return a->collection < b->collection ? -1 : 1;
    return (a->object > b->object) - (a->object < b->object);
}

typedef struct {
    const source *source;
    geometry geometry;
    int64_t element_bytes;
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
        if (finder->rows[at->row].length * finder->element_bytes > bytes)
            return DAMAGED(error, at->row, "it is longer than what is stored");
        finder->rows[at->row].position = position;
    }
    return COLLATE_OK;
}

static collate_status search_collection(const finder *finder, const reference *first,
                                        const reference *end, collate_error *error) {
    const source *source = finder->source;
    char header[HEADER_BYTES];
    if (first->collection > source->bytes - HEADER_BYTES)
        return DAMAGED(error, first->row, "it lies past the end of the file");
    TRY(file_read_at(source->fd, header, HEADER_BYTES, first->collection, error));
    int64_t limit =
        size_add(first->collection, load_unsigned(header + 8, finder->geometry.size_bytes));
    if (memcmp(header, "GCOL\x01", 5) != 0 || limit > source->bytes)
        return DAMAGED(error, first->row, "it does not point into a heap");

    for (int64_t at = first->collection + HEADER_BYTES; at <= limit - HEADER_BYTES;) {
        TRY(file_read_at(source->fd, header, HEADER_BYTES, at, error));
        at += HEADER_BYTES;
        int64_t object = load_unsigned(header, 2);
        int64_t bytes = load_unsigned(header + 8, finder->geometry.size_bytes);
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

collate_status source_find_rows(source *source, const node *node, heap_row *rows,
                                collate_error *error) {
    if (node->is_elsewhere)
        return FAIL(error, COLLATE_ERROR_DATA,
                    "a variable-length column cannot be read through a link to another file. Open "
                    "that file instead");
    finder finder = {.source = source, .element_bytes = dtype_size(node->dtype), .rows = rows};
    buffer references = {0};
    hdf5_enter();
    collate_status status =
        read_references(source, node, &finder.geometry, rows, &references, error);
    hdf5_leave();
    if (status == COLLATE_OK)
        status = search_all(&finder, BUFFER_ITEMS(references, reference),
                            BUFFER_COUNT(references, reference), error);
    buffer_free(&references);
    return status;
}
