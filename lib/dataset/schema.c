#include "dataset/schema.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/convert.h"
#include "base/suggest.h"
#include "base/text.h"

#define BAD_RECORD(error, ...) FAIL(error, COLLATE_ERROR_RECORD, __VA_ARGS__)

int fields_position(const collate_field *fields, size_t count, const char *name) {
    for (size_t i = 0; i < count; i++)
        if (strcmp(fields[i].name, name) == 0)
            return (int)i;
    return -1;
}

int fields_find_audio(const collate_field *fields, size_t count, const char *audio_field) {
    int audio = -1;
    for (size_t i = 0; i < count; i++)
        if (fields[i].is_audio && (!audio_field || strcmp(fields[i].name, audio_field) == 0))
            audio = (int)i;
    return audio;
}

int fields_main_array(const collate_field *fields, size_t count, int audio) {
    int chosen = audio;
    int64_t most = -1;
    for (size_t i = 0; i < count && audio < 0; i++) {
        int64_t elements = size_mul(fields[i].total_length, field_width(&fields[i]));
        if (fields[i].ndim > 0 && elements > most) {
            most = elements;
            chosen = (int)i;
        }
    }
    return chosen;
}

collate_status fields_find(const collate_field *fields, size_t count, const char *option,
                           const char *name, int *position, collate_error *error) {
    *position = fields_position(fields, count, name);
    if (*position >= 0)
        return COLLATE_OK;
    suggestion meant = {.word = name};
    for (size_t i = 0; i < count; i++)
        suggest_offer(&meant, fields[i].name);
    error_set(error, COLLATE_ERROR_ARGUMENT, "option %s: there is no field \"%s\".", option, name);
    if (meant.best)
        error_append(error, " Did you mean \"%s\"?", meant.best);
    for (size_t i = 0; !meant.best && i < count; i++)
        error_append(error, "%s \"%s\"", i ? "," : " The fields are", fields[i].name);
    return COLLATE_ERROR_ARGUMENT;
}

static bool holds_samples(const collate_field *field, int64_t most_channels) {
    return dtype_holds_samples(field->dtype) &&
           (field->ndim == 1 || (field->ndim == 2 && field->shape[1] <= most_channels));
}

collate_status fields_mark_audio(collate_field *fields, size_t count, const char *audio_field,
                                 int *audio, collate_error *error) {
    *audio = -1;
    if (audio_field) {
        TRY(fields_find(fields, count, "audio_field", audio_field, audio, error));
        if (!holds_samples(&fields[*audio], INT64_MAX))
            return FAIL(error, COLLATE_ERROR_ARGUMENT,
                        "option audio_field: \"%s\" is not an array of int16 or float samples, "
                        "[N] or [N, channels]",
                        audio_field);
    }
    int best = 0;
    for (size_t i = 0; i < count && !audio_field; i++) {
        if (audio_preference(fields[i].name) > best && holds_samples(&fields[i], MOST_CHANNELS)) {
            best = audio_preference(fields[i].name);
            *audio = (int)i;
        }
    }
    if (*audio >= 0)
        fields[*audio].is_audio = true;
    return COLLATE_OK;
}

static collate_status set_rate(collate_field *field, double rate, collate_error *error) {
    if (!(rate >= 0 && rate <= INT32_MAX))
        return REFUSE(error,
                      "option field_rate: field \"%s\" cannot have %g rows a second. Give a "
                      "positive number, or 0 if it does not run along time",
                      field->name, rate);
    if (rate > 0 && field->ndim == 0)
        return REFUSE(error,
                      "option field_rate: field \"%s\" is not an array, so it has no rows. Leave "
                      "it out of the option",
                      field->name);
    field->has_rate = true;
    field->rate = rate;
    return COLLATE_OK;
}

/* The rows of audio are its samples, so its two rates are one. */
static collate_status match_rates(collate_field *field, collate_error *error) {
    if (!field->is_audio || field->rate == 0)
        return COLLATE_OK;
    if (field->sample_rate && field->rate != field->sample_rate)
        return REFUSE(error,
                      "option field_rate: the audio in field \"%s\" is at %d Hz, not %g. Leave it "
                      "out of the option, or resample with `collate-convert --sample-rate`",
                      field->name, field->sample_rate, field->rate);
    if (field->rate != floor(field->rate))
        return REFUSE(error,
                      "option field_rate: field \"%s\" is audio, so its rate must be a whole "
                      "number of Hz, not %g",
                      field->name, field->rate);
    field->sample_rate = (int)field->rate;
    return COLLATE_OK;
}

collate_status fields_mark_further_audio(collate_field *fields, size_t count,
                                         const settings *settings, int *audio,
                                         collate_error *error) {
    for (size_t i = 0; i < settings->audio_fields.count; i++) {
        int at;
        TRY(fields_find(fields, count, "audio_fields", settings->audio_fields.items[i].field, &at,
                        error));
        if (!holds_samples(&fields[at], INT64_MAX))
            return REFUSE(error,
                          "option audio_fields: \"%s\" is not an array of int16 or float samples, "
                          "[N] or [N, channels]",
                          fields[at].name);
        fields[at].is_audio = true;
        if (*audio < 0)
            *audio = at;
    }
    return COLLATE_OK;
}

