#include "base/buffer.h"

#include <stdlib.h>
#include <string.h>

#include "base/size.h"

collate_status buffer_reserve(buffer *buffer, int64_t more, collate_error *error) {
    int64_t needed = size_add(buffer->size, more);
    if (buffer->data && needed <= buffer->capacity)
        return COLLATE_OK;
    int64_t capacity = size_max(size_max(needed, 64), buffer->capacity + buffer->capacity / 2);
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
    free(self->data);
    *self = (buffer){0};
}
