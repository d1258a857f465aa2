#include "base/string_set.h"

#include <stdlib.h>
#include <string.h>

#include "base/checksum.h"

const char *string_set_at(const string_set *set, int64_t number) {
    return set->text.data + BUFFER_ITEMS(set->offsets, int64_t)[number];
}

/* The hash saves looking at other strings, which may be on the disk. */
typedef struct string_slot {
    uint32_t hash;
    uint32_t number; /* plus one, or 0 if the slot is free */
} string_slot;

static uint32_t hash_of(const char *string) {
    return (uint32_t)checksum(string, strlen(string));
}

/* With no string, the next free one. */
static string_slot *slot_for(const string_set *set, const char *string, uint32_t hash) {
    uint64_t mask = (uint64_t)set->slot_count - 1;
    for (uint64_t at = hash & mask;; at = (at + 1) & mask) {
        string_slot *slot = &set->slots[at];
        if (!slot->number || (string && slot->hash == hash &&
                              strcmp(string_set_at(set, slot->number - 1), string) == 0))
            return slot;
    }
}

int64_t string_set_find(const string_set *set, const char *string) {
    return set->count ? (int64_t)slot_for(set, string, hash_of(string))->number - 1 : -1;
}

static collate_status grow(string_set *set, collate_error *error) {
    string_slot *old = set->slots;
    int64_t old_count = set->slot_count, slot_count = old_count ? 2 * old_count : 16;
    string_slot *slots = set->count < INT32_MAX ? calloc((size_t)slot_count, sizeof *slots) : NULL;
    if (!slots)
        return FAIL_MEMORY(error);
    set->slots = slots;
    set->slot_count = slot_count;
    for (int64_t i = 0; i < old_count; i++)
        if (old[i].number)
            *slot_for(set, NULL, old[i].hash) = old[i];
    free(old);
    return COLLATE_OK;
}

collate_status string_set_add(string_set *set, const char *string, int64_t *number,
                              collate_error *error) {
    if (4 * set->count >= 3 * set->slot_count)
        TRY(grow(set, error));
    uint32_t hash = hash_of(string);
    string_slot *slot = slot_for(set, string, hash);
    if (!slot->number) {
        if (set->offsets.size == 0)
            TRY(buffer_append_int64(&set->offsets, 0, error));
        TRY(buffer_append(&set->text, string, (int64_t)strlen(string) + 1, error));
        TRY(buffer_append_int64(&set->offsets, set->text.size, error));
        *slot = (string_slot){hash, (uint32_t)++set->count};
    }
    if (number)
        *number = (int64_t)slot->number - 1;
    return COLLATE_OK;
}

void string_set_free(string_set *set) {
    buffer_free(&set->text);
    buffer_free(&set->offsets);
    free(set->slots);
    *set = (string_set){0};
}
