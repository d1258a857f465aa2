#include "formats/hdf5/file.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "formats/hdf5/object.h"
#include "formats/hdf5/signature.h"
#include "formats/native/format.h"

/* Records that share a compressed chunk should not each inflate it. */
enum { CHUNK_CACHE_BYTES = 64 << 20, CHUNK_CACHE_SLOTS = 10007 };

typedef struct {
    const node *node;
    hid_t dataset;
} kept_column;

/* The signature is at the start, or after a user block of 512 bytes times a power of two. */
static collate_status check_signature(const hdf5_file *h5, collate_error *error) {
    for (int64_t at = 0; at <= h5->bytes - HDF5_SIGNATURE_BYTES;
         at = hdf5_next_signature_place(at)) {
        char found[HDF5_SIGNATURE_BYTES];
        TRY(file_read_at(h5->fd, found, sizeof found, at, error));
        if (memcmp(found, HDF5_SIGNATURE, sizeof found) == 0)
            return COLLATE_OK;
        if (at == 0 && (memcmp(found, FORMAT_INDEX_MAGIC, sizeof found) == 0 ||
                        memcmp(found, FORMAT_SHARD_MAGIC, sizeof found) == 0))
            return FAIL(error, COLLATE_ERROR_ARGUMENT,
                        "this is one file of a dataset. Open the folder that holds it");
    }
    return FAIL(error, COLLATE_ERROR_DATA,
                "it is neither a dataset's folder nor an HDF5 file. Make a dataset of it with "
                "`collate-convert INPUT -o FOLDER`");
}

collate_status hdf5_file_open(hdf5_file *self, const char *path, collate_error *error) {
    *self = (hdf5_file){.path = path, .file = H5I_INVALID_HID};
    /* O_NONBLOCK, or a pipe would hang the open. */
    self->fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    struct stat file;
    if (self->fd < 0 || fstat(self->fd, &file) != 0)
        return FAIL_ERRNO(error, "cannot open");
    self->bytes = S_ISREG(file.st_mode) ? file.st_size : 0;
    self->modified = file.st_mtim;
    TRY(check_signature(self, error));

    hdf5_enter();
    collate_status status = hdf5_open_file(path, self->fd, &self->file, error);
    hdf5_leave();
    return status;
}

static collate_status renew(hdf5_file *self, int fresh, collate_error *error) {
    struct stat file;
    if (fstat(fresh, &file) != 0)
        return FAIL_ERRNO(error, "cannot open again");
    if (file.st_size != self->bytes || file.st_mtim.tv_sec != self->modified.tv_sec ||
        file.st_mtim.tv_nsec != self->modified.tv_nsec)
        return FAIL(error, COLLATE_ERROR_DATA, "it has changed since the file was opened");
    TRY(file_renew(self->fd, fresh, error));
    if (self->file < 0)
        return COLLATE_OK;
    hdf5_enter();
    collate_status status = hdf5_renew_file(self->file, fresh, error);
    hdf5_leave();
    return status;
}

collate_status hdf5_file_reopen(hdf5_file *self, const char *path, collate_error *error) {
    int fresh = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fresh < 0)
        return FAIL_ERRNO(error, "cannot open again");
    collate_status status = renew(self, fresh, error);
    close(fresh);
    return status;
}

void hdf5_file_leave_hdf5(hdf5_file *h5) {
    if (h5->file < 0)
        return;
    bool has_lock = hdf5_enter_soon();
    void (*let_go)(hid_t) = has_lock ? hdf5_close : hdf5_close_later;
    for (int64_t i = 0; i < BUFFER_COUNT(h5->kept, kept_column); i++)
        let_go(BUFFER_ITEMS(h5->kept, kept_column)[i].dataset);
    let_go(h5->file);
    if (has_lock)
        hdf5_leave();
    buffer_free(&h5->kept);
    h5->file = H5I_INVALID_HID;
}

void hdf5_file_close(hdf5_file *h5) {
    hdf5_file_leave_hdf5(h5);
    if (h5->fd >= 0)
        close(h5->fd);
    tree_free(&h5->tree);
}

static collate_status open_dataset(const hdf5_file *h5, const node *node, bool with_cache,
                                   hid_t *dataset, collate_error *error) {
    hid_t access = H5Pcreate(H5P_DATASET_ACCESS);
    *dataset = H5I_INVALID_HID;
    if (access >= 0 && (!with_cache || H5Pset_chunk_cache(access, CHUNK_CACHE_SLOTS,
                                                          CHUNK_CACHE_BYTES, 0.75) >= 0))
        *dataset = H5Dopen2(h5->file, NODE_PATH(&h5->tree, node), access);
    collate_status status = *dataset < 0 ? FAIL_OBJECT(error, "HDF5 cannot open it") : COLLATE_OK;
    hdf5_close(access);
    return status;
}

