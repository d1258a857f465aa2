/* HDF5 lays the file out and writes only its own structures. The values go in by pwrite, outside
 * HDF5's lock and with a plain errno when the disk fails. */
#include "writer/container.h"

#include <fcntl.h>
#include <jansson.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/checksum.h"
#include "base/dtype.h"
#include "base/size.h"
#include "formats/hdf5_access.h"

enum { ALIGNMENT = 64, STRUCTURE_BYTES = 4096 /* per array; generous */ };

collate_status container_add(container *container, const char *group, const char *field,
                             const char *name, collate_dtype dtype, const void *data, int64_t rows,
                             const collate_field *like, collate_error *error) {
    container_array array = {.dtype = dtype, .ndim = 1, .data = data};
    if (like && like->ndim > 1) {
        array.ndim = like->ndim;
        memcpy(array.shape, like->shape, sizeof array.shape);
    }
    array.shape[0] = rows;
    array.bytes = size_mul(size_product(array.shape, array.ndim), dtype_size(dtype));
    TRY(buffer_reserve(&container->arrays, sizeof array, error));
    array.path = format_array_path(group, field, name);
    if (!array.path)
        return FAIL_MEMORY(error);
    return buffer_append(&container->arrays, &array, sizeof array, error);
}

collate_status container_add_buffer(container *container, const char *group, const char *field,
                                    const char *name, collate_dtype dtype, const buffer *values,
                                    collate_error *error) {
    return container_add(container, group, field, name, dtype, values->data,
                         values->size / dtype_size(dtype), NULL, error);
}

void container_free(container *container) {
    for (int64_t i = 0; i < BUFFER_COUNT(container->arrays, container_array); i++)
        free(BUFFER_ITEMS(container->arrays, container_array)[i].path);
    buffer_free(&container->arrays);
}

