/* JSON manifests: an object for each audio file, as NeMo and Hugging Face write them. They may be
 * one to a line, in an array, or in an object by their keys. */
#include <stdio.h>
#include <string.h>

#include "convert/formats/json_fields.h"
#include "convert/formats/manifest.h"
#include "convert/input.h"
#include "convert/names.h"
#include "convert/text_file.h"

#define WHITE_SPACE BLANKS "\n"

enum { MOST_SHARED_BYTES = 16384 };

static bool is_json(const char *path, const char *text) {
    if (name_is_in(name_extension(path), "json jsonl") && strchr(text, '{'))
        return true;
    text += strspn(text, WHITE_SPACE);
    if (*text == '[')
        text += 1 + strspn(text + 1, WHITE_SPACE);
    return *text == '{';
}

static const char *first_audio_file(json_t *object) {
    const char *key, *video = NULL;
    json_t *value;
    json_object_foreach (object, key, value) {
        const char *text = json_is_string(value) ? json_string_value(value) : "";
        if (name_is_only_audio(text))
            return key;
        if (!video && name_is_video_file(text))
            video = key;
    }
    return video;
}

/* As in {"audio": {"path": ...}}, or SpeechBrain's {"wav": {"file": ..., "start": ...}}. */
static const char *take_nested_path(conversion *run, json_t *object) {
    const char *key;
    json_t *value;
    json_object_foreach (object, key, value) {
        if (json_is_object(value) && name_is_in(key, PATH_NAMES) &&
            json_find_text(value, "path file"))
            return json_take_text(run, value, "path file");
    }
    return NULL;
}

/* A member with a usual name, else one that names an audio file, else the id of a file. */
static audio_source take_audio(conversion *run, item *added, json_t *object) {
    audio_source source = {.path = {.list = added->file}, .column = "audio"};
    const char *key = json_find_text(object, PATH_NAMES);
    if (!key && (source.path.text = take_nested_path(run, object)))
        return source;
    if (!key)
        key = first_audio_file(object);
    if (!key)
        key = json_find_text(object, FILE_ID_NAMES);
    if (key) {
        source.column = field_name(run, added, NULL, key);
        source.path.text = json_take_member(run, object, key);
    } else if (added->key) {
        source.path.text = added->key;
    }
    return source;
}

static void read_row(conversion *run, item *added, json_t *object) {
    audio_source source = take_audio(run, added, object);
    if (!source.path.text || !*source.path.text) {
        item_reject(run, added, "it names no audio file in audio_filepath, file_name or path");
        return;
    }
    if (json_object_get(object, "duration"))
        source.extent = UNTIL_ROUGH_DURATION; /* whose length time_columns_settle fills in */
    item_name_after_file(run, added, source.path.text, &source);
    item_add_audio(run, added, source);
    item_add_json(run, added, NULL, object);
}

static bool has_own(json_t *object, const char *names) {
    const char *key = json_find_text(object, names);
    json_t *value = key ? json_object_get(object, key) : NULL;
    return json_is_integer(value) || json_string_length(value) > 0;
}

/* A recording stands for its segments, unless it has its own text, or a label and they no text. */
static bool has_segments(json_t *object) {
    const char *key;
    json_t *value;
    bool has_start = false, has_text = false;
    json_object_foreach (json_array_get(json_object_get(object, "segments"), 0), key, value) {
        char word[16]; /* as of "text_raw" */
        snprintf(word, sizeof word, "%.*s", (int)strcspn(key, "_"), key);
        has_start |= time_column_is_start(key);
        has_text |= name_is_in(word, TRANSCRIPT_NAMES);
    }
    return has_start && !has_own(object, TRANSCRIPT_NAMES) &&
           (has_text || !has_own(object, LABEL_NAMES));
}

