#include "convert/path_index.h"

#include <string.h>

#include "base/checksum.h"
#include "convert/names.h"

/* Numbers of files plus one, or 0. */
typedef struct {
    uint32_t first, second;
} slot;

typedef struct ending_table {
    struct ending_table *next;
    int depth;
    ending_kind kind;
    uint64_t mask;
    slot *slots;
} ending_table;

span span_of(const char *text) {
    return (span){text, (int64_t)strlen(text)};
}

static int depth_of(span path) {
    int depth = 1;
    for (int64_t i = 0; i < path.size && depth < INT32_MAX; i++)
        depth += path.data[i] == '/';
    return depth;
}

span path_ending(const char *path, int depth, ending_kind kind) {
    const char *end = path + (kind == WITH_EXTENSION ? strlen(path) : name_stem_length(path));
    const char *start = end;
    while (start > path && (start[-1] != '/' || --depth > 0))
        start--;
    return depth > 1 ? (span){0} : (span){start, end - start};
}

path_index path_index_of(arena *memory, const buffer *files) {
    path_index index = {.memory = memory,
                        .files = arena_copy(memory, files->data, (size_t)files->size),
                        .count = BUFFER_COUNT(*files, file_entry)};
    must_have_memory(index.count < INT32_MAX ? COLLATE_OK : COLLATE_ERROR_MEMORY);
    for (int64_t i = 0; i < index.count; i++) {
        int depth = depth_of(span_of(index.files[i].path));
        if (depth > index.deepest)
            index.deepest = depth;
    }
    return index;
}

static slot *slot_for(const path_index *self, const ending_table *table, span ending) {
    for (uint64_t at = checksum(ending.data, (size_t)ending.size);; at++) {
        slot *each = &table->slots[at & table->mask];
        if (!each->first)
            return each;
        span own = path_ending(self->files[each->first - 1].path, table->depth, table->kind);
        if (own.data && own.size == ending.size && span_has(own, 0, ending.data, ending.size))
            return each;
    }
}

static ending_table *table_for(path_index *self, int depth, ending_kind kind) {
    for (ending_table *each = self->tables; each; each = each->next)
        if (each->depth == depth && each->kind == kind)
            return each;
    uint64_t size = 2;
    while (size < 2 * (uint64_t)self->count)
        size *= 2;
    ending_table *table = ARENA_NEW(self->memory, ending_table);
    *table = (ending_table){self->tables, depth, kind, size - 1,
                            arena_zeros(self->memory, size * sizeof(slot))};
    for (int64_t i = 0; i < self->count; i++) {
        const file_entry *file = &self->files[i];
        span ending = path_ending(file->path, depth, kind);
        if (!ending.data)
            continue;
        slot *own = slot_for(self, table, ending);
        if (!own->first)
            own->first = (uint32_t)i + 1;
        else if (!own->second &&
                 (file->container ||
                  !paths_are_one_file(file->path, self->files[own->first - 1].path)))
            own->second = (uint32_t)i + 1;
    }
    self->tables = table;
    return table;
}

path_matches path_index_find(path_index *self, span ending, ending_kind kind) {
    path_matches found = {0};
    int depth = depth_of(ending);
    if (!ending.data || depth > self->deepest)
        return found;
    const slot *own = slot_for(self, table_for(self, depth, kind), ending);
    if (own->first)
        found.first = &self->files[own->first - 1];
    if (own->second)
        found.second = &self->files[own->second - 1];
    return found;
}
