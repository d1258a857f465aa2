/* Finding a codec by the name that an index gives it. */
#include <stdatomic.h>
#include <string.h>

#include "base/plugin.h"
#include "codec/codec.h"

collate_status codec_plugin_load(const codec_plugin **plugin, collate_error *error) {
    static _Atomic(void *) loaded;
    void *found = loaded;
    if (!found && plugin_load("libcollate-codecs.so", "COLLATE_CODECS_PLUGIN", "collate_codecs",
                              &found, error) != COLLATE_OK) {
        error_prefix(error, "compressed audio needs the plug-in of codecs, which is built with "
                            "COLLATE_TOOLS");
        return error ? error->status = COLLATE_ERROR_STATE : COLLATE_ERROR_STATE;
    }
    loaded = found;
    *plugin = found;
    return COLLATE_OK;
}

collate_status codec_find(const char *name, const codec **codec, collate_error *error) {
    *codec = &raw_codec;
    if (strcmp(name, raw_codec.name) == 0)
        return COLLATE_OK;
    const codec_plugin *plugin;
    TRY(codec_plugin_load(&plugin, error));
    *codec = strcmp(name, plugin->flac->name) == 0 ? plugin->flac : plugin->file;
    return strcmp(name, (*codec)->name) == 0 ? COLLATE_OK : COLLATE_END;
}
