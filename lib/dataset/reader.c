#include "dataset/reader.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/checksum.h"
#include "dataset/foreign/foreign.h"

/* Linux cuts a hint down to the disk's largest request, which can be as small as this. */
enum { HINT_BYTES = 128 << 10 };

void reader_start(reader *self, const collate_dataset *dataset) {
    *self = (reader){.dataset = dataset, .verify = dataset && dataset->verify, .shard = -1};
}

static void drop_shard(reader *reader) {
    if (reader->shard >= 0 && !reader->handle.is_kept)
        close(reader->handle.fd);
    reader->shard = -1;
}

void reader_stop(reader *reader) {
    drop_shard(reader);
    free(reader->scratch);
    reader->scratch = NULL;
    reader->decoded_cell = NULL;
    buffer_free(&reader->decoded);
    buffer_free(&reader->spare);
}

static collate_status take_shard(reader *reader, const extent *extent, collate_error *error) {
    if (reader->shard == extent->shard && reader->part == extent->dataset)
        return COLLATE_OK;
    drop_shard(reader);
    if (extent->dataset->foreign)
        reader->handle = foreign_handle(extent->dataset);
    else
        TRY(shard_files_get(extent->dataset, extent->shard, &reader->handle, error));
    reader->part = extent->dataset;
    reader->shard = extent->shard;
    return COLLATE_OK;
}

static collate_status read_piece(reader *reader, const extent *extent, int64_t offset,
                                 int64_t bytes, char *into, const char **data,
                                 collate_error *error) {
    int64_t position = extent->position + offset;
    TRY(take_shard(reader, extent, error));
    if (reader->handle.map) {
        if (position > reader->handle.map_bytes - bytes)
            return FAIL(error, COLLATE_ERROR_DATA, "the file is cut off");
        *data = reader->handle.map + position;
        if (into)
            *data = memcpy(into, *data, (size_t)bytes);
        return COLLATE_OK;
    }
    if (!into && !reader->scratch)
        reader->scratch = aligned_alloc(4096, READER_PIECE_BYTES);
    if (!into)
        into = reader->scratch;
    *data = into;
    return into ? file_read_at(reader->handle.fd, into, bytes, position, error)
                : FAIL_MEMORY(error);
}

/* Decodes the whole value for its first piece, and serves the others from that. */
static collate_status decode_piece(reader *reader, const extent *extent, int64_t offset,
                                   int64_t bytes, char *into, const char **data,
                                   collate_error *error) {
    if (reader->decoded_cell != extent->cell) {
        reader->decoded_cell = NULL;
        TRY(foreign_decode(extent->dataset, extent, &reader->decoded, &reader->spare, error));
        reader->decoded_cell = extent->cell;
    }
    *data = reader->decoded.data + offset;
    if (into)
        *data = memcpy(into, *data, (size_t)bytes);
    return COLLATE_OK;
}

static void name_value(const extent *extent, collate_error *error) {
    const collate_dataset *dataset = extent->dataset;
    error_prefix(error, "record \"%s\", field \"%s\"", dataset_key(dataset, extent->record),
                 dataset->fields[extent->field].name);
    if (dataset->foreign)
        error_prefix(error, "%s", dataset->path);
    else
        error_prefix(error, "%s/%s", dataset->path, format_shard_name(extent->shard).text);
}

static collate_status verify_piece(const uint64_t *checksums, const char *data, int64_t bytes,
                                   collate_error *error) {
    for (int64_t at = 0; at < bytes; at += FORMAT_BLOCK_BYTES)
        if (checksum(data + at, (size_t)size_min(FORMAT_BLOCK_BYTES, bytes - at)) != *checksums++)
            return FAIL(error, COLLATE_ERROR_DATA, "checksum mismatch");
    return COLLATE_OK;
}

static collate_status reopen(reader *reader, const extent *extent, collate_error *error) {
    drop_shard(reader);
    if (extent->dataset->foreign)
        return foreign_reopen(extent->dataset, error);
    return shard_files_reopen(extent->dataset, extent->shard, error);
}

