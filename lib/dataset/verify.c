/* collate_dataset_verify. The index was checked at open, so this is about the shards. */
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/log.h"
#include "dataset/reader.h"

typedef struct {
    reader reader;
    char *piece;
    collate_damage_fn report;
    void *context;
} verifier;

/* By reads rather than a map: a failing disk must give a message, not SIGBUS. */
static collate_status check_file(verifier *verifier, int fd, collate_error *error) {
    format_header header;
    TRY(format_read_header(fd, FORMAT_SHARD_MAGIC, &header, error));
    XXH3_state_t state;
    XXH3_64bits_reset(&state);
    for (int64_t at = FORMAT_HEADER_BYTES; at < header.bytes; at += READER_PIECE_BYTES) {
        int64_t bytes = size_min(READER_PIECE_BYTES, header.bytes - at);
        TRY(file_read_at(fd, verifier->piece, bytes, at, error));
        XXH3_64bits_update(&state, verifier->piece, (size_t)bytes);
    }
    if (XXH3_64bits_digest(&state) != header.checksum)
        return FAIL(error, COLLATE_ERROR_DATA, "checksum mismatch");
    return COLLATE_OK;
}

static collate_status check_value(verifier *verifier, size_t field, int64_t record,
                                  collate_error *error) {
    const collate_dataset *dataset = verifier->reader.dataset;
    extent extent = dataset_locate(dataset, field, record);
    int64_t bytes = extent.length * field_width(&dataset->fields[field]) * dtype_size(extent.dtype);
    for (int64_t at = 0; at < bytes && !extent.memory; at += READER_PIECE_BYTES) {
        const char *data;
        TRY(reader_fetch(&verifier->reader, &extent, at, size_min(READER_PIECE_BYTES, bytes - at),
                         NULL, &data, error));
    }
    return COLLATE_OK;
}

/* Gives the number of damaged values. */
static int64_t check_records(verifier *verifier, int64_t first, int64_t end) {
    collate_error damage;
    int64_t damaged = 0;
    for (int64_t i = first; i < end; i++) {
        for (size_t field = 0; field < verifier->reader.dataset->field_count; field++) {
            if (check_value(verifier, field, i, &damage) == COLLATE_OK)
                continue;
            damaged++;
            if (verifier->report)
                verifier->report(verifier->context, damage.message);
        }
    }
    return damaged;
}

static bool shard_is_whole(verifier *verifier, int64_t shard) {
    const collate_dataset *dataset = verifier->reader.dataset;
    collate_error damage;
    int fd;
    bool opened = shard_open(dataset, shard, &fd, &damage) == COLLATE_OK;
    bool whole = opened && check_file(verifier, fd, &damage) == COLLATE_OK;
    if (opened)
        close(fd);
    if (!whole && verifier->report) {
        error_prefix(&damage, "%s/%s", dataset->path, format_shard_name(shard).text);
        verifier->report(verifier->context, damage.message);
        if (opened)
            check_records(verifier, dataset->shard_offsets[shard],
                          dataset->shard_offsets[shard + 1]);
    }
    return whole;
}

static collate_status verify_shards(verifier *verifier, collate_error *error) {
    const collate_dataset *dataset = verifier->reader.dataset;
    int64_t damaged = 0;
    for (int64_t shard = 0; shard < dataset->summary.shards; shard++)
        damaged += !shard_is_whole(verifier, shard);
    if (damaged)
        return FAIL(error, COLLATE_ERROR_DATA,
                    "%s: %" PRId64 " of %" PRId64 " shards are damaged or missing. Restore them "
                    "from a copy, or convert the data again.",
                    dataset->path, damaged, dataset->summary.shards);
    return COLLATE_OK;
}

static collate_status verify_foreign(verifier *verifier, collate_error *error) {
    const collate_dataset *dataset = verifier->reader.dataset;
    log_message(COLLATE_LOG_WARNING,
                "%s has none of libcollate's checksums, so this only shows whether every value "
                "can be read",
                dataset->path);
    int64_t damaged = check_records(verifier, 0, dataset->summary.records);
    if (damaged)
        return FAIL(error, COLLATE_ERROR_DATA,
                    "%s: %" PRId64 " of its values cannot be read. Restore the file from a copy.",
                    dataset->path, damaged);
    return COLLATE_OK;
}

/* Goes on past a damaged part, so that all damage is reported, and fails as the first one did. */
static collate_status verify_parts(const collate_dataset *dataset, collate_damage_fn report,
                                   void *context, collate_error *error) {
    collate_status first = COLLATE_OK;
    for (int64_t i = 0; i < dataset->part_count; i++) {
        collate_status status = collate_dataset_verify(dataset->parts[i], report, context,
                                                       first == COLLATE_OK ? error : NULL);
        first = first == COLLATE_OK ? status : first;
    }
    return first;
}

collate_status collate_dataset_verify(collate_dataset *dataset, collate_damage_fn report,
                                      void *context, collate_error *error) {
    REQUIRE(error, dataset);
    if (dataset->parts)
        return verify_parts(dataset, report, context, error);
    verifier verifier = {.piece = malloc(READER_PIECE_BYTES), .report = report, .context = context};
    if (!verifier.piece)
        return FAIL_MEMORY(error);
    reader_start(&verifier.reader, dataset);
    verifier.reader.verify = true;
    collate_status status =
        dataset->foreign ? verify_foreign(&verifier, error) : verify_shards(&verifier, error);
    reader_stop(&verifier.reader);
    free(verifier.piece);
    return status;
}
