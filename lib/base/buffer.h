/* A byte array that grows. All zeros is an empty one. */
#pragma once

#include "base/error.h"

typedef struct {
    char *data;
    int64_t size, capacity;
    struct spool *spool; /* where it moves once it is large, or NULL. Set it only while empty */
} buffer;

/* Makes room for `more` bytes past the size. Afterwards `data` is not NULL. */
collate_status buffer_reserve(buffer *buffer, int64_t more, collate_error *error);
collate_status buffer_append(buffer *buffer, const void *data, int64_t bytes, collate_error *error);
collate_status buffer_append_int64(buffer *buffer, int64_t value, collate_error *error);
/* Leaves it empty, with its spool. */
void buffer_free(buffer *buffer);

#define BUFFER_ITEMS(buffer, type) ((type *)(void *)(buffer).data)
#define BUFFER_COUNT(buffer, type) ((buffer).size / (int64_t)sizeof(type))
