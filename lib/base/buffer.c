#include "base/buffer.h"

#include <stdlib.h>
#include <string.h>

#include "base/size.h"
#include "base/spool.h"

static bool is_spooled(const buffer *self, int64_t capacity) {
    return self->spool && capacity >= SPOOL_LEAST_BYTES;
}

static collate_status grow_in_spool(buffer *self, int64_t capacity, collate_error *error) {
    bool is_there = is_spooled(self, self->capacity);
    char *data = is_there ? self->data : NULL;
    TRY(spool_resize(self->spool, &data, capacity, error));
    if (!is_there && self->data) {
        memcpy(data, self->data, (size_t)self->size);
        free(self->data);
    }
    self->data = data;
    self->capacity = capacity;
    return COLLATE_OK;
}

collate_status buffer_reserve(buffer *buffer, int64_t more, collate_error *error) {
    int64_t needed = size_add(buffer->size, more);
    if (buffer->data && needed <= buffer->capacity)
        return COLLATE_OK;
    int64_t capacity = size_max(size_max(needed, 64), buffer->capacity + buffer->capacity / 2);
    if (capacity < SIZE_HUGE && is_spooled(buffer, capacity))
        return grow_in_spool(buffer, capacity, error);
    char *data = capacity == SIZE_HUGE ? NULL : realloc(buffer->data, (size_t)capacity);
    if (!data)
        return FAIL_MEMORY(error);
    buffer->data = data;
    buffer->capacity = capacity;
    return COLLATE_OK;
}

collate_status buffer_append(buffer *buffer, const void *data, int64_t bytes,
                             collate_error *error) {
    TRY(buffer_reserve(buffer, bytes, error));
    if (bytes > 0)
        memcpy(buffer->data + buffer->size, data, (size_t)bytes);
    buffer->size += bytes;
    return COLLATE_OK;
}

collate_status buffer_append_int64(buffer *buffer, int64_t value, collate_error *error) {
    return buffer_append(buffer, &value, sizeof value, error);
}

void buffer_free(buffer *self) {
    if (is_spooled(self, self->capacity))
        spool_release(self->spool, self->data);
    else
        free(self->data);
    *self = (buffer){.spool = self->spool};
}
