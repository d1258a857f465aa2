#include "base/string_set.h"

#include <stdlib.h>
#include <string.h>

#include "base/checksum.h"

const char *string_set_at(const string_set *set, int64_t number) {
    return set->text.data + BUFFER_ITEMS(set->offsets, int64_t)[number];
}

/* A slot holds a string's number plus one, or 0 if it is free. */
static uint32_t *slot_for(const string_set *set, const char *string) {
    uint64_t mask = (uint64_t)set->slot_count - 1;
    uint64_t at = checksum(string, strlen(string)) & mask;
    while (set->slots[at] && strcmp(string_set_at(set, set->slots[at] - 1), string) != 0)
        at = (at + 1) & mask;
    return &set->slots[at];
}

int64_t string_set_find(const string_set *set, const char *string) {
    return set->count ? (int64_t)*slot_for(set, string) - 1 : -1;
}

static collate_status grow(string_set *set, collate_error *error) {
    int64_t slot_count = set->slot_count ? 2 * set->slot_count : 16;
    uint32_t *slots = set->count < INT32_MAX ? calloc((size_t)slot_count, sizeof *slots) : NULL;
    if (!slots)
        return FAIL_MEMORY(error);
    free(set->slots);
    set->slots = slots;
    set->slot_count = slot_count;
    for (int64_t i = 0; i < set->count; i++)
        *slot_for(set, string_set_at(set, i)) = (uint32_t)i + 1;
    return COLLATE_OK;
}

collate_status string_set_add(string_set *set, const char *string, int64_t *number,
                              collate_error *error) {
    if (2 * set->count >= set->slot_count)
        TRY(grow(set, error));
    uint32_t *slot = slot_for(set, string);
    if (!*slot) {
        if (set->offsets.size == 0)
            TRY(buffer_append_int64(&set->offsets, 0, error));
        TRY(buffer_append(&set->text, string, (int64_t)strlen(string) + 1, error));
        TRY(buffer_append_int64(&set->offsets, set->text.size, error));
        *slot = (uint32_t)++set->count;
    }
    if (number)
        *number = (int64_t)*slot - 1;
    return COLLATE_OK;
}

void string_set_free(string_set *set) {
    buffer_free(&set->text);
    buffer_free(&set->offsets);
    free(set->slots);
    *set = (string_set){0};
}
