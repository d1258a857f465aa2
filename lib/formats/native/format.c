#include "formats/native/format.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/checksum.h"
#include "base/settings.h"
#include "base/size.h"

static const char *const codec_names[] = {"raw", "flac", "keep", "link"};

const char *format_codec_name(int64_t codec) {
    return codec_names[codec];
}

int64_t format_codec_number(const char *name) {
    int64_t codec = CODEC_LINK;
    while (codec >= 0 && strcmp(codec_names[codec], name) != 0)
        codec--;
    return codec;
}

shard_name format_shard_name(int64_t shard) {
    shard_name name;
    snprintf(name.text, sizeof name.text, "shard-%05" PRId64 ".h5", shard);
    return name;
}

bool format_is_shard_name(const char *name) {
    if (strncmp(name, "shard-", 6) != 0)
        return false;
    size_t digits = strspn(name + 6, "0123456789");
    return digits >= 5 && strcmp(name + 6 + digits, ".h5") == 0;
}

char *format_array_path(const char *group, const char *field, const char *name) {
    char *path;
    int length =
        asprintf(&path, "%s%s%s%s/%s", *group ? "/" : "", group, *field ? "/" : "", field, name);
    return length < 0 ? NULL : path;
}

collate_status format_check_header(const format_header *header, const char *magic,
                                   int64_t file_bytes, collate_error *error) {
    static const format_header blank;
    if (memcmp(header->magic, magic, sizeof header->magic) != 0)
        return FAIL(error, COLLATE_ERROR_DATA,
                    "not written by libcollate, or damaged at its start");
    if (header->version > FORMAT_VERSION)
        return FAIL(error, COLLATE_ERROR_DATA,
                    "it has format version %" PRIu64 ", and libcollate " COLLATE_VERSION
                    " reads up to %d. Upgrade libcollate",
                    header->version, FORMAT_VERSION);
    bool has_trailer = header->trailer > FORMAT_HEADER_BYTES && header->trailer < header->bytes &&
                       header->trailer % 8 == 0;
    if (header->version == 0 || header->bytes <= FORMAT_HEADER_BYTES ||
        (header->version == FORMAT_FIRST_VERSION ? header->trailer != 0 : !has_trailer) ||
        memcmp(header->zeros, blank.zeros, sizeof blank.zeros) != 0)
        return FAIL(error, COLLATE_ERROR_DATA, "its header is damaged");
    if (header->bytes != file_bytes)
        return FAIL(
            error, COLLATE_ERROR_DATA, "the file %s: it has %" PRId64 " bytes, not %" PRId64,
            file_bytes < header->bytes ? "is cut off" : "has grown", file_bytes, header->bytes);
    return COLLATE_OK;
}

collate_status format_read_header(int fd, const char *magic, format_header *header,
                                  collate_error *error) {
    struct stat file;
    if (fstat(fd, &file) != 0)
        return FAIL_ERRNO(error, "cannot read");
    TRY(file_read_at(fd, header, sizeof *header, 0, error));
    return format_check_header(header, magic, file.st_size, error);
}

uint64_t format_checksum(const file_map *file) {
    if (file->bytes < FORMAT_HEADER_BYTES)
        return 0;
    return checksum(file->data + FORMAT_HEADER_BYTES, (size_t)file->bytes - FORMAT_HEADER_BYTES);
}

bool format_index_is_sound(const file_map *file, const format_header *header) {
    if (file->bytes != header->bytes || memcmp(file->data, header, sizeof *header) != 0)
        return false;
    if (!header->trailer)
        return format_checksum(file) == header->checksum;
    const uint64_t *sums = (const void *)(file->data + header->trailer);
    int64_t bytes = file->bytes - header->trailer;
    int64_t blocks = size_ceil_div(header->trailer, CHECKSUM_BLOCK_BYTES);
    bool is_sound = blocks * (int64_t)sizeof *sums <= bytes &&
                    checksum(sums, (size_t)bytes) == header->checksum;
    for (int64_t i = 0; is_sound && i < blocks; i++) {
        int64_t low = size_max(i * CHECKSUM_BLOCK_BYTES, FORMAT_HEADER_BYTES);
        int64_t high = size_min((i + 1) * CHECKSUM_BLOCK_BYTES, header->trailer);
        is_sound = checksum(file->data + low, (size_t)(high - low)) == sums[i];
    }
    return is_sound;
}
