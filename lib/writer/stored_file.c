#include "writer/stored_file.h"

#include <string.h>

#include "dataset/reader.h"
#include "formats/native/places.h"

enum { MOST_ROW_BYTES = 32, MOST_HEADER_BYTES = 1 << 16, MOST_TAG_BYTES = 16 << 20 };

/* So that a recording is not read again for each of its segments. */
static bool may_be_whole_file(const location *value) {
    if (!value->form || value->stored_bytes > value->length * MOST_ROW_BYTES + MOST_TAG_BYTES)
        return false;
    if (value->form->codec->decode)
        return strcmp(value->form->codec->name, "file") == 0 && value->start == 0;
    return value->is_linked && value->start <= MOST_HEADER_BYTES;
}

collate_status stored_file_read(const collate_dataset *dataset, int64_t record, size_t field,
                                stored_file *file, collate_error *error) {
    piece all = {.location = dataset_locate(dataset, field, record)};
    location *value = &all.location;
    if (!may_be_whole_file(value))
        return COLLATE_OK;
    int64_t size;
    if (value->is_linked)
        file->path = places_link_path((const native_source *)value->source, value->file, &size);
    file->offset = value->offset;
    file->channel = value->form->channel;
    TRY(buffer_reserve(&file->bytes, value->stored_bytes, error));
    all.bytes = file->bytes.size = value->stored_bytes;
    value->form = NULL; /* the bytes are wanted as they are */
    value->start = 0;
    reader reader;
    reader_start(&reader, NULL, NULL);
    collate_status status = reader_copy(&reader, &all, file->bytes.data, error);
    reader_stop(&reader);
    return status;
}
