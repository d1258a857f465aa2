#include "convert/input.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "convert/audio.h"
#include "convert/names.h"
#include "convert/text_file.h"

collate_status input_read_bytes(conversion *run, const char *path, span bytes,
                                collate_error *error) {
    if (hdf5_recognise(bytes))
        return dataset_read(run, path, error);
    char *text;
    TRY(text_file_decode(run, path, bytes, &text, error));
    collate_status status = table_read(run, path, text, error);
    return status == COLLATE_END ? FAIL(error, COLLATE_ERROR_DATA, "not a known format") : status;
}

static collate_status read_any(conversion *run, const char *path, collate_error *error) {
    struct stat about;
    if (stat(path, &about) != 0)
        return FAIL_ERRNO(error, "cannot open");
    if (S_ISDIR(about.st_mode))
        return folder_read(run, path, error);
    if (audio_file_recognise(path)) {
        audio_file_read(run, path, path);
        return COLLATE_OK;
    }
    span bytes;
    TRY(source_map(run, path, &bytes, error));
    return input_read_bytes(run, path, bytes, error);
}

collate_status input_read(conversion *run, const char *path, collate_error *error) {
    int64_t before = run->items.size;
    collate_status status = read_any(run, path, error);
    if (status == COLLATE_OK && run->items.size == before)
        status = FAIL(error, COLLATE_ERROR_DATA, "it holds no records");
    if (status != COLLATE_OK && strncmp(error->message, path, strlen(path)) != 0)
        error_prefix(error, "%s", path);
    return status;
}
