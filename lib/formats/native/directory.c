#include "formats/native/directory.h"

#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/dtype.h"
#include "base/size.h"

static collate_status refuse_mismatch(collate_error *error) {
    return FAIL(error, COLLATE_ERROR_DATA,
                "checksum mismatch. Restore the index from a copy, or convert the data again");
}

static collate_status read_trailer(directory *self, const format_header *header, index_guard *guard,
                                   collate_error *error) {
    const char *trailer = self->index->data + header->trailer;
    int64_t bytes = self->index->bytes - header->trailer;
    if (checksum(trailer, (size_t)bytes) != header->checksum)
        return refuse_mismatch(error);
    int64_t sums = size_ceil_div(header->trailer, CHECKSUM_BLOCK_BYTES) * (int64_t)sizeof(uint64_t);
    if (sums < bytes)
        self->places = json_loadb(trailer + sums, (size_t)(bytes - sums), 0, NULL);
    if (!self->places)
        return MALFORMED(error, "the trailer");
    *guard = (index_guard){.data = self->index->data,
                           .start = FORMAT_HEADER_BYTES,
                           .end = header->trailer,
                           .checksums = (const void *)trailer};
    self->guard = guard;
    return guard_start(guard, error);
}

collate_status directory_open(directory *self, const file_map *index, const format_header *header,
                              const char *path, int fd, index_guard *guard, collate_error *error) {
    *self = (directory){.index = index, .file = H5I_INVALID_HID, .group = "", .field = ""};
    if (index->bytes != header->bytes)
        return FAIL(error, COLLATE_ERROR_DATA, "it changed while it was opened");
    if (header->trailer)
        return read_trailer(self, header, guard, error);
    if (format_checksum(index) != header->checksum)
        return refuse_mismatch(error);
    hdf5_enter();
    collate_status status = path ? hdf5_open_file(path, fd, &self->file, error)
                                 : hdf5_open_map(index, &self->file, error);
    hdf5_leave();
    return status;
}

void directory_close(directory *self) {
    json_decref(self->places);
    if (self->file < 0)
        return;
    hdf5_enter();
    hdf5_close(self->file);
    hdf5_leave();
}

static bool ask_hdf5(const directory *self, const char *path, uint64_t *position, uint64_t *bytes) {
    hdf5_enter();
    hid_t id = H5Dopen2(self->file, path, H5P_DEFAULT);
    *bytes = id < 0 ? 0 : H5Dget_storage_size(id);
    *position = *bytes ? H5Dget_offset(id) : 0;
    hdf5_close(id);
    hdf5_leave();
    return id >= 0;
}

static bool ask_trailer(const directory *self, const char *path, uint64_t *position,
                        uint64_t *bytes) {
    json_int_t at = 0, count = 0;
    bool found = json_unpack(json_object_get(self->places, path), "[II]", &at, &count) == 0;
    *position = (uint64_t)at;
    *bytes = (uint64_t)count;
    return found && (count == 0 || at >= FORMAT_HEADER_BYTES);
}

collate_status directory_find(directory *self, const char *name, collate_dtype dtype, int64_t count,
                              void *array, collate_error *error) {
    char *path = format_array_path(self->group, self->field, name);
    if (!path)
        return FAIL_MEMORY(error);
    uint64_t position, bytes, size = (uint64_t)dtype_size(dtype);
    uint64_t end = (uint64_t)(self->guard ? self->guard->end : self->index->bytes);
    bool found = (self->guard ? ask_trailer : ask_hdf5)(self, path, &position, &bytes);
    self->found_count = (int64_t)(bytes / size);
    bool fits = found && position <= end && bytes <= end - position && position % 8 == 0 &&
                (count == ANY_COUNT || self->found_count == count);
    *(const void **)array = self->index->data + (fits ? position : 0);
    collate_status status = fits ? COLLATE_OK : MALFORMED(error, path);
    free(path);
    return status;
}

collate_status directory_read(directory *self, const char *name, collate_dtype dtype, int64_t count,
                              void *array, collate_error *error) {
    TRY(directory_find(self, name, dtype, count, array, error));
    guard_admits(self->guard, *(const void **)array, self->found_count * dtype_size(dtype));
    return guard_check(self->guard, error);
}
