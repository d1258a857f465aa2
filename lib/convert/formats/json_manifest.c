/* JSON manifests: an object for each audio file, as NeMo and Hugging Face write them. They may be
 * one to a line, in an array, or in an object by their keys. */
#include <string.h>

#include "convert/audio.h"
#include "convert/formats/audio_columns.h"
#include "convert/formats/json_fields.h"
#include "convert/input.h"
#include "convert/names.h"
#include "convert/text_file.h"

#define WHITE_SPACE BLANKS "\n"

static bool is_json(const char *path, const char *text) {
    if (name_is_in(name_extension(path), "json jsonl") && strchr(text, '{'))
        return true;
    text += strspn(text, WHITE_SPACE);
    if (*text == '[')
        text += 1 + strspn(text + 1, WHITE_SPACE);
    return *text == '{';
}

/* The first member that names an audio file, if several do: they need no usual name. */
static const char *first_of_several_files(json_t *object) {
    const char *key, *first = NULL;
    json_t *value;
    json_object_foreach (object, key, value) {
        if (!json_is_string(value) || !name_is_audio_file(json_string_value(value)))
            continue;
        if (first)
            return first;
        first = key;
    }
    return NULL;
}

static audio_source take_audio(conversion *run, item *added, json_t *object) {
    audio_source source = {.path = {.list = added->file}, .column = "audio"};
    const char *key = json_find_text(object, PATH_NAMES);
    if (!key)
        source.path.text = json_take_text(run, json_object_get(object, "audio"), "path");
    if (!key && !source.path.text)
        key = first_of_several_files(object);
    if (key) {
        source.column = field_name(run, added, NULL, key);
        source.path.text = json_take_member(run, object, key);
    }
    return source;
}

static void read_object(conversion *run, item *added, json_t *object) {
    added->from_manifest = true;
    if (!json_is_object(object)) {
        item_reject(run, added, "it is not a JSON object");
        return;
    }
    if (!added->key)
        added->key = json_take_text(run, object, KEY_NAMES);
    if (lhotse_recognise(object)) {
        lhotse_read(run, added, object);
        return;
    }
    audio_source source = take_audio(run, added, object);
    if (!source.path.text || !*source.path.text) {
        item_reject(run, added, "it names no audio file in audio_filepath, file_name or path");
        return;
    }
    bool has_offset = json_get_seconds(run, added, object, "offset", &source.start);
    if (json_get_seconds(run, added, object, "duration", &source.until) && source.until != 0)
        source.extent = has_offset ? UNTIL_DURATION : UNTIL_ROUGH_DURATION;
    json_object_del(object, "offset");
    item_name_after_file(run, added, source.path.text, &source);
    item_add_audio(run, added, source);
    item_add_json(run, added, NULL, object);
}

static bool holds_only_objects(json_t *object) {
    const char *key;
    json_t *value;
    json_object_foreach (object, key, value) {
        if (!json_is_object(value))
            return false;
    }
    return json_is_object(object);
}

static void read_document(conversion *run, const char *path, json_t *document) {
    const char *key;
    json_t *value;
    size_t position;
    if (json_is_array(document)) {
        json_array_foreach (document, position, value) {
            item *added = item_add(run, path, 0);
            added->number = (int64_t)position + 1;
            read_object(run, added, value);
        }
    } else if (holds_only_objects(document)) {
        json_object_foreach (document, key, value) {
            item *added = item_add(run, path, 0);
            added->key = arena_format(&run->arena, "%s", key);
            read_object(run, added, value);
        }
    } else {
        read_object(run, item_add(run, path, 1), document);
    }
}

static collate_status read_objects(conversion *run, const char *path, char *text,
                                   collate_error *error) {
    json_error_t failure;
    json_t *document = json_parse(run, text, &failure);
    if (document) {
        read_document(run, path, document);
        json_decref(document);
        return COLLATE_OK;
    }
    const char *start = text + strspn(text, WHITE_SPACE);
    if (*start == '[' || start[1 + strspn(start + 1, BLANKS)] == '\n')
        return FAIL(error, COLLATE_ERROR_DATA, "line %d: not valid JSON: %s", failure.line,
                    failure.text);
    line_reader lines = {.rest = text};
    for (const char *line; (line = lines_next(&lines));) {
        item *added = item_add(run, path, lines.number);
        json_t *object = json_parse(run, line, &failure);
        if (object)
            read_object(run, added, object);
        else
            item_reject(run, added, "not valid JSON: %s", failure.text);
        json_decref(object);
    }
    return COLLATE_OK;
}

static collate_status read_text(conversion *run, const char *path, char *text,
                                collate_error *error) {
    if (!is_json(path, text))
        return COLLATE_END;
    int64_t first = BUFFER_COUNT(run->items, void *);
    TRY(read_objects(run, path, text, error));
    return audio_columns_settle(run, path, first, error);
}

const input_format json_format = {.read_text = read_text};