/* A linked file is opened anew each time, and may no longer be what the tree describes. */
static collate_status check_unchanged(const tree *tree, const node *described, hid_t dataset,
                                      collate_error *error) {
    hid_t type = object_memory_type(dataset, described), space = H5Dget_space(dataset);
    bool same = type >= 0 && space >= 0 && H5Sget_simple_extent_ndims(space) == described->ndim &&
                H5Sget_simple_extent_npoints(space) == node_elements(tree, described) &&
                (described->kind != NODE_NUMBERS ||
                 H5Tget_size(type) == (size_t)dtype_size(described->dtype));
    hdf5_close(space);
    hdf5_close(type);
    return same ? COLLATE_OK
                : FAIL(error, COLLATE_ERROR_DATA, "it has changed since the file was opened");
}

collate_status hdf5_file_load(hdf5_file *h5, node *node, collate_error *error) {
    if (node->place == IN_MEMORY)
        return COLLATE_OK;
    hdf5_enter();
    hid_t dataset;
    collate_status status = open_dataset(h5, node, false, &dataset, error);
    if (status == COLLATE_OK)
        status = check_unchanged(&h5->tree, node, dataset, error);
    if (status == COLLATE_OK)
        status = object_load(&h5->tree, dataset, node, error);
    hdf5_close(dataset);
    hdf5_leave();
    if (status != COLLATE_OK)
        error_prefix(error, "%s", NODE_PATH(&h5->tree, node));
    return status;
}

static collate_status open_column(hdf5_file *h5, const node *node, hid_t *dataset,
                                  collate_error *error) {
    for (int64_t i = 0; i < BUFFER_COUNT(h5->kept, kept_column); i++) {
        *dataset = BUFFER_ITEMS(h5->kept, kept_column)[i].dataset;
        if (BUFFER_ITEMS(h5->kept, kept_column)[i].node == node)
            return COLLATE_OK;
    }
    TRY(buffer_reserve(&h5->kept, sizeof(kept_column), error));
    TRY(open_dataset(h5, node, true, dataset, error));
    return buffer_append(&h5->kept, &(kept_column){node, *dataset}, sizeof(kept_column), error);
}

static collate_status read_box(hid_t dataset, const node *node, const int64_t *start,
                               const int64_t *count, void *into, collate_error *error) {
    hsize_t corner[COLLATE_MAX_DIMS], sides[COLLATE_MAX_DIMS];
    for (int i = 0; i < node->ndim; i++) {
        corner[i] = (hsize_t)start[i];
        sides[i] = (hsize_t)count[i];
    }
    hid_t type = object_memory_type(dataset, node);
    hid_t from = H5Dget_space(dataset), to = H5Screate_simple(node->ndim, sides, NULL);
    collate_status status = COLLATE_OK;
    if (type < 0 || from < 0 || to < 0 ||
        H5Sselect_hyperslab(from, H5S_SELECT_SET, corner, NULL, sides, NULL) < 0 ||
        H5Dread(dataset, type, to, from, H5P_DEFAULT, into) < 0)
        status = FAIL_OBJECT(error, "HDF5 cannot read it");
    hdf5_close(to);
    hdf5_close(from);
    hdf5_close(type);
    return status;
}

collate_status hdf5_file_read_box(hdf5_file *h5, const node *node, const int64_t *start,
                                  const int64_t *count, bool keep, void *into,
                                  collate_error *error) {
    /* HDF5 leaves the memory as it is where a dataset has neither values nor a fill value. */
    memset(into, 0, (size_t)(size_product(count, node->ndim) * dtype_size(node->dtype)));
    hdf5_enter();
    hid_t dataset = H5I_INVALID_HID;
    collate_status status = keep ? open_column(h5, node, &dataset, error)
                                 : open_dataset(h5, node, false, &dataset, error);
    if (status == COLLATE_OK)
        status = check_unchanged(&h5->tree, node, dataset, error);
    if (status == COLLATE_OK)
        status = read_box(dataset, node, start, count, into, error);
    if (!keep)
        hdf5_close(dataset);
    hdf5_leave();
    return status;
}