/* Each gets the recording's members, unless it has its own. */
static void read_segments(conversion *run, item *first, json_t *recording) {
    json_t *segments = json_incref(json_object_get(recording, "segments")), *each;
    json_object_del(recording, "segments");
    json_object_del(recording, "duration");
    json_take_text(run, recording, TRANSCRIPT_NAMES); /* which is empty */
    if (first->key && !json_object_get(recording, "recording_id"))
        json_object_set_new(recording, "recording_id", json_string(first->key));
    size_t position;
    if (json_dumpb(recording, NULL, 0, JSON_COMPACT) > MOST_SHARED_BYTES) {
        item_reject(run, first, "what its segments share is over %d bytes, which is the limit",
                    MOST_SHARED_BYTES);
        json_array_clear(segments);
    }
    json_array_foreach (segments, position, each) {
        item *added = position == 0 ? first : item_add(run, first->file, first->line);
        added->number = first->number;
        added->from_manifest = true;
        added->key = json_take_text(run, each, KEY_NAMES " sid");
        json_t *shared = json_deep_copy(recording);
        if (json_object_update_missing(each, shared) == 0)
            read_row(run, added, each);
        else
            item_reject(run, added, "a segment is not a JSON object");
        json_object_clear(each);
        json_decref(shared);
    }
    json_decref(segments);
}

static void read_object(conversion *run, item *added, json_t *object) {
    added->from_manifest = true;
    if (!json_is_object(object)) {
        item_reject(run, added, "it is not a JSON object");
        return;
    }
    if (!added->key)
        added->key = json_take_text(run, object, KEY_NAMES);
    if (lhotse_recognise(added, object))
        lhotse_read(run, added, object);
    else if (has_segments(object))
        read_segments(run, added, object);
    else
        read_row(run, added, object);
}

/* The one list of objects in a document that is itself no record, as in {"data": [...]}. */
static json_t *wrapped_list(json_t *document) {
    const char *key;
    json_t *value, *list = NULL;
    if (json_find_text(document, PATH_NAMES " " KEY_NAMES " " FILE_ID_NAMES) ||
        first_audio_file(document))
        return NULL;
    json_object_foreach (document, key, value) {
        if (!json_is_object(json_array_get(value, 0)))
            continue;
        if (list || name_is_in(key, "segments supervisions tracks sources"))
            return NULL;
        list = value;
    }
    return list;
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
    json_t *list = json_is_array(document) ? document : wrapped_list(document);
    if (list) {
        json_array_foreach (list, position, value) {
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
    json_t *document = json_parse(text, &failure);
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
        json_t *object = json_parse(line, &failure);
        if (object)
            read_object(run, added, object);
        else
            item_reject(run, added, "not valid JSON: %s", failure.text);
        json_decref(object);
    }
    return COLLATE_OK;
}

/* Where lists of words or objects are left out, the empty ones among them must go too. */
static void drop_empty_lists(conversion *run, item_range rows) {
    for (int64_t i = 0; i < rows.count && run->lists_left_out.count > 0; i++)
        for (field *each = rows.at[i]->fields; each; each = each->next)
            if (each->ndim == 1 && each->shape && each->shape[0] == 0 &&
                string_set_find(&run->lists_left_out, each->name) >= 0)
                field_replace(each, (field){.form = FORM_ABSENT});
}

static collate_status read_text(conversion *run, const char *path, char *text,
                                collate_error *error) {
    if (!is_json(path, text))
        return COLLATE_END;
    int64_t first = items_count(run);
    TRY(read_objects(run, path, text, error));
    TRY(manifest_settle(run, path, first, error));
    item_range rows = items_from(run, first);
    drop_empty_lists(run, rows);
    for (int64_t i = 0; i < rows.count; i++) {
        const field *offset = item_find(rows.at[i], "offset");
        if (offset && manifest_audio(rows.at[i]) &&
            manifest_audio(rows.at[i])->extent != UNTIL_TIME)
            item_remove(rows.at[i], offset);
    }
    return COLLATE_OK;
}

const input_format json_format = {.read_text = read_text};
