/* Lhotse's manifests: cuts that are a stretch of one file, and recordings with supervisions. */
#include <string.h>

#include "convert/finder.h"
#include "convert/formats/json_fields.h"
#include "convert/formats/pipes.h"
#include "convert/input.h"
#include "convert/names.h"

/* Ids of channels. With no ids at all, any are meant. */
typedef struct {
    const json_int_t *ids;
    int count;
} channel_list;

typedef struct {
    const char *type, *text;
    channel_list channels;
} recording_source;

/* What is kept of a recording, or of a supervision, until all inputs are read. */
typedef struct lhotse_entry {
    struct lhotse_entry *next;
    item *item;
    const char *recording_id;
    channel_list channels; /* of a supervision */
    const recording_source *sources;
    size_t source_count;
    bool has_transforms, is_supervised;
} lhotse_entry;

static const char *text_of(json_t *object, const char *name) {
    const char *text = json_string_value(json_object_get(object, name));
    return text ? text : "";
}

static const char *copy_of(conversion *run, json_t *object, const char *name) {
    return arena_format(&run->arena, "%s", text_of(object, name));
}

static bool is_cut(json_t *object) {
    return json_object_get(object, "supervisions") || json_object_get(object, "tracks") ||
           strstr(text_of(object, "type"), "Cut");
}

static bool is_recording(json_t *object) {
    return json_object_get(json_array_get(json_object_get(object, "sources"), 0), "source");
}

static bool is_supervision(json_t *object) {
    return json_is_string(json_object_get(object, "recording_id")) &&
           json_object_get(object, "start") && json_object_get(object, "duration") &&
           !json_find_text(object, PATH_NAMES);
}

bool lhotse_recognise(const item *row, json_t *object) {
    return is_cut(object) || (row->key && (is_recording(object) || is_supervision(object)));
}

/* ---- From a recording's channels to a file ---- */

static channel_list read_channels(conversion *run, json_t *value) {
    size_t count = json_is_array(value) ? json_array_size(value) : 1;
    if (!value || json_is_null(value))
        return (channel_list){0};
    if (count > MOST_FIELDS)
        count = 0;
    json_int_t *ids = arena_zeros(&run->arena, (count + 1) * sizeof *ids);
    for (size_t i = 0; i < count; i++) {
        json_t *id = json_is_array(value) ? json_array_get(value, i) : value;
        ids[i] = json_is_integer(id) ? json_integer_value(id) : -1;
    }
    return (channel_list){ids, (int)count};
}

static lhotse_entry read_recording(conversion *run, arena *memory, item *owner, json_t *recording) {
    json_t *sources = json_object_get(recording, "sources");
    size_t count = json_array_size(sources) > MOST_FIELDS ? 0 : json_array_size(sources);
    recording_source *kept = arena_zeros(memory, (count + 1) * sizeof *kept);
    for (size_t i = 0; i < count; i++) {
        json_t *source = json_array_get(sources, i);
        kept[i] = (recording_source){copy_of(run, source, "type"), "",
                                     read_channels(run, json_object_get(source, "channels"))};
        if (name_is_in(kept[i].type, "file command"))
            kept[i].text = copy_of(run, source, "source");
    }
    return (lhotse_entry){.item = owner,
                          .sources = kept,
                          .source_count = count,
                          .has_transforms =
                              json_array_size(json_object_get(recording, "transforms")) > 0};
}

/* The position in the source's file of one of the recording's channels, or -1. */
static int position_of(const recording_source *source, json_int_t id) {
    for (int i = 0; i < source->channels.count; i++)
        if (source->channels.ids[i] == id)
            return i;
    return -1;
}

