#include "dataset/selection.h"

#include <string.h>

#include "dataset/schema.h"

bool selection_names(const char *name, const char *field) {
    size_t length = strlen(name);
    return strncmp(field, name, length) == 0 && (field[length] == '\0' || field[length] == '.');
}

bool selection_wants(const settings *settings, const char *field) {
    for (size_t i = 0; i < settings->fields.count; i++)
        if (selection_names(settings->fields.items[i].field, field))
            return true;
    return !settings->fields.given;
}

bool selection_includes(const settings *settings, const char *field) {
    const field_user *user = settings->user;
    bool is_audio = settings->audio_field ? strcmp(field, settings->audio_field) == 0
                                          : audio_preference(field) > 0;
    if (user && ((is_audio && user->reads_audio) || user->reads(user->context, field)))
        return true;
    const char *for_the_plan[] = {settings->split_by, settings->balance, settings->sample_weights};
    for (size_t i = 0; i < COUNT_OF(for_the_plan); i++)
        if (for_the_plan[i] && strcmp(for_the_plan[i], field) == 0)
            return true;
    return selection_wants(settings, field);
}

static bool is_computed(const settings *settings, const char *name) {
    return settings->user && settings->user->gives(settings->user->context, name);
}

static collate_status select_name(const collate_field *fields, size_t count, const char *name,
                                  const settings *settings, field_choice *choices,
                                  collate_error *error) {
    bool found = is_computed(settings, name) || strcmp(name, "record_key") == 0 ||
                 strcmp(name, "record_index") == 0 || strcmp(name, "record_valid") == 0;
    for (size_t i = 0; i < count; i++)
        if (selection_names(name, fields[i].name))
            choices[i].wanted = found = true;
    int unused;
    return found ? COLLATE_OK : fields_find(fields, count, "fields", name, &unused, error);
}

static collate_status set_dtype(const collate_field *field, collate_dtype dtype,
                                field_choice *choice, collate_error *error) {
    if (field->dtype == COLLATE_TEXT)
        return FAIL(error, COLLATE_ERROR_ARGUMENT, "option dtype: field \"%s\" is text",
                    field->name);
    if (field->is_audio && !dtype_holds_samples(dtype))
        return FAIL(error, COLLATE_ERROR_ARGUMENT,
                    "option dtype: field \"%s\" is audio, which can be int16 or a float, not %s",
                    field->name, collate_dtype_name(dtype));
    choice->dtype = dtype;
    return COLLATE_OK;
}

collate_status selection_make(const collate_field *fields, size_t count, const settings *settings,
                              field_choice *choices, collate_error *error) {
    for (size_t i = 0; i < count; i++)
        choices[i] = (field_choice){!settings->fields.given,
                                    fields[i].is_audio ? COLLATE_FLOAT32 : fields[i].dtype};
    for (size_t i = 0; i < settings->fields.count; i++)
        TRY(select_name(fields, count, settings->fields.items[i].field, settings, choices, error));
    for (size_t i = 0; i < settings->dtype.count; i++) {
        const setting_item *item = &settings->dtype.items[i];
        int at;
        bool optional = is_computed(settings, item->field);
        collate_status found =
            fields_find(fields, count, "dtype", item->field, &at, optional ? NULL : error);
        if (found == COLLATE_OK)
            TRY(set_dtype(&fields[at], (collate_dtype)item->integer, &choices[at], error));
        else if (!optional)
            return found;
    }
    return COLLATE_OK;
}
