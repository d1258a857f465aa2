#include "codec/files/view.h"

#include <string.h>

#include "base/size.h"

static bool fetch(file_view *self, int64_t offset, int64_t bytes, void *into) {
    if (self->failure.status == COLLATE_OK)
        self->failure.status =
            self->source->read_at(self->source->context, offset, bytes, into, &self->failure);
    return self->failure.status == COLLATE_OK;
}

const uint8_t *view_at(file_view *self, int64_t offset, int64_t bytes) {
    if (offset < 0 || offset > self->end - bytes)
        return NULL;
    if (offset < self->window_start || offset + bytes > self->window_end) {
        int64_t size = size_min(VIEW_BYTES, self->end - offset);
        self->window_start = self->window_end = offset;
        if (!fetch(self, offset, size, self->window))
            return NULL;
        self->window_end += size;
    }
    return self->window + (offset - self->window_start);
}

bool view_has(file_view *self, int64_t offset, const char *text) {
    const uint8_t *bytes = view_at(self, offset, (int64_t)strlen(text));
    return bytes && memcmp(bytes, text, strlen(text)) == 0;
}

int64_t view_number(file_view *self, int64_t offset, int bytes, bool is_big_endian) {
    const uint8_t *digits = view_at(self, offset, bytes);
    uint64_t number = 0;
    for (int i = 0; digits && i < bytes; i++)
        number = number << 8 | digits[is_big_endian ? i : bytes - 1 - i];
    return number > SIZE_HUGE ? SIZE_HUGE : (int64_t)number;
}

int64_t view_copy(file_view *self, int64_t offset, int64_t bytes, void *into) {
    bytes = offset < 0 ? 0 : size_min(bytes, self->end - offset);
    if (bytes <= 0)
        return 0;
    if (bytes > VIEW_BYTES / 2)
        return fetch(self, offset, bytes, into) ? bytes : 0;
    const uint8_t *from = view_at(self, offset, bytes);
    if (!from)
        return 0;
    memcpy(into, from, (size_t)bytes);
    return bytes;
}

static int64_t tag_bytes(file_view *self, int64_t at) {
    enum { ID3V1_BYTES = 128, ID3V2_HEADER = 10, ID3V2_HAS_FOOTER = 0x10 };
    enum { APE_HEADER = 32, APE_IS_HEADER = 1 << 29 };
    if (view_has(self, at, "TAG"))
        return ID3V1_BYTES;
    if (view_has(self, at, "APETAGEX")) {
        bool is_header = view_number(self, at + 20, 4, false) & APE_IS_HEADER;
        return APE_HEADER + (is_header ? view_number(self, at + 12, 4, false) : 0);
    }
    const uint8_t *tag = view_at(self, at, ID3V2_HEADER);
    if (!tag || memcmp(tag, "ID3", 3) != 0 || tag[3] > 4 ||
        (tag[6] | tag[7] | tag[8] | tag[9]) > 127)
        return 0;
    int64_t size = tag[6] << 21 | tag[7] << 14 | tag[8] << 7 | tag[9];
    return size + (tag[5] & ID3V2_HAS_FOOTER ? 2 * ID3V2_HEADER : ID3V2_HEADER);
}

int64_t view_skip_tags(file_view *self, int64_t offset) {
    for (int64_t bytes; offset < self->end && (bytes = tag_bytes(self, offset)) > 0;)
        offset += bytes;
    return offset;
}