collate_status fields_put_on_clock(collate_field *fields, size_t count, const settings *settings,
                                   int *audio, collate_error *error) {
    TRY(fields_mark_further_audio(fields, count, settings, audio, error));
    for (size_t i = 0; i < settings->field_rate.count; i++) {
        const setting_item *item = &settings->field_rate.items[i];
        int at;
        TRY(fields_find(fields, count, "field_rate", item->field, &at, error));
        TRY(set_rate(&fields[at], item->real, error));
    }
    for (size_t i = 0; i < count; i++)
        TRY(match_rates(&fields[i], error));
    return COLLATE_OK;
}

void fields_share_rate(collate_field *fields, size_t count, int audio) {
    for (size_t i = 0; i < count && audio >= 0; i++)
        if (fields[i].is_audio && fields[i].sample_rate == 0)
            fields[i].sample_rate = fields[audio].sample_rate;
}

const collate_value *record_find_audio(const collate_record *record, const char *audio_field) {
    const collate_value *found = NULL;
    for (size_t i = 0; i < record->value_count; i++) {
        const collate_value *value = &record->values[i];
        collate_field field = {.dtype = value->dtype, .ndim = value->ndim};
        field.shape[1] = value->shape[1];
        if (audio_field && strcmp(value->name, audio_field) == 0)
            return value;
        if (!audio_field && holds_samples(&field, MOST_CHANNELS) &&
            audio_preference(value->name) > (found ? audio_preference(found->name) : 0))
            found = value;
    }
    return found;
}

collate_status field_check_name(const char *name, collate_error *error) {
    if (!*name || !text_is_utf8(name) || strchr(name, '/') || strcmp(name, ".") == 0)
        return BAD_RECORD(error,
                          "a field's name must be UTF-8 without \"/\", and not empty or \".\"");
    if (strcmp(name, "record_key") == 0 || strcmp(name, "record_index") == 0 ||
        strcmp(name, "record_valid") == 0)
        return BAD_RECORD(error, "every batch has a tensor of this name; rename the field");
    return COLLATE_OK;
}

static collate_status check_value(const collate_value *value, collate_error *error) {
    if (!collate_dtype_name(value->dtype))
        return BAD_RECORD(error, "unknown element type %d", (int)value->dtype);
    int most_dims = value->dtype == COLLATE_TEXT ? 0 : COLLATE_MAX_DIMS - 1;
    if (value->ndim < 0 || value->ndim > most_dims)
        return BAD_RECORD(error, "%s can have 0 to %d dimensions, not %d",
                          collate_dtype_name(value->dtype), most_dims, value->ndim);
    if (size_mul(value_elements(value), 8) == SIZE_HUGE ||
        size_mul(size_product(value->shape + 1, value->ndim - 1), 8) == SIZE_HUGE)
        return BAD_RECORD(error, "its shape is negative or too large");
    if (!value->data && value_elements(value) > 0)
        return BAD_RECORD(error, "its data is NULL");
    if (value->dtype == COLLATE_TEXT && !text_is_utf8(value->data))
        return BAD_RECORD(error, "the text is not UTF-8");
    if (value->sample_rate < 0)
        return BAD_RECORD(error, "its sample rate is negative");
    return COLLATE_OK;
}

static const char *kind_of(collate_dtype dtype, int ndim) {
    return dtype == COLLATE_TEXT ? "text" : ndim == 0 ? "a number" : "an array";
}

static void append_shape(collate_error *error, const int64_t *shape, int ndim) {
    error_append(error, "[T");
    for (int i = 1; i < ndim; i++)
        error_append(error, ", %" PRId64, shape[i]);
    error_append(error, "]");
}

/* An empty array has no say in type or shape: NumPy makes an empty list float64 [0]. */
static collate_status check_match(const collate_field *field, const collate_value *value,
                                  collate_error *error) {
    const char *kind = kind_of(value->dtype, value->ndim);
    const char *earlier = kind_of(field->dtype, field->ndim);
    if (strcmp(kind, earlier) != 0)
        return BAD_RECORD(error, "it is %s here, but %s in earlier records", kind, earlier);
    if (value->ndim == 0 || value->shape[0] == 0)
        return COLLATE_OK;
    if (field->is_audio && !dtype_holds_samples(value->dtype))
        return BAD_RECORD(error, "audio must be int16 or float, not %s",
                          collate_dtype_name(value->dtype));
    if (field->total_length == 0 ||
        (value->ndim == field->ndim &&
         memcmp(value->shape + 1, field->shape + 1, (size_t)(field->ndim - 1) * 8) == 0))
        return COLLATE_OK;
    error_set(error, COLLATE_ERROR_RECORD, "its shape is ");
    append_shape(error, value->shape, value->ndim);
    error_append(error, " here, but ");
    append_shape(error, field->shape, field->ndim);
    error_append(error, " in earlier records; only the first axis may vary");
    return COLLATE_ERROR_RECORD;
}

