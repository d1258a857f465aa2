/* libcollate-convert.so, which keeps decoders and archive readers out of libcollate.so. */
#pragma once

#include <string.h>

#include "base/plugin.h"
#include "base/settings.h"
#include "convert/row_reader.h"
#include "writer/origin.h"

typedef struct {
    const char *const *inputs;
    size_t input_count;
    const char *folder;
    collate_options *options; /* a copy for the writer, to which the inputs can add */
    const settings *settings; /* as the caller gave them */
    collate_progress_fn report;
    void *context;
    uint64_t options_stamp; /* of those options that bear on the records */
    buffer
        *stamps; /* or NULL. Gets a file_stamp and a path for each list and folder that is read */
} convert_call;

/* Gets the samples, which last until it returns, the channels that were averaged for them, and
 * their origin or NULL. */
typedef collate_status (*clip_fn)(void *context, const collate_value *clip, int channels,
                                  const clip_origin *origin, collate_error *error);

typedef struct {
    const char *version;
    size_t settings_bytes;
    collate_status (*convert)(const convert_call *call, collate_error *error);
    /* Treats one clip as a conversion would, for Python's write(). `given` is a file's bytes, as
     * uint8, or samples with their rate, which keep their channels. A `rate` of 0 keeps it. */
    collate_status (*load_clip)(const collate_value *given, int rate, clip_fn take, void *context,
                                collate_error *error);
    const row_reader *(*lend_parquet_reader)(const row_reader *reader);
} converter_table;

extern COLLATE_API const converter_table collate_converter;

static inline collate_status converter_load(const converter_table **table, collate_error *error) {
    void *found;
    collate_error why;
    if (plugin_load("libcollate-convert.so", NULL, "collate_converter", &found, &why) != COLLATE_OK)
        return FAIL(error, COLLATE_ERROR_STATE,
                    "cannot load the converter, which is built with COLLATE_TOOLS: %s",
                    why.message);
    const converter_table *loaded = found;
    if (strcmp(loaded->version, COLLATE_VERSION) != 0 || loaded->settings_bytes != sizeof(settings))
        return FAIL(error, COLLATE_ERROR_STATE,
                    "libcollate-convert.so belongs to another version of libcollate");
    *table = loaded;
    return COLLATE_OK;
}
