#include "convert/roles.h"

#include <string.h>

const role *roles_find(const conversion *run, const char *name) {
    const role *found = run->roles;
    while (found && strcmp(found->field, name) != 0)
        found = found->next;
    return found;
}

bool roles_name_audio(const conversion *run, const char *name) {
    const role *found = roles_find(run, name);
    return found && found->is_audio;
}

/* A new one goes last, since the first of audio_fields may become the main audio. */
static role *role_of(conversion *run, const char *name) {
    role **link = &run->roles;
    while (*link && strcmp((*link)->field, name) != 0)
        link = &(*link)->next;
    if (!*link) {
        *link = ARENA_NEW(&run->arena, role);
        (*link)->field = name;
    }
    return *link;
}

void roles_add_audio(conversion *run, const char *name) {
    role_of(run, name)->is_audio = true;
}

void roles_take_options(conversion *run, const settings *settings) {
    run->main_audio = settings->audio_field;
    for (size_t i = 0; i < settings->audio_fields.count; i++)
        roles_add_audio(run, settings->audio_fields.items[i].field);
    for (size_t i = 0; i < settings->field_rate.count; i++) {
        role *own = role_of(run, settings->field_rate.items[i].field);
        own->has_rate = true;
        own->rate = settings->field_rate.items[i].real;
    }
}

collate_status roles_add_main_audio(conversion *run, const char *name, collate_error *error) {
    if (!run->main_audio)
        run->main_audio = name;
    if (run->request.audio_field || strcmp(run->main_audio, name) == 0)
        return COLLATE_OK;
    return FAIL(error, COLLATE_ERROR_DATA,
                "its main audio field is \"%s\", but that of an earlier input is \"%s\". Choose "
                "one with --audio-field",
                name, run->main_audio);
}

collate_status roles_add_rate(conversion *run, const char *path, const char *name, double rate,
                              collate_error *error) {
    role *own = role_of(run, name);
    if (!own->has_rate) {
        own->has_rate = true;
        own->rate = rate;
        own->rate_origin = path;
    }
    if (!own->rate_origin || own->rate == rate)
        return COLLATE_OK;
    return FAIL(error, COLLATE_ERROR_DATA,
                "field \"%s\" has %g rows a second, but %g in %s. If one is right for both, give "
                "--field-rate=%s:RATE",
                name, rate, own->rate, own->rate_origin, name);
}

collate_status roles_check(const conversion *run, const column *values, collate_error *error) {
    const role *own = roles_find(run, values->name);
    if (!own)
        return COLLATE_OK;
    bool any_is_audio = false;
    FOR_EACH_ENTRY (each, values)
        any_is_audio |= each->field->is_audio;
    if (own->is_audio && !any_is_audio)
        return REFUSE(error,
                      "--audio-fields: \"%s\" is not audio: a file, or an array of int16 or float "
                      "samples in up to %d channels. Leave it out of the option",
                      values->name, MOST_CHANNELS);
    FOR_EACH_ENTRY (each, values) {
        const field *value = each->field;
        if (own->is_audio && !value->is_audio && value->ndim > 0 && !value->shape)
            return FAIL(error, COLLATE_ERROR_DATA,
                        "%s: field \"%s\" is not marked as audio, as it is in another input. If it "
                        "is audio, give --audio-fields=%s",
                        each->item->file, values->name, values->name);
        if (own->rate_origin && !value->has_rate)
            return FAIL(error, COLLATE_ERROR_DATA,
                        "%s: field \"%s\" has no rate, but %g rows a second in %s. If that is "
                        "right for both, give --field-rate=%s:%.17g",
                        each->item->file, values->name, own->rate, own->rate_origin, values->name,
                        own->rate);
    }
    return COLLATE_OK;
}

/* As the writer chooses: by its name, or else the first of audio_fields. */
static const char *main_audio_of(const conversion *run, const item *record) {
    const char *found = NULL;
    for (const field *each = record->fields; each; each = each->next)
        if (each->is_audio && audio_preference(each->name) > (found ? audio_preference(found) : 0))
            found = each->name;
    for (const role *each = run->roles; each && !found; each = each->next)
        if (each->is_audio && item_find(record, each->field))
            found = each->field;
    return found;
}

void roles_settle_main_audio(conversion *run) {
    if (run->main_audio || !run->roles)
        return;
    FOR_EACH_ITEM (each, run) {
        if (each->problem)
            continue;
        run->main_audio = main_audio_of(run, each);
        return;
    }
}

/* Resampling keeps the seconds, so it changes no rate but that of the audio itself. */
static double stored_rate(const conversion *run, const role *own) {
    bool is_audio = own->is_audio || (run->main_audio && strcmp(own->field, run->main_audio) == 0);
    if (is_audio && own->rate > 0 && run->request.sample_rate > 0)
        return run->request.sample_rate;
    return own->rate;
}

collate_status roles_set_options(conversion *run, collate_options *options, collate_error *error) {
    const char *names = "";
    for (const role *each = run->roles; each; each = each->next) {
        if (each->is_audio)
            names = arena_format(&run->arena, "%s,%s", names, each->field);
        if (each->has_rate)
            TRY(collate_options_set(
                options, "field_rate",
                arena_format(&run->arena, "%s:%.17g", each->field, stored_rate(run, each)), error));
    }
    if (run->main_audio)
        TRY(collate_options_set(options, "audio_field", run->main_audio, error));
    return *names ? collate_options_set(options, "audio_fields", names + 1, error) : COLLATE_OK;
}