static void take_type(collate_field *field, const collate_value *value) {
    field->dtype = value->dtype;
    field->ndim = value->ndim;
    for (int i = 1; i < COLLATE_MAX_DIMS; i++)
        field->shape[i] = i < value->ndim ? value->shape[i] : 0;
}

static collate_status settle(schema *schema, const collate_record *record, const char *audio_field,
                             collate_error *error) {
    schema_free(schema);
    schema->fields = calloc(record->value_count + 1, sizeof *schema->fields);
    if (!schema->fields)
        return FAIL_MEMORY(error);
    for (size_t i = 0; i < record->value_count; i++) {
        int64_t position;
        TRY(string_set_add(&schema->names, record->values[i].name, &position, error));
        take_type(&schema->fields[position], &record->values[i]);
    }
    schema->count = (size_t)schema->names.count;
    for (size_t i = 0; i < schema->count; i++)
        schema->fields[i].name = string_set_at(&schema->names, (int64_t)i);
    return fields_mark_audio(schema->fields, schema->count, audio_field, &schema->audio, error);
}

static collate_status place(const schema *schema, const collate_value *value,
                            const collate_value **ordered, collate_error *error) {
    int64_t position = string_set_find(&schema->names, value->name);
    if (position < 0)
        return BAD_RECORD(error, "earlier records do not have it");
    if (ordered[position])
        return BAD_RECORD(error, "it is given twice");
    ordered[position] = value;
    if (schema->records == 0)
        TRY(field_check_name(value->name, error));
    return check_match(&schema->fields[position], value, error);
}

static collate_status in_field(const char *name, collate_status status, collate_error *error) {
    if (status != COLLATE_OK)
        error_prefix(error, "field \"%s\"", name);
    return status;
}

collate_status schema_check(schema *schema, const collate_record *record, const char *audio_field,
                            buffer *ordered, collate_error *error) {
    if (record->key && !text_is_utf8(record->key))
        return BAD_RECORD(error, "the key is not UTF-8");
    for (size_t i = 0; i < record->value_count; i++) {
        if (!record->values || !record->values[i].name)
            return BAD_RECORD(error, "value %zu has no name", i);
        TRY(in_field(record->values[i].name, check_value(&record->values[i], error), error));
    }
    if (schema->records == 0)
        TRY(settle(schema, record, audio_field, error));

    size_t bytes = schema->count * sizeof(void *);
    TRY(buffer_reserve(ordered, (int64_t)bytes, error));
    const collate_value **values = memset(ordered->data, 0, bytes);
    for (size_t i = 0; i < record->value_count; i++)
        TRY(in_field(record->values[i].name, place(schema, &record->values[i], values, error),
                     error));
    for (size_t i = 0; i < schema->count; i++)
        if (!values[i])
            return BAD_RECORD(error, "field \"%s\" is missing, but earlier records have it",
                              schema->fields[i].name);
    return COLLATE_OK;
}

int64_t value_length(const collate_value *value) {
    if (value->dtype == COLLATE_TEXT)
        return (int64_t)strlen(value->data);
    return value->ndim == 0 ? 1 : value->shape[0];
}

void schema_note(collate_field *field, const collate_value *value) {
    int64_t length = value_length(value);
    if (length == 0)
        return;
    if (field->total_length == 0)
        take_type(field, value);
    field->dtype = dtype_promote(field->dtype, value->dtype);
    field->shape[0] = size_max(field->shape[0], length);
    field->total_length = size_add(field->total_length, length);
}

void schema_free(schema *self) {
    free(self->fields);
    string_set_free(&self->names);
    *self = (schema){0};
}

/* Only a field that is nearer than `nearest` counts. */
static int stated_rate(const schema *schema, const collate_value *audio, int nearest,
                       const collate_value *const *values) {
    int rate = audio->sample_rate;
    for (size_t i = 0; i < schema->count && audio->sample_rate == 0; i++) {
        const collate_value *value = values[i];
        int nearness = rate_nearness(value->name, audio->name);
        if (value->ndim > 0 || value->dtype == COLLATE_TEXT || nearness <= nearest)
            continue;
        int stated = rate_from_number(
            element_as_double(element_load(value->data, value->dtype, 0), value->dtype));
        nearest = stated ? nearness : nearest;
        rate = stated ? stated : rate;
    }
    return rate;
}

int schema_rate_of(const schema *schema, const collate_value *const *values) {
    return stated_rate(schema, values[schema->audio], NO_RATE, values);
}

int schema_further_rate_of(const schema *schema, size_t field, const collate_value *const *values) {
    return stated_rate(schema, values[field], RATE_ELSEWHERE, values);
}