/* Without time stamps, the same records always give the same bytes. */
static bool make_groups(hid_t file, char *path, hid_t creation) {
    bool made = creation >= 0 && H5Pset_obj_track_times(creation, false) >= 0;
    for (char *slash = path; made && (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        if (H5Lexists(file, path, H5P_DEFAULT) <= 0) {
            hid_t group = H5Gcreate2(file, path, H5P_DEFAULT, creation, H5P_DEFAULT);
            made = group >= 0;
            hdf5_close(group);
        }
        *slash = '/';
    }
    return made;
}

static collate_status lay_out_array(hid_t file, container_array *array, collate_error *error) {
    hsize_t shape[COLLATE_MAX_DIMS];
    for (int i = 0; i < array->ndim; i++)
        shape[i] = (hsize_t)array->shape[i];
    hid_t space = H5Screate_simple(array->ndim, shape, NULL);
    hid_t type = hdf5_make_type(array->dtype);
    hid_t creation = H5Pcreate(H5P_DATASET_CREATE), for_groups = H5Pcreate(H5P_GROUP_CREATE);
    hid_t dataset = H5I_INVALID_HID;
    if (space >= 0 && type >= 0 && creation >= 0 && make_groups(file, array->path, for_groups) &&
        H5Pset_alloc_time(creation, H5D_ALLOC_TIME_EARLY) >= 0 &&
        H5Pset_fill_time(creation, H5D_FILL_TIME_NEVER) >= 0 &&
        H5Pset_obj_track_times(creation, false) >= 0)
        dataset = H5Dcreate2(file, array->path, type, space, H5P_DEFAULT, creation, H5P_DEFAULT);

    collate_status status = COLLATE_OK;
    haddr_t position = dataset < 0 ? HADDR_UNDEF : array->bytes ? H5Dget_offset(dataset) : 0;
    if (position == HADDR_UNDEF)
        status = FAIL_HDF5(error, COLLATE_ERROR_IO, "HDF5 cannot add an array");
    array->position = (int64_t)position;
    hdf5_close(dataset);
    hdf5_close(for_groups);
    hdf5_close(creation);
    hdf5_close(type);
    hdf5_close(space);
    return status;
}

static collate_status create_file(const char *path, hid_t *file, collate_error *error) {
    hid_t creation = H5Pcreate(H5P_FILE_CREATE), access = H5Pcreate(H5P_FILE_ACCESS);
    *file = H5I_INVALID_HID;
    if (creation >= 0 && access >= 0 && H5Pset_userblock(creation, FORMAT_HEADER_BYTES) >= 0 &&
        H5Pset_obj_track_times(creation, false) >= 0 && H5Pset_fapl_sec2(access) >= 0 &&
        H5Pset_libver_bounds(access, H5F_LIBVER_V110, H5F_LIBVER_V110) >= 0 &&
        H5Pset_alignment(access, 1, ALIGNMENT) >= 0 &&
        H5Pset_file_locking(access, false, true) >= 0)
        *file = H5Fcreate(path, H5F_ACC_TRUNC, creation, access);
    collate_status status =
        *file < 0 ? FAIL_HDF5(error, COLLATE_ERROR_IO, "HDF5 cannot create it") : COLLATE_OK;
    hdf5_close(access);
    hdf5_close(creation);
    return status;
}

/* Holes are left out, so this moves only HDF5's structures. */
static collate_status copy_sparse(int from, int to, collate_error *error) {
    char page[4096];
    int64_t size = lseek(from, 0, SEEK_END), at = 0;
    if (size < 0 || ftruncate(to, size) != 0)
        return FAIL_ERRNO(error, "cannot write");
    while ((at = lseek(from, at, SEEK_DATA)) >= 0) {
        int64_t bytes = size_min(sizeof page, size - at);
        TRY(file_read_at(from, page, bytes, at, error));
        TRY(file_write_at(to, page, bytes, at, error));
        at += bytes;
    }
    return errno == ENXIO ? COLLATE_OK : FAIL_ERRNO(error, "cannot write");
}

/* HDF5 does not recover from a file that it fails to close, and crashes when the process exits. So
 * its descriptor is turned to a file in memory, where no disk can fail it. */
static collate_status divert(hid_t file, int fd, int in_memory, collate_error *error) {
    void *handle;
    if (H5Fget_vfd_handle(file, H5P_DEFAULT, &handle) < 0)
        return FAIL_HDF5(error, COLLATE_ERROR_IO, "HDF5 cannot write it");
    if (dup3(in_memory, *(int *)handle, O_CLOEXEC) < 0)
        return FAIL_ERRNO(error, "cannot write");
    return copy_sparse(fd, in_memory, error);
}

static collate_status lay_out(container_array *arrays, int64_t count, const char *path, int fd,
                              collate_error *error) {
    int in_memory = memfd_create("collate", MFD_CLOEXEC);
    if (in_memory < 0)
        return FAIL_ERRNO(error, "cannot create");
    hdf5_enter();
    hid_t file;
    collate_status status = create_file(path, &file, error);
    if (status == COLLATE_OK)
        status = divert(file, fd, in_memory, error);
    for (int64_t i = 0; i < count && status == COLLATE_OK; i++)
        status = lay_out_array(file, &arrays[i], error);
    if (file >= 0 && H5Fclose(file) < 0 && status == COLLATE_OK)
        status = FAIL_HDF5(error, COLLATE_ERROR_IO, "HDF5 cannot write it");
    hdf5_leave();
    if (status == COLLATE_OK)
        status = copy_sparse(in_memory, fd, error);
    close(in_memory);
    return status;
}

/* A limit on the size of files holds for one in memory too, so find it before HDF5 does. */
static collate_status probe_space(int fd, const container_array *arrays, int64_t count,
                                  collate_error *error) {
    int64_t bytes = STRUCTURE_BYTES;
    for (int64_t i = 0; i < count; i++)
        bytes += arrays[i].bytes + STRUCTURE_BYTES;
    if (fallocate(fd, 0, 0, bytes) != 0 && (errno == ENOSPC || errno == EDQUOT || errno == EFBIG))
        return FAIL_ERRNO(error, "cannot write");
    return COLLATE_OK;
}

static collate_status list_arrays(const container_array *arrays, int64_t count, buffer *trailer,
                                  collate_error *error) {
    json_t *list = json_object();
    int failed = 0;
    for (int64_t i = 0; i < count; i++)
        failed |= json_object_set_new(
            list, arrays[i].path,
            json_pack("[II]", (json_int_t)arrays[i].position, (json_int_t)arrays[i].bytes));
    char *text = failed ? NULL : json_dumps(list, JSON_COMPACT);
    json_decref(list);
    collate_status status =
        text ? buffer_append(trailer, text, (int64_t)strlen(text), error) : FAIL_MEMORY(error);
    free(text);
    return status;
}

static collate_status add_trailer(int fd, const container_array *arrays, int64_t count,
                                  buffer *trailer, format_header *header, collate_error *error) {
    header->trailer = size_round_up(lseek(fd, 0, SEEK_END), ALIGNMENT);
    if (ftruncate(fd, header->trailer) != 0)
        return FAIL_ERRNO(error, "cannot write");
    for (int64_t at = FORMAT_HEADER_BYTES, bytes; at < header->trailer; at += bytes) {
        bytes = size_min(CHECKSUM_BLOCK_BYTES - at % CHECKSUM_BLOCK_BYTES, header->trailer - at);
        TRY(buffer_reserve(trailer, bytes, error));
        TRY(file_read_at(fd, trailer->data + trailer->size, bytes, at, error));
        uint64_t sum = checksum(trailer->data + trailer->size, (size_t)bytes);
        TRY(buffer_append(trailer, &sum, sizeof sum, error));
    }
    TRY(list_arrays(arrays, count, trailer, error));
    header->bytes = header->trailer + trailer->size;
    header->checksum = checksum(trailer->data, (size_t)trailer->size);
    return file_write_at(fd, trailer->data, trailer->size, header->trailer, error);
}

static collate_status add_checksum(int fd, format_header *header, collate_error *error) {
    file_map map;
    TRY(file_map_open(fd, &map, error));
    header->bytes = map.bytes;
    header->checksum = format_checksum(&map);
    file_map_close(&map);
    return COLLATE_OK;
}

static collate_status fill(int fd, const container_array *arrays, int64_t count,
                           format_header *header, collate_error *error) {
    for (int64_t i = 0; i < count; i++)
        TRY(file_write_at(fd, arrays[i].data, arrays[i].bytes, arrays[i].position, error));
    sync_file_range(fd, 0, 0, SYNC_FILE_RANGE_WRITE); /* a hint; the later fsync reports errors */
    buffer trailer = {0};
    collate_status status = header->version == FORMAT_FIRST_VERSION
                                ? add_checksum(fd, header, error)
                                : add_trailer(fd, arrays, count, &trailer, header, error);
    buffer_free(&trailer);
    TRY(status);
    return file_write_at(fd, header, sizeof *header, 0, error);
}

static collate_status write_file(container_array *arrays, int64_t count, const char *path,
                                 format_header *header, collate_error *error) {
    int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (fd < 0)
        return FAIL_ERRNO(error, "cannot create");
    collate_status status = probe_space(fd, arrays, count, error);
    if (status == COLLATE_OK)
        status = lay_out(arrays, count, path, fd, error);
    if (status == COLLATE_OK)
        status = fill(fd, arrays, count, header, error);
    return close(fd) != 0 && status == COLLATE_OK ? FAIL_ERRNO(error, "cannot write") : status;
}

collate_status container_write(container *container, const char *path, const char *magic,
                               uint64_t version, format_header *header, collate_error *error) {
    *header = (format_header){.version = version};
    memcpy(header->magic, magic, sizeof header->magic);
    collate_status status =
        write_file(BUFFER_ITEMS(container->arrays, container_array),
                   BUFFER_COUNT(container->arrays, container_array), path, header, error);
    if (status != COLLATE_OK)
        error_prefix(error, "%s", path);
    return status;
}