/* A network file system fails for moments, and a handle that has gone stale stays so. */
static collate_status read_patiently(reader *reader, const extent *extent, int64_t offset,
                                     int64_t bytes, char *into, const char **data,
                                     collate_error *error) {
    static const useconds_t pauses[] = {0, 50000, 250000, 950000};
    for (size_t failures = 0;; usleep(pauses[failures++])) {
        collate_status status = failures > 0 ? reopen(reader, extent, error) : COLLATE_OK;
        if (status == COLLATE_OK && extent->cell)
            status = decode_piece(reader, extent, offset, bytes, into, data, error);
        else if (status == COLLATE_OK)
            status = read_piece(reader, extent, offset, bytes, into, data, error);
        if (status != COLLATE_ERROR_IO)
            return status;
        if (failures == COUNT_OF(pauses)) {
            error_append(error, ", in each of %zu tries", failures + 1);
            return status;
        }
    }
}

static collate_status fetch_blocks(reader *reader, const extent *extent, int64_t offset,
                                   int64_t bytes, char *into, const char **data,
                                   collate_error *error) {
    collate_status status = read_patiently(reader, extent, offset, bytes, into, data, error);
    reader->read_bytes += bytes;
    if (status == COLLATE_OK && reader->verify && extent->checksums)
        status = verify_piece(extent->checksums + offset / FORMAT_BLOCK_BYTES, *data, bytes, error);
    if (status != COLLATE_OK)
        name_value(extent, error);
    return status;
}

/* A checksum needs all of its block, so a crop can take more than it keeps. */
static void widen_to_blocks(const reader *reader, const extent *extent, int64_t *low,
                            int64_t *high) {
    if (extent->whole_bytes && reader->verify && extent->checksums) {
        *low -= *low % FORMAT_BLOCK_BYTES;
        *high = size_min(size_round_up(*high, FORMAT_BLOCK_BYTES), extent->whole_bytes);
    }
}

collate_status reader_fetch(reader *reader, const extent *extent, int64_t offset, int64_t bytes,
                            char *into, const char **data, collate_error *error) {
    int64_t start = extent->skipped_bytes + offset, low = start, high = start + bytes;
    widen_to_blocks(reader, extent, &low, &high);
    if (extent->memory) {
        *data = extent->memory + start;
    } else if (extent->is_blank) {
        static char zeros[READER_PIECE_BYTES];
        *data = zeros;
    } else if (high - low == bytes) {
        return fetch_blocks(reader, extent, start, bytes, into, data, error);
    } else {
        TRY(fetch_blocks(reader, extent, low, high - low, NULL, data, error));
        *data += start - low;
    }
    if (into)
        *data = memcpy(into, *data, (size_t)bytes);
    return COLLATE_OK;
}

collate_status reader_copy(reader *reader, const extent *extent, int64_t bytes, char *into,
                           collate_error *error) {
    for (int64_t at = 0, piece; at < bytes; at += piece) {
        const char *data;
        piece = reader_piece(extent, at, bytes);
        TRY(reader_fetch(reader, extent, at, piece, into + at, &data, error));
    }
    return COLLATE_OK;
}

bool reader_went_to_disk(reader *reader) {
    struct rusage usage;
    if (getrusage(RUSAGE_THREAD, &usage) != 0 || usage.ru_inblock == reader->disk_blocks)
        return false;
    reader->disk_blocks = usage.ru_inblock;
    return true;
}

/* Failures are left for the read itself to meet and report. */
void reader_read_ahead(reader *reader, const extent *extent, int64_t bytes) {
    if (bytes == 0 || extent->memory || extent->cell || extent->is_blank ||
        take_shard(reader, extent, NULL) != COLLATE_OK)
        return;
    int64_t low = extent->skipped_bytes, high = low + bytes;
    widen_to_blocks(reader, extent, &low, &high);
    const shard_handle *file = &reader->handle;
    int64_t at = extent->position + low, end = extent->position + high;
    if (file->map)
        end = size_min(end, file->map_bytes);
    for (at -= at % sysconf(_SC_PAGESIZE); at < end; at += HINT_BYTES) {
        int64_t count = size_min(HINT_BYTES, end - at);
        if (file->map)
            (void)madvise((void *)(file->map + at), (size_t)count, MADV_WILLNEED);
        else
            (void)posix_fadvise(file->fd, at, count, POSIX_FADV_WILLNEED);
    }
}

void reader_advise(const collate_dataset *dataset, bool could_skip, collate_error *error) {
    if (error && (error->status == COLLATE_ERROR_DATA || error->status == COLLATE_ERROR_NOT_FOUND))
        error_append(error, ". Run `collate-inspect verify %s` to list the damage%s.",
                     dataset->path, could_skip ? ", or set on_bad_record=skip" : "");
}
