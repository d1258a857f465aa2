/* Audio files: read from the start, after seeks, and from marks, true and made up. */
#include <stdlib.h>
#include <string.h>

#include "base/size.h"
#include "codec/decoder.h"
#include "harness.h"

enum { SAMPLES = 4096, MOST_READS = 40 };

static collate_status read_input(void *context, int64_t offset, int64_t bytes, char *into,
                                 collate_error *error) {
    (void)error;
    memcpy(into, (const char *)context + offset, (size_t)bytes);
    return COLLATE_OK;
}

static void read_some(decoder *file, const audio_info *info, int reads) {
    float samples[SAMPLES];
    int64_t got = 1;
    while (reads-- > 0 && got > 0 &&
           decoder_read(file, samples, SAMPLES / info->channels, &got, NULL) == COLLATE_OK)
        continue;
}

static void try_marks(decoder *file, const audio_info *info, const uint8_t *last_bytes) {
    buffer marks = {0};
    bool has_marks;
    if (decoder_find_marks(file, &marks, &has_marks, NULL) == COLLATE_OK && marks.size > 0) {
        seek_mark mark = BUFFER_ITEMS(marks, seek_mark)[BUFFER_COUNT(marks, seek_mark) - 1];
        for (int i = 0; i < 2; i++) {
            if (decoder_resume(file, &mark, mark.frame + last_bytes[0], NULL) == COLLATE_OK)
                read_some(file, info, 2);
            int64_t *numbers[] = {&mark.frame,    &mark.offset,   &mark.state[0],
                                  &mark.state[1], &mark.state[2], &mark.state[3]};
            *numbers[last_bytes[1] % COUNT_OF(numbers)] ^= INT64_C(1) << last_bytes[2] % 56;
        }
    }
    buffer_free(&marks);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    byte_source source = {read_input, (void *)data, (int64_t)size};
    decoder *file;
    audio_info info;
    if (size < 4 || decoder_open(&source, &file, &info, NULL) != COLLATE_OK)
        return 0;
    if (info.rate <= 0 || info.channels <= 0 || info.channels > SAMPLES)
        abort();
    read_some(file, &info, MOST_READS);
    for (int shift = 8; shift >= 0; shift -= 4)
        if (decoder_seek(file, data[size - 1] << shift, NULL) == COLLATE_OK)
            read_some(file, &info, 1);
    try_marks(file, &info, data + size - 3);
    decoder_close(file);
    return 0;
}
