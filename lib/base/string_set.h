/* Distinct strings, numbered in the order they came. All zeros is an empty set. */
#pragma once

#include "base/buffer.h"

typedef struct {
    buffer text;    /* the strings, each with its zero byte */
    buffer offsets; /* int64: where each starts, and where the last ends */
    struct string_slot *slots;
    int64_t count, slot_count;
} string_set;

/* An empty set that keeps its strings in a spool, once they are many. */
static inline string_set string_set_in(struct spool *spool) {
    return (string_set){.text.spool = spool, .offsets.spool = spool};
}

/* The string's number, or -1. */
int64_t string_set_find(const string_set *set, const char *string);
/* Adds the string unless it is there. `number` may be NULL. */
collate_status string_set_add(string_set *set, const char *string, int64_t *number,
                              collate_error *error);
/* Valid until the next addition. */
const char *string_set_at(const string_set *set, int64_t number);
void string_set_free(string_set *set);
