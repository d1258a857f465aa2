/* The parser of HDF5's global heap. An input is three bytes that choose the geometry, a count of
 * rows, and a file that starts with their references. */
#include "formats/hdf5/heap.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/file.h"
#include "base/size.h"
#include "harness.h"

enum { PREFIX_BYTES = 4 };

static int as_file(const char *bytes, int64_t size) {
    int fd = memfd_create("heap", 0);
    if (fd < 0 || file_write_at(fd, bytes, size, 0, NULL) != COLLATE_OK)
        abort();
    return fd;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (size < PREFIX_BYTES)
        return 0;
    heap_column column = {
        .file_bytes = (int64_t)size - PREFIX_BYTES,
        .geometry = {data[0] & 128 ? 512 : 0, 2U << data[0] % 3, 2U << data[1] % 3},
        .references = (const char *)data + PREFIX_BYTES,
        .element_bytes = 1 << data[2] % 4};
    column.row_count =
        size_min(data[3], column.file_bytes / (int64_t)heap_reference_bytes(&column.geometry));
    column.fd = as_file(column.references, column.file_bytes);
    heap_row rows[UINT8_MAX];
    collate_error error;
    bool found = heap_find_rows(&column, rows, &error) == COLLATE_OK;
    for (const heap_row *row = rows; found && row < rows + column.row_count; row++)
        if (row->length > 0 && (row->position < 0 || row->length * column.element_bytes >
                                                         column.file_bytes - row->position))
            abort();
    close(column.fd);
    return 0;
}
