#include "formats/hdf5/object.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "formats/hdf5/lzf.h"
#include "formats/hdf5/virtual.h"

#define UNREADABLE(error) FAIL_OBJECT(error, "HDF5 cannot read it")

static hid_t type_of(hid_t object, const node *node) {
    return node->is_attribute ? H5Aget_type(object) : H5Dget_type(object);
}

hid_t object_memory_type(hid_t object, const node *node) {
    return node->is_converted ? hdf5_make_type(node->dtype) : type_of(object, node);
}

/* ---- Values ------------------------------------------------------------------------------- */

static collate_status check_size(int64_t bytes, collate_error *error) {
    if (bytes > MOST_VALUE_BYTES)
        return FAIL(error, COLLATE_ERROR_DATA, "it would take over %" PRId64 " GiB of memory",
                    MOST_VALUE_BYTES >> 30);
    return COLLATE_OK;
}

static collate_status read_all(hid_t object, const node *node, hid_t type, void *into,
                               collate_error *error) {
    herr_t result = node->is_attribute ? H5Aread(object, type, into)
                                       : H5Dread(object, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, into);
    return result < 0 ? UNREADABLE(error) : COLLATE_OK;
}

static collate_status append_text(buffer *values, const char *text, size_t bytes,
                                  collate_error *error) {
    TRY(buffer_append(values, text, (int64_t)bytes, error));
    return buffer_append(values, "", 1, error);
}

static collate_status append_pointed_text(buffer *values, char **texts, int64_t count,
                                          collate_status status, collate_error *error) {
    for (int64_t i = 0; i < count; i++) {
        if (status == COLLATE_OK)
            status = append_text(values, texts[i], texts[i] ? strlen(texts[i]) : 0, error);
        H5free_memory(texts[i]);
    }
    return status;
}

static collate_status append_padded_text(buffer *values, const char *texts, int64_t count,
                                         size_t size, bool has_spaces, collate_error *error) {
    for (int64_t i = 0; i < count; i++, texts += size) {
        size_t bytes = strnlen(texts, size);
        while (has_spaces && bytes > 0 && texts[bytes - 1] == ' ')
            bytes--;
        TRY(append_text(values, texts, bytes, error));
    }
    return COLLATE_OK;
}

static collate_status load_text(tree *tree, hid_t object, const node *node, hid_t type,
                                collate_error *error) {
    int64_t count = node_elements(tree, node);
    htri_t is_pointed = H5Tis_variable_str(type);
    size_t size = is_pointed > 0 ? sizeof(char *) : H5Tget_size(type);
    if (is_pointed < 0 || size == 0)
        return UNREADABLE(error);
    TRY(check_size(size_mul(count, (int64_t)size), error));
    void *texts = calloc((size_t)count + 1, size);
    if (!texts)
        return FAIL_MEMORY(error);
    collate_status status = read_all(object, node, type, texts, error);
    if (is_pointed)
        status = append_pointed_text(&tree->values, texts, count, status, error);
    else if (status == COLLATE_OK)
        status = append_padded_text(&tree->values, texts, count, size,
                                    H5Tget_strpad(type) == H5T_STR_SPACEPAD, error);
    free(texts);
    return status;
}

static collate_status load_numbers(tree *tree, hid_t object, const node *node, hid_t type,
                                   collate_error *error) {
    int64_t bytes = node_bytes(tree, node);
    TRY(check_size(bytes, error));
    TRY(buffer_reserve(&tree->values, bytes, error));
    /* HDF5 leaves the memory as it is where a dataset has neither values nor a fill value. */
    char *into = memset(tree->values.data + tree->values.size, 0, (size_t)bytes);
    if (bytes > 0)
        TRY(read_all(object, node, type, into, error));
    if (node->is_swapped)
        swap_bytes(into, node->dtype, node_elements(tree, node));
    tree->values.size += bytes;
    return COLLATE_OK;
}

collate_status object_load(tree *tree, hid_t object, node *node, collate_error *error) {
    hid_t type = object_memory_type(object, node);
    if (type < 0)
        return UNREADABLE(error);
    int64_t position = tree->values.size;
    collate_status status = node->kind == NODE_TEXT ? load_text(tree, object, node, type, error)
                                                    : load_numbers(tree, object, node, type, error);
    hdf5_close(type);
    if (status == COLLATE_OK) {
        node->place = IN_MEMORY;
        node->position = position;
        node->is_swapped = false;
    }
    return status;
}

/* ---- Shape and storage -------------------------------------------------------------------- */

