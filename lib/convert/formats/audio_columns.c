/* Manifests with more than one column of audio files, such as noisy and clean. The reader has made
 * one column the audio. If more hold audio files, each becomes audio under its own name. */
#include <string.h>

#include "convert/finder.h"
#include "convert/formats/manifest.h"
#include "convert/names.h"
#include "convert/roles.h"

enum { MOST_SEARCHES = 100 }; /* for the files of a column, which may not exist at all */

/* A column that names audio files, or is said to. */
typedef struct candidate {
    struct candidate *next;
    const char *name;
    bool is_audio;
    int64_t searches;
    bool has_file; /* of which one at least exists */
} candidate;

typedef struct {
    conversion *conversion;
    const char *path;
    int64_t row_count;
    candidate *columns; /* in the order in which they were met */
    bool has_further;   /* a column is audio that the reader left as text */
} manifest;

static candidate *find_column(const manifest *self, const char *name) {
    candidate *found = self->columns;
    while (found && strcmp(found->name, name) != 0)
        found = found->next;
    return found;
}

static bool is_audio_column(const manifest *self, const char *name) {
    const candidate *found = find_column(self, name);
    return found && found->is_audio;
}

static candidate *add_column(manifest *self, const char *name) {
    candidate **link = &self->columns;
    while (*link && strcmp((*link)->name, name) != 0)
        link = &(*link)->next;
    if (!*link) {
        *link = ARENA_NEW(&self->conversion->arena, candidate);
        (*link)->name = name;
    }
    return *link;
}

/* Tables often give a file twice, or the name that it once had. Neither is a second recording. */
static void look_for_file(const manifest *self, listed_path taken, const char *text,
                          candidate *column) {
    conversion *run = self->conversion;
    listed_path listed = taken;
    listed.text = text;
    arena scratch = {0};
    /* A list whose own paths need no search does not mean some file of that name further away. */
    bool may_search = column->searches++ < MOST_SEARCHES &&
                      (run->request.root || !finder_locate(run, &scratch, taken, 0));
    int64_t list_length = may_search ? self->row_count : 0;
    const char *own = finder_locate(run, &scratch, listed, list_length);
    if (own) {
        const char *other = finder_locate(run, &scratch, taken, list_length);
        column->has_file = true;
        column->is_audio = !other || (strcmp(own, other) != 0 && !paths_are_one_file(own, other));
    }
    arena_free(&scratch);
}

static void examine_row(manifest *self, const field *audio) {
    conversion *run = self->conversion;
    const audio_source *source = audio->data;
    const char *chosen = run->request.audio_field;
    add_column(self, source->column)->is_audio = true;
    for (const field *each = audio->next; each; each = each->next) {
        if (each->dtype != COLLATE_TEXT)
            continue;
        bool is_named =
            roles_name_audio(run, each->name) || (chosen && strcmp(each->name, chosen) == 0);
        if (!is_named && (run->request.has_one_audio_column || !name_is_only_audio(each->data)))
            continue;
        candidate *column = add_column(self, each->name);
        column->is_audio |= is_named;
        if (!column->is_audio)
            look_for_file(self, source->path, each->data, column);
        self->has_further |= column->is_audio;
    }
}

/* Says what became of the columns, and chooses the main one. */
static collate_status take_columns(const manifest *self, collate_error *error) {
    conversion *run = self->conversion;
    const char *names = "", *first = NULL;
    for (const candidate *each = self->columns; each; each = each->next) {
        if (!each->is_audio)
            continue;
        if (strchr(each->name, ','))
            return FAIL(error, COLLATE_ERROR_DATA,
                        "the name of the column \"%s\" has a comma, which audio_fields cannot "
                        "list. Rename it",
                        each->name);
        if (!first)
            first = each->name;
        roles_add_audio(run, each->name);
        names = arena_format(&run->arena, "%s%s\"%s\"", names, *names ? ", " : "", each->name);
    }
    if (!run->main_audio || !is_audio_column(self, run->main_audio)) {
        if (run->request.audio_field)
            return REFUSE(error, "--audio-field: \"%s\" is not among its columns of audio, %s",
                          run->request.audio_field, names);
        TRY(roles_add_main_audio(run, first, error));
    }
    note(run,
         "%s: the columns %s are audio fields, and \"%s\" is the main one. --audio-field=NAME "
         "chooses another",
         self->path, names, run->main_audio);
    return COLLATE_OK;
}

static void convert_row(const manifest *self, item *row, field *audio) {
    conversion *run = self->conversion;
    const audio_source taken = *(const audio_source *)audio->data;
    audio->name = taken.column;
    for (field *each = audio; each; each = each->next) {
        if (!is_audio_column(self, each->name))
            continue;
        audio_source source = taken;
        if (each != audio)
            source.path.text = each->dtype == COLLATE_TEXT ? each->data : "";
        if (!*source.path.text) {
            item_reject(run, row, "its \"%s\" names no audio file", each->name);
            return;
        }
        field_replace(each, field_of_audio(run, source));
        if (each != audio && row->longer_keys[0] && strcmp(each->name, run->main_audio) == 0) {
            row->key = NULL;
            item_name_after_file(run, row, source.path.text, &source);
        }
    }
}

collate_status audio_columns_settle(conversion *run, const char *path, item_range rows,
                                    collate_error *error) {
    manifest self = {.conversion = run, .path = path, .row_count = rows.count};
    for (int64_t i = 0; i < rows.count; i++)
        if (manifest_audio(rows.at[i]))
            examine_row(&self, rows.at[i]->fields);
    for (const candidate *each = self.columns; each; each = each->next)
        if (!each->is_audio && !each->has_file)
            note(run,
                 "%s: none of the files that \"%s\" names was found, so it stays text. "
                 "--audio-fields=%s makes it audio",
                 path, each->name, each->name);
    if (!self.has_further)
        return COLLATE_OK;
    TRY(take_columns(&self, error));
    for (int64_t i = 0; i < rows.count; i++)
        if (manifest_audio(rows.at[i]))
            convert_row(&self, rows.at[i], rows.at[i]->fields);
    return COLLATE_OK;
}