/* The source that holds all of the channels, or NULL. */
static const recording_source *find_source(conversion *run, const lhotse_entry *recording,
                                           channel_list wanted, audio_source *audio) {
    if (!wanted.ids)
        return recording->source_count == 1 ? recording->sources : NULL;
    int *positions = arena_zeros(&run->arena, (size_t)(wanted.count + 1) * sizeof *positions);
    audio->channels = positions;
    audio->channel_count = wanted.count;
    for (size_t s = 0; s < recording->source_count && wanted.count > 0; s++) {
        const recording_source *source = &recording->sources[s];
        int found = 0;
        while (found < wanted.count &&
               (positions[found] = position_of(source, wanted.ids[found])) >= 0)
            found++;
        if (found == wanted.count)
            return source;
    }
    return NULL;
}

/* Shar keeps the audio of cuts.N.jsonl.gz in recording.N.tar, under each cut's id. */
static const char *shar_member(conversion *run, item *cut) {
    const char *name = name_of_file(cut->file);
    if (strncmp(name, "cuts.", 5) != 0 || !strchr(name + 5, '.') || !cut->key) {
        item_reject(run, cut,
                    "its audio is in a Shar folder, so this file must be cuts.N.jsonl.gz "
                    "in that folder");
        return "";
    }
    return arena_format(&run->arena, "recording.%.*s.tar/%s", (int)strcspn(name + 5, "."), name + 5,
                        cut->key);
}

static void point_at(conversion *run, item *owner, const lhotse_entry *recording,
                     channel_list wanted, audio_source *audio) {
    const recording_source *source = find_source(run, recording, wanted, audio);
    audio->path = (listed_path){source ? source->text : "", recording->item->file,
                                .current_goes_first = true};
    if (recording->has_transforms)
        item_reject(run, owner,
                    "its recording has transforms, which only Lhotse can apply. Store "
                    "its audio first, with Lhotse's save_audios");
    else if (!source)
        item_reject(run, owner, "no one file of its recording holds its channels");
    else if (strcmp(source->type, "command") == 0)
        pipe_read(run, owner, source->text, "its source has the type \"command\": ", audio);
    else if (strcmp(source->type, "shar") == 0)
        audio->path = (listed_path){shar_member(run, owner), .list = owner->file};
    else if (strcmp(source->type, "file") != 0)
        item_reject(run, owner,
                    "its audio comes from a source of type \"%s\", and only files are read",
                    source->type);
}

/* ---- Cuts ---- */

static audio_source read_times(conversion *run, item *owner, json_t *object) {
    audio_source audio = {0};
    json_get_seconds(run, owner, object, "start", &audio.start);
    if (json_get_seconds(run, owner, object, "duration", &audio.until))
        audio.extent = UNTIL_DURATION;
    return audio;
}

static void add_audio(conversion *run, item *into, json_t *cut) {
    json_t *recording = json_object_get(cut, "recording");
    const char *type = text_of(cut, "type");
    if (*type && !name_is_in(type, "MonoCut MultiCut Cut"))
        item_reject(run, into,
                    "a %s is not a stretch of one file. Store its audio first, with "
                    "Lhotse's save_audios",
                    type);
    else if (!json_is_object(recording))
        item_reject(run, into,
                    "the cut has no recording, and Lhotse's stored features are not read");
    audio_source audio = read_times(run, into, cut);
    arena scratch = {0};
    lhotse_entry own = read_recording(run, &scratch, into, recording);
    point_at(run, into, &own, read_channels(run, json_object_get(cut, "channel")), &audio);
    arena_free(&scratch);
    item_add_audio(run, into, audio);
}

static void add_description(conversion *run, item *into, json_t *supervision) {
    static const char *const used[] = {"id", "recording_id", "start", "duration", "channel", NULL};
    for (const char *const *name = used; *name; name++)
        json_object_del(supervision, *name);
    item_add_json(run, into, NULL, json_object_get(supervision, "custom"));
    json_object_del(supervision, "custom");
    item_add_json(run, into, NULL, supervision);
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
    json_object_del(first, "text");
    add_description(run, into, first);
}

