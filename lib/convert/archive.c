#include "convert/archive.h"

#include <archive.h>
#include <archive_entry.h>
#include <string.h>

typedef struct {
    conversion *conversion;
    struct archive *reader;
    span bytes;
    int64_t budget;
    bool verifies;
} listing;

static collate_status fail_to_read(const listing *self, collate_error *error) {
    const char *reason = archive_error_string(self->reader);
    return FAIL(error, COLLATE_ERROR_DATA, "the archive is damaged or cut off (%s)",
                reason ? reason : "a member is incomplete");
}

static bool lies_within(span outer, const void *data, size_t size) {
    uintptr_t start = (uintptr_t)data - (uintptr_t)outer.data;
    return start <= (uintptr_t)outer.size && size <= (uintptr_t)outer.size - start;
}

/* libarchive hands out a stored member as one block of our own memory, so nothing is copied. */
static collate_status read_member(listing *self, int64_t size, span *bytes, collate_error *error) {
    char *copy = NULL;
    *bytes = (span){"", size};
    for (int64_t done = 0; done < size;) {
        const void *block;
        size_t got;
        la_int64_t offset;
        if (archive_read_data_block(self->reader, &block, &got, &offset) != ARCHIVE_OK ||
            offset != done || got > (size_t)(size - done))
            return fail_to_read(self, error);
        if (got == (size_t)size && lies_within(self->bytes, block, got)) {
            bytes->data = block;
            return COLLATE_OK;
        }
        if (!copy) {
            if (size > self->budget)
                return FAIL(error, COLLATE_ERROR_DATA,
                            "it unpacks to more than " EXPANSION_LIMIT_TEXT);
            self->budget -= size;
            void *memory;
            TRY(arena_reserve(&self->conversion->arena, size, &memory, error));
            bytes->data = copy = memory;
        }
        if (got > 0)
            memcpy(copy + done, block, got);
        done += (int64_t)got;
    }
    return COLLATE_OK;
}

/* libarchive compares the checksum only when it is asked for what follows the last byte. */
static collate_status verify_member(listing *self, collate_error *error) {
    const void *block;
    size_t got = 0;
    la_int64_t offset;
    int code = ARCHIVE_OK;
    while (code == ARCHIVE_OK && got == 0)
        code = archive_read_data_block(self->reader, &block, &got, &offset);
    return code == ARCHIVE_EOF ? COLLATE_OK : fail_to_read(self, error);
}

static collate_status read_members(listing *self, buffer *members, collate_error *error) {
    struct archive_entry *entry;
    for (int code; (code = archive_read_next_header(self->reader, &entry)) != ARCHIVE_EOF;) {
        const char *name =
            code == ARCHIVE_OK || code == ARCHIVE_WARN ? archive_entry_pathname(entry) : NULL;
        if (!name || archive_entry_size(entry) < 0)
            return fail_to_read(self, error);
        if (archive_entry_filetype(entry) == AE_IFDIR)
            continue;
        archive_member member = {.name = arena_format(&self->conversion->arena, "%s", name)};
        if (archive_entry_filetype(entry) == AE_IFREG && !archive_entry_hardlink(entry))
            TRY(read_member(self, archive_entry_size(entry), &member.bytes, error));
        if (self->verifies)
            TRY(verify_member(self, error));
        TRY(buffer_append(members, &member, sizeof member, error));
        TRY(conversion_poll(self->conversion, error));
    }
    /* A tar file that is cut between two members only lacks its closing block. */
    if ((archive_format(self->reader) & ARCHIVE_FORMAT_BASE_MASK) == ARCHIVE_FORMAT_TAR &&
        archive_read_header_position(self->reader) >= self->bytes.size)
        return FAIL(error, COLLATE_ERROR_DATA, "the archive is cut off: it has no end mark");
    return COLLATE_OK;
}

collate_status archive_list(conversion *run, span bytes, bool verifies, buffer *members,
                            collate_error *error) {
    listing self = {run, archive_read_new(), bytes, files_expansion_limit(bytes.size), verifies};
    if (!self.reader)
        return FAIL_MEMORY(error);
    bool is_open =
        (SPAN_STARTS_WITH(bytes, ZIP_SIGNATURE)
             ? archive_read_support_format_zip_seekable(self.reader) == ARCHIVE_OK &&
                   (verifies ||
                    archive_read_set_options(self.reader, "zip:ignorecrc32") == ARCHIVE_OK)
             : archive_read_support_format_tar(self.reader) == ARCHIVE_OK) &&
        archive_read_open_memory(self.reader, bytes.data, (size_t)bytes.size) == ARCHIVE_OK;
    collate_status status =
        is_open ? read_members(&self, members, error) : fail_to_read(&self, error);
    archive_read_free(self.reader);
    return status;
}
