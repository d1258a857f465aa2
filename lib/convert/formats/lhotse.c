/* Lhotse's cuts, where they are a stretch of an audio file. */
#include <string.h>

#include "convert/audio.h"
#include "convert/formats/json_fields.h"
#include "convert/names.h"

static const char *text_of(json_t *object, const char *name) {
    const char *text = json_string_value(json_object_get(object, name));
    return text ? text : "";
}

bool lhotse_recognise(json_t *object) {
    return json_object_get(object, "supervisions") || json_object_get(object, "tracks") ||
           strstr(text_of(object, "type"), "Cut");
}

/* The position in the source's file of one of the recording's channels, or -1. */
static int position_of(json_t *source, json_t *channel) {
    json_t *channels = json_object_get(source, "channels");
    for (size_t i = 0; i < json_array_size(channels) && i < INT32_MAX; i++)
        if (json_equal(json_array_get(channels, i), channel))
            return (int)i;
    return -1;
}

/* The source that holds all of the cut's channels, or NULL. */
static json_t *find_source(conversion *run, json_t *cut, json_t *sources, audio_source *audio) {
    json_t *wanted = json_object_get(cut, "channel");
    size_t count = json_is_array(wanted) ? json_array_size(wanted) : 1;
    if (!wanted)
        return json_array_size(sources) == 1 ? json_array_get(sources, 0) : NULL;
    if (count == 0 || count > MOST_FIELDS)
        return NULL;
    int *positions = arena_zeros(&run->arena, count * sizeof *positions);
    audio->channels = positions;
    audio->channel_count = (int)count;
    for (size_t s = 0; s < json_array_size(sources); s++) {
        json_t *source = json_array_get(sources, s);
        size_t found = 0;
        while (found < count &&
               (positions[found] = position_of(
                    source, json_is_array(wanted) ? json_array_get(wanted, found) : wanted)) >= 0)
            found++;
        if (found == count)
            return source;
    }
    return NULL;
}

static void add_audio(conversion *run, item *into, json_t *cut) {
    json_t *recording = json_object_get(cut, "recording");
    audio_source audio = {0};
    json_t *source = find_source(run, cut, json_object_get(recording, "sources"), &audio);
    const char *type = text_of(cut, "type");
    if (*type && !name_is_in(type, "MonoCut MultiCut Cut"))
        item_reject(run, into,
                    "a %s is not a stretch of one file. Store its audio first, with "
                    "Lhotse's save_audios",
                    type);
    else if (!json_is_object(recording))
        item_reject(run, into,
                    "the cut has no recording, and Lhotse's stored features are not read");
    else if (json_array_size(json_object_get(recording, "transforms")) > 0)
        item_reject(run, into,
                    "its recording has transforms, which only Lhotse can apply. Store "
                    "its audio first, with Lhotse's save_audios");
    else if (!source)
        item_reject(run, into, "no one file of its recording holds the cut's channels");
    else if (strcmp(text_of(source, "type"), "file") != 0)
        item_reject(run, into,
                    "its audio comes from a source of type \"%s\", and only files are "
                    "read",
                    text_of(source, "type"));
    audio.path =
        (listed_path){arena_format(&run->arena, "%s", text_of(source, "source")), into->file, true};
    json_get_seconds(run, into, cut, "start", &audio.start);
    if (json_get_seconds(run, into, cut, "duration", &audio.until))
        audio.extent = UNTIL_DURATION;
    item_add_audio(run, into, audio);
}

/* Several supervisions give their transcripts in a row, and the rest from the first. */
static void add_supervisions(conversion *run, item *into, json_t *supervisions) {
    buffer text = {0};
    json_t *each, *first = json_array_get(supervisions, 0);
    size_t position;
    bool has_text = false;
    json_array_foreach (supervisions, position, each) {
        const char *part = text_of(each, "text");
        has_text |= json_is_string(json_object_get(each, "text"));
        must_have_memory(buffer_append(&text, " ", text.size > 0 && *part, NULL));
        must_have_memory(buffer_append(&text, part, (int64_t)strlen(part), NULL));
    }
    if (has_text)
        item_add_text(run, into, "text", arena_text(&run->arena, text.data, (size_t)text.size));
    buffer_free(&text);
    if (json_array_size(supervisions) > 1)
        note(run, "a cut with several supervisions gets all their transcripts in a row, and the "
                  "other fields of the first");
    static const char *const used[] = {"id",      "recording_id", "start", "duration",
                                       "channel", "text",         NULL};
    for (const char *const *name = used; *name; name++)
        json_object_del(first, *name);
    json_t *custom = json_object_get(first, "custom");
    item_add_json(run, into, NULL, custom);
    json_object_del(first, "custom");
    item_add_json(run, into, NULL, first);
}

void lhotse_read(conversion *run, item *into, json_t *cut) {
    add_audio(run, into, cut);
    add_supervisions(run, into, json_object_get(cut, "supervisions"));
    if (json_is_object(json_object_get(cut, "features")))
        note(run, "the cuts' stored features are left out, and their audio is read");
    json_t *custom = json_object_get(cut, "custom");
    item_add_json(run, into, json_overlaps(into, custom) ? "custom" : NULL, custom);
}