static void read_cut(conversion *run, item *into, json_t *cut) {
    add_audio(run, into, cut);
    add_supervisions(run, into, json_object_get(cut, "supervisions"));
    if (json_is_object(json_object_get(cut, "features")))
        note(run, "the cuts' stored features are left out, and their audio is read");
    json_t *custom = json_object_get(cut, "custom");
    item_add_json(run, into, json_overlaps(into, custom) ? "custom" : NULL, custom);
}

/* ---- Recordings and supervisions ---- */

static void keep(conversion *run, lhotse_entry entry, lhotse_entry **list) {
    entry.next = *list;
    *list = arena_copy(&run->arena, &entry, sizeof entry);
}

/* Until they are joined, their audio has no path. */
void lhotse_read(conversion *run, item *into, json_t *object) {
    if (is_cut(object)) {
        read_cut(run, into, object);
    } else if (is_recording(object)) {
        item_add_audio(run, into, (audio_source){0});
        keep(run, read_recording(run, &run->arena, into, object), &run->recordings);
    } else {
        item_add_audio(run, into, read_times(run, into, object));
        keep(run,
             (lhotse_entry){.item = into,
                            .recording_id = copy_of(run, object, "recording_id"),
                            .channels = read_channels(run, json_object_get(object, "channel"))},
             &run->supervisions);
        add_description(run, into, object);
    }
}

typedef struct {
    string_set ids;
    buffer entries; /* lhotse_entry *, by an id's number; NULL for an id that is repeated */
} recording_table;

static void join_supervision(conversion *run, const recording_table *table,
                             const lhotse_entry *supervision) {
    item *owner = supervision->item;
    int64_t number = string_set_find(&table->ids, supervision->recording_id);
    lhotse_entry *recording = number >= 0 && table->entries.data
                                  ? BUFFER_ITEMS(table->entries, lhotse_entry *)[number]
                                  : NULL;
    if (!recording) {
        item_reject(run, owner, "its recording \"%.200s\" is %s", supervision->recording_id,
                    number < 0 ? "in no manifest of recordings among the inputs" : "listed twice");
        return;
    }
    recording->is_supervised = true;
    point_at(run, owner, recording, supervision->channels, audio_source_of(owner->fields));
}

static void join_all(conversion *run) {
    recording_table table = {0};
    for (lhotse_entry *each = run->recordings; each; each = each->next) {
        int64_t number;
        must_have_memory(string_set_add(&table.ids, each->item->key, &number, NULL));
        if (number == BUFFER_COUNT(table.entries, void *))
            BUFFER_PUSH(&table.entries, void *, each);
        else
            BUFFER_ITEMS(table.entries, void *)[number] = NULL;
    }
    for (const lhotse_entry *each = run->supervisions; each; each = each->next)
        join_supervision(run, &table, each);
    string_set_free(&table.ids);
    buffer_free(&table.entries);
}

/* A recording that supervisions stand for is no record of its own. */
static void settle_recordings(conversion *run) {
    for (const lhotse_entry *each = run->recordings; each; each = each->next) {
        if (each->is_supervised)
            each->item->file = NULL;
        else if (run->supervisions)
            item_filter(each->item, "the recording has no supervision");
        else
            point_at(run, each->item, each, (channel_list){0}, audio_source_of(each->item->fields));
    }
    int64_t kept = 0;
    FOR_EACH_ITEM (each, run)
        if (each->file)
            BUFFER_ITEMS(run->items, item *)[kept++] = each;
    run->items.size = kept * (int64_t)sizeof(item *);
}

collate_status lhotse_join(conversion *run, collate_error *error) {
    if (!run->recordings && !run->supervisions)
        return COLLATE_OK;
    join_all(run);
    settle_recordings(run);
    /* The finder takes the items of one list at a time. */
    item_range all = items_from(run, 0);
    for (int64_t first = 0, end = 0; first < all.count; first = end) {
        while (end < all.count && all.at[end]->file == all.at[first]->file)
            end++;
        TRY(finder_resolve(run, (item_range){all.at + first, end - first}, error));
    }
    return COLLATE_OK;
}
