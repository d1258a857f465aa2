#include "convert/container.h"

#include <string.h>

#include "base/checksum.h"
#include "convert/archive.h"
#include "convert/names.h"

enum { BUCKETS = 4096 };

static container **bucket_of(conversion *run, const char *path) {
    if (!run->containers)
        run->containers = (container **)arena_zeros(&run->arena, BUCKETS * sizeof(container *));
    return &run->containers[checksum(path, strlen(path)) % BUCKETS];
}

container *container_of(conversion *run, const char *path, span bytes) {
    container **bucket = bucket_of(run, path), *added = ARENA_NEW(&run->arena, container);
    *added = (container){.next = *bucket,
                         .path = arena_text(&run->arena, path, strlen(path)),
                         .bytes = bytes,
                         .is_packed = files_is_packed(path)};
    *bucket = added;
    return added;
}

collate_status container_open(conversion *run, const char *path, container **opened,
                              collate_error *error) {
    for (*opened = *bucket_of(run, path); *opened; *opened = (*opened)->next)
        if (strcmp((*opened)->path, path) == 0)
            return COLLATE_OK;
    span bytes;
    TRY(files_map(run, path, &bytes, error));
    *opened = container_of(run, path, bytes);
    return COLLATE_OK;
}

/* WebDataset keeps notes on a shard under names such as __meta__. A key may start that way too. */
static bool is_hidden(const char *name) {
    size_t top = strcspn(name, "/");
    bool is_reserved =
        top >= 4 && strncmp(name, "__", 2) == 0 && strncmp(name + top - 2, "__", 2) == 0;
    return *name_of_file(name) == '.' || strncmp(name, "__MACOSX/", 9) == 0 ||
           (is_reserved && !name_is_audio_file(name));
}

collate_status container_list(conversion *run, const container *tar, buffer *files,
                              collate_error *error) {
    buffer members = {0};
    collate_status status = archive_list(run, tar->bytes, false, &members, error);
    for (int64_t i = 0; status == COLLATE_OK && i < BUFFER_COUNT(members, archive_member); i++) {
        const archive_member *member = &BUFFER_ITEMS(members, archive_member)[i];
        const char *name = member->name + (strncmp(member->name, "./", 2) == 0 ? 2 : 0);
        if (is_hidden(name))
            continue;
        file_entry file = {arena_format(&run->arena, "%s/%s", tar->path, name), tar, member->bytes};
        status = buffer_append(files, &file, sizeof file, error);
    }
    buffer_free(&members);
    return status;
}

collate_status container_audio_members(conversion *run, container *tar, path_index **members,
                                       collate_error *error) {
    buffer files = {0};
    collate_status status = tar->members ? COLLATE_OK : container_list(run, tar, &files, error);
    if (status == COLLATE_OK && !tar->members) {
        file_entry *all = BUFFER_ITEMS(files, file_entry);
        int64_t kept = 0;
        for (int64_t i = 0; i < BUFFER_COUNT(files, file_entry); i++)
            if (name_is_audio_file(all[i].path))
                all[kept++] = all[i];
        files.size = kept * (int64_t)sizeof *all;
        tar->members = ARENA_NEW(&run->arena, path_index);
        *tar->members = path_index_of(&run->arena, &files);
    }
    buffer_free(&files);
    *members = tar->members;
    return status;
}

static uint64_t little_endian(const char *bytes, int count) {
    uint64_t value = 0;
    while (count-- > 0)
        value = value << 8 | (uint8_t)bytes[count];
    return value;
}

collate_status container_ark_audio(span rest, span *audio, collate_error *error) {
    int64_t start = 0;
    uint64_t size;
    if (SPAN_STARTS_WITH(rest, "RIFF") && span_has(rest, 8, "WAVE", 4)) {
        size = 8 + little_endian(rest.data + 4, 4);
    } else if (SPAN_STARTS_WITH(rest, "AUDIO") && rest.size > 5 && rest.data[5] >= 1 &&
               rest.data[5] <= 8) {
        start = 6 + rest.data[5]; /* that byte counts those of the size */
        size = start <= rest.size ? little_endian(rest.data + 6, rest.data[5]) : 0;
    } else {
        return COLLATE_END;
    }
    if (start > rest.size || size > (uint64_t)(rest.size - start))
        return FAIL(error, COLLATE_ERROR_DATA, "the ark is cut off");
    *audio = (span){rest.data + start, (int64_t)size};
    return COLLATE_OK;
}

void audio_source_set_bytes(audio_source *source, const container *holder, span bytes) {
    uintptr_t offset = (uintptr_t)bytes.data - (uintptr_t)holder->bytes.data;
    source->bytes = bytes;
    if (holder->is_packed || offset >= (uintptr_t)holder->bytes.size)
        return;
    source->container = holder->path;
    source->container_offset = (int64_t)offset;
}

bool member_check(conversion *run, item *owner, const file_entry *member) {
    if (!member->bytes.data)
        item_reject(run, owner,
                    "%s is a link. Make the tar file with --dereference --hard-dereference",
                    member->path);
    return member->bytes.data != NULL;
}

void audio_source_set_file(conversion *run, item *owner, audio_source *source,
                           const file_entry *file) {
    source->path.text = file->path;
    source->path.is_found = true;
    if (file->container && member_check(run, owner, file))
        audio_source_set_bytes(source, file->container, file->bytes);
}
