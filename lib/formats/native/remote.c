/* Our own datasets at a URL: a local copy of the index, and ranges of the shards.
 *
 * Every range is verified, so a shard's header is only fetched to tell why a read has failed. */
#include <string.h>
#include <unistd.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "formats/native/places.h"
#include "io/copy_cache.h"

typedef struct {
    native_source native;
    remote_folder folder;
    format_header index_header;
} remote_source;

static const remote_source *remote_of(const source *head) {
    return (const remote_source *)head;
}

static collate_status read_header(const remote_source *self, const char *name, const char *magic,
                                  const atomic_bool *is_cancelled, format_header *header,
                                  collate_error *error) {
    int64_t bytes;
    TRY(remote_read_start(&self->folder, name, header, sizeof *header, is_cancelled, &bytes,
                          error));
    return format_check_header(header, magic, bytes < 0 ? header->bytes : bytes, error);
}

/* ---- Opening --------------------------------------------------------------------------------- */

static bool is_the_index(const void *header, int fd) {
    file_map map;
    if (file_map_open(fd, &map, NULL) != COLLATE_OK)
        return false;
    bool is_sound = format_index_is_sound(&map, header);
    file_map_close(&map);
    return is_sound;
}

static collate_status read_index(remote_source *self, const settings *settings,
                                 collate_error *error) {
    format_header *header = &self->index_header;
    TRY(read_header(self, FORMAT_INDEX_NAME, FORMAT_INDEX_MAGIC, NULL, header, error));
    copy_request request = {
        FORMAT_INDEX_NAME, {header->checksum, header->bytes}, is_the_index, header};
    int fd;
    TRY(copy_cache_open(&self->folder, &request, settings->cache_dir, &fd, error));
    collate_status status = index_read_file(&self->native, fd, NULL, error);
    close(fd);
    return status;
}

static collate_status open_source(source *head, const settings *settings, collate_error *error) {
    remote_source *self = (remote_source *)head;
    collate_status status = remote_open(&self->folder, head->path, settings, error);
    if (status != COLLATE_OK)
        error_prefix(error, "cannot open the dataset %s", head->path);
    TRY(status);
    for (char *end = strchr(head->path, '\0'); end[-1] == '/';)
        *--end = '\0';
    status = read_index(self, settings, error);
    if (status != COLLATE_OK)
        error_prefix(error, "%s/" FORMAT_INDEX_NAME, head->path);
    if (status == COLLATE_ERROR_NOT_FOUND)
        error_append(error, ". A URL has to be that of a folder which `collate-convert` wrote.");
    TRY(status);
    if (self->native.links.count > 0)
        return REFUSE(error,
                      "%s only links to audio files on a disk, so it cannot be read from a URL. "
                      "Convert it with the codec keep, flac or raw, and upload that.",
                      head->path);
    return COLLATE_OK;
}

static void close_source(source *head) {
    remote_source *self = (remote_source *)head;
    index_close(&self->native);
    remote_close(&self->folder);
}

/* ---- Reading --------------------------------------------------------------------------------- */

static void locate(location *value) {
    places_locate(value);
    value->is_remote = true;
}

static remote_value find_remote(const location *value) {
    remote_value found = {&remote_of(value->source)->folder, value->checksums,
                          .offset = value->offset, .bytes = value->stored_bytes};
    memcpy(found.file, format_shard_name(value->file).text, sizeof(shard_name));
    return found;
}

static collate_status refuse_replaced(const char *what, collate_error *error) {
    return FAIL(error, COLLATE_ERROR_IO,
                "the %s was replaced, and does not go with the index that was opened. Open the "
                "dataset again once its upload is complete",
                what);
}

/* A record is only bad while its dataset is the one that was opened. Otherwise every record would
 * be, and on_bad_record=skip must not hide that. */
static collate_status explain_failure(const location *value, const atomic_bool *is_cancelled,
                                      collate_error *error) {
    const remote_source *self = remote_of(value->source);
    format_header header;
    collate_error cause;
    collate_status status = error->status;
    if (status != COLLATE_ERROR_NOT_FOUND) {
        status = read_header(self, format_shard_name(value->file).text, FORMAT_SHARD_MAGIC,
                             is_cancelled, &header, &cause);
        if (status == COLLATE_OK)
            return header.checksum == self->native.shard_checksums[value->file]
                       ? error->status
                       : refuse_replaced("shard", error);
        error_set(error, status, "%s", cause.message);
        if (!error_is_damage(status))
            return status;
    }
    /* A server that is down can answer everything with a page of its own. */
    status =
        read_header(self, FORMAT_INDEX_NAME, FORMAT_INDEX_MAGIC, is_cancelled, &header, &cause);
    if (status == COLLATE_OK)
        return header.checksum == self->index_header.checksum ? error->status
                                                              : refuse_replaced("dataset", error);
    error_append(error, ". Nor can " FORMAT_INDEX_NAME " be read any more: %s", cause.message);
    error->status = status == COLLATE_ERROR_CANCELLED ? status : COLLATE_ERROR_IO;
    return error->status;
}

static void name_file(const source *head, int64_t shard, collate_error *error) {
    error_prefix(error, "%s/%s", head->path, format_shard_name(shard).text);
}

/* ---- Verifying ------------------------------------------------------------------------------- */

static collate_status add_to_checksum(void *state, const char *data, int64_t bytes,
                                      collate_error *error) {
    (void)error;
    XXH3_64bits_update(state, data, (size_t)bytes);
    return COLLATE_OK;
}

static collate_status check_shard(const native_source *native, int64_t shard, bool *is_opened,
                                  collate_error *error) {
    const remote_source *self = remote_of(&native->head);
    shard_name name = format_shard_name(shard);
    format_header header;
    TRY(read_header(self, name.text, FORMAT_SHARD_MAGIC, NULL, &header, error));
    TRY(shard_check_identity(native, shard, &header, error));
    *is_opened = true;
    XXH3_state_t state;
    XXH3_64bits_reset(&state);
    TRY(remote_stream(&self->folder, name.text, FORMAT_HEADER_BYTES, header.bytes, add_to_checksum,
                      &state, error));
    if (XXH3_64bits_digest(&state) != header.checksum)
        return FAIL(error, COLLATE_ERROR_DATA, "checksum mismatch");
    return COLLATE_OK;
}

static collate_status verify(const source *head, collate_damage_fn report, void *context,
                             collate_error *error) {
    return shards_verify(&remote_of(head)->native, check_shard, report, context, error);
}

const source_type remote_source_type = {.size = sizeof(remote_source),
                                        .reads_urls = true,
                                        .open = open_source,
                                        .close = close_source,
                                        .locate = locate,
                                        .find_remote = find_remote,
                                        .explain_failure = explain_failure,
                                        .name_file = name_file,
                                        .verify = verify};