static collate_status read_shape(tree *tree, hid_t space, node *node, collate_error *error) {
    hsize_t shape[H5S_MAX_RANK] = {0};
    int ndim = space < 0 ? -1 : H5Sget_simple_extent_ndims(space);
    if (ndim >= COLLATE_MAX_DIMS)
        return type_set_other(tree, node, "an array with too many dimensions", error);
    if (ndim < 0 || H5Sget_simple_extent_dims(space, shape, NULL) < 0)
        return FAIL_OBJECT(error, "HDF5 cannot read its shape");
    /* h5py.Empty becomes an empty array, or one string into which nothing is read. */
    if (H5Sget_simple_extent_type(space) == H5S_NULL && node->kind != NODE_TEXT)
        ndim = 1;

    int64_t bound = 8; /* on the bytes of any part of it, even if an axis is empty */
    node->shape_at = BUFFER_COUNT(tree->shapes, int64_t);
    node->ndim = (uint8_t)ndim;
    for (int i = 0; i < ndim; i++) {
        bound = size_mul(bound, shape[i] ? (int64_t)shape[i] : 1);
        TRY(buffer_append_int64(&tree->shapes, (int64_t)shape[i], error));
    }
    if (bound == SIZE_HUGE)
        return FAIL(error, COLLATE_ERROR_DATA, "its shape is too large");
    return COLLATE_OK;
}

static collate_status check_filters(hid_t creation, collate_error *error) {
    int count = H5Pget_nfilters(creation);
    for (int i = 0; i < count; i++) {
        char name[64] = "";
        H5Z_filter_t filter =
            H5Pget_filter2(creation, (unsigned)i, NULL, NULL, NULL, sizeof name, name, NULL);
        if (filter < 0)
            return UNREADABLE(error);
        lzf_offer_filter(filter);
        if (H5Zfilter_avail(filter) <= 0)
            return FAIL(error, COLLATE_ERROR_DATA,
                        "it needs the filter \"%s\" (number %d), which the installed HDF5 %s "
                        "lacks. Point HDF5_PLUGIN_PATH at that filter's plug-in, write the file "
                        "with gzip or no compression, or pass its records to libcollate.write",
                        name, filter, hdf5_get_version().text);
    }
    return count < 0 ? UNREADABLE(error) : COLLATE_OK;
}

static collate_status check_indirect(hid_t dataset, bool has_storage, node *node,
                                     collate_error *error) {
    hid_t creation = H5Dget_create_plist(dataset);
    if (creation < 0)
        return UNREADABLE(error);
    collate_status status = check_filters(creation, error);
    bool is_virtual = H5Pget_layout(creation) == H5D_VIRTUAL;
    if (status == COLLATE_OK && is_virtual)
        status = virtual_check_sources(dataset, creation, error);
    node->is_elsewhere |= is_virtual;
    node->is_unwritten = !has_storage && !is_virtual && H5Pget_external_count(creation) == 0;
    hdf5_close(creation);
    return status;
}

static collate_status find_storage(const hdf5_file *h5, hid_t dataset, node *node,
                                   collate_error *error) {
    /* With a user block, HDF5 gives a plausible offset for storage that does not exist. */
    uint64_t stored = H5Dget_storage_size(dataset);
    haddr_t position = stored ? H5Dget_offset(dataset) : HADDR_UNDEF;
    if (position == HADDR_UNDEF)
        return check_indirect(dataset, stored > 0, node, error);
    if (node->is_elsewhere)
        return COLLATE_OK;

    bool is_plain = node->kind == NODE_NUMBERS && !node->is_converted;
    int64_t bytes = is_plain ? node_bytes(&h5->tree, node) : node_elements(&h5->tree, node);
    if ((uint64_t)bytes > stored)
        return FAIL(error, COLLATE_ERROR_DATA,
                    "its shape needs %" PRId64 " bytes, but %" PRIu64 " are stored", bytes, stored);
    if (size_add((int64_t)position, bytes) > h5->bytes)
        return FAIL(error, COLLATE_ERROR_DATA, "its values lie past the end of the file");
    if (is_plain) {
        node->place = IN_FILE;
        node->position = (int64_t)position;
    }
    return COLLATE_OK;
}

collate_status object_describe(hdf5_file *h5, hid_t object, node *node, collate_error *error) {
    tree *tree = &h5->tree;
    hid_t type = type_of(object, node);
    collate_status status = type < 0 ? UNREADABLE(error) : type_classify(tree, type, node, error);
    hdf5_close(type);
    TRY(status);
    hid_t space = node->is_attribute ? H5Aget_space(object) : H5Dget_space(object);
    status = read_shape(tree, space, node, error);
    hdf5_close(space);
    TRY(status);

    int64_t count = node_elements(tree, node);
    if (node->kind == NODE_OTHER)
        return COLLATE_OK;
    if (!node->is_attribute && count > 0)
        TRY(find_storage(h5, object, node, error));
    bool load = node->kind == NODE_NUMBERS ? node->is_attribute || count <= 1
                                           : node->kind == NODE_TEXT && count == 1;
    return load ? object_load(tree, object, node, error) : COLLATE_OK;
}
