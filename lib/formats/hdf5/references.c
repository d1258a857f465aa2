/* hdf5_file_find_rows: gets a variable-length column's references out of HDF5, for heap.h. */
#include <stdlib.h>
#include <string.h>

#include "formats/hdf5/object.h"

#define REFERENCE_TAG "libcollate heap reference"

static collate_status read_geometry(hid_t file, heap_geometry *geometry, collate_error *error) {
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

/* The caller frees `*stored`, even after a failure. */
static collate_status read_references(const hdf5_file *h5, const node *node, heap_column *column,
                                      char **stored, collate_error *error) {
    TRY(read_geometry(h5->file, &column->geometry, error));
    size_t size = heap_reference_bytes(&column->geometry);
    column->references = *stored = calloc((size_t)column->row_count + 1, size);
    if (!*stored)
        return FAIL_MEMORY(error);
    return read_stored(h5->file, NODE_PATH(&h5->tree, node), size, *stored, error);
}

collate_status hdf5_file_find_rows(hdf5_file *h5, const node *node, heap_row *rows,
                                   collate_error *error) {
    if (node->is_elsewhere)
        return FAIL(error, COLLATE_ERROR_DATA,
                    "a variable-length column cannot be read through a link to another file, or "
                    "as a virtual dataset. Open the files that hold it instead");
    heap_column column = {h5->fd, h5->bytes, .row_count = node_elements(&h5->tree, node),
                          .element_bytes = dtype_size(node->dtype)};
    char *stored = NULL;
    hdf5_enter();
    collate_status status = read_references(h5, node, &column, &stored, error);
    hdf5_leave();
    if (status == COLLATE_OK)
        status = heap_find_rows(&column, rows, error);
    free(stored);
    return status;
}
