#include "writer/audio_fields.h"

#include <inttypes.h>

#include "base/convert.h"
#include "base/log.h"
#include "dataset/selection.h"

typedef struct {
    collate_value value; /* the current record's, as it is stored */
    buffer narrowed;     /* its samples as int16 */
    coded_value coded;
    int rate;            /* the current record's, or 0 */
    int64_t rate_record; /* the first record that had a sample rate */
} audio_state;

static audio_state *state_at(const audio_fields *self, size_t field) {
    return &BUFFER_ITEMS(self->states, audio_state)[field];
}

void audio_fields_free(audio_fields *self) {
    for (int64_t i = 0; i < BUFFER_COUNT(self->states, audio_state); i++) {
        buffer_free(&state_at(self, (size_t)i)->narrowed);
        coded_value_free(&state_at(self, (size_t)i)->coded);
    }
    buffer_free(&self->states);
    buffer_free(&self->coded);
}

/* The items of a per-field option that name stored fields. They borrow their names. */
static collate_status list_stored(const settings *settings, setting_list *list, buffer *items,
                                  collate_error *error) {
    for (size_t i = 0; i < list->count; i++)
        if (selection_wants(settings, list->items[i].field))
            TRY(buffer_append(items, &list->items[i], sizeof *list->items, error));
    list->items = BUFFER_ITEMS(*items, setting_item);
    list->count = (size_t)BUFFER_COUNT(*items, setting_item);
    return COLLATE_OK;
}

collate_status audio_fields_settle(audio_fields *self, schema *schema, const settings *settings,
                                   collate_error *error) {
    while (BUFFER_COUNT(self->coded, void *) <= (int64_t)schema->count) {
        TRY(buffer_append(&self->states, &(audio_state){0}, sizeof(audio_state), error));
        TRY(buffer_append(&self->coded, &(void *){NULL}, sizeof(void *), error));
    }
    struct settings stored = *settings;
    buffer further = {0}, rates = {0};
    collate_status status = list_stored(&stored, &stored.audio_fields, &further, error);
    if (status == COLLATE_OK)
        status = list_stored(&stored, &stored.field_rate, &rates, error);
    if (status == COLLATE_OK)
        status = fields_put_on_clock(schema->fields, schema->count, &stored, &schema->audio, error);
    buffer_free(&further);
    buffer_free(&rates);
    return status;
}

/* `*rate` is what the record has so far, or 0, and `stated` is what an option says, or 0. */
static collate_status apply_stated_rate(const char *option, int stated, int *rate,
                                        collate_error *error) {
    if (stated && *rate && *rate != stated)
        return FAIL(error, COLLATE_ERROR_RECORD, "its audio is at %d Hz, but the option %s is %d",
                    *rate, option, stated);
    if (stated)
        *rate = stated;
    return COLLATE_OK;
}

/* Finds the current record's rate in one audio field. The main field's comes first. */
static collate_status find_rate(const audio_fields *self, const index_builder *builder,
                                const settings *settings, size_t position,
                                const collate_value *const *values, collate_error *error) {
    const schema *schema = &builder->schema;
    const collate_field *field = &schema->fields[position];
    audio_state *state = state_at(self, position);
    bool is_main = (int)position == schema->audio, may_vary = builder->codec >= CODEC_KEEP;
    state->rate =
        is_main ? schema_rate_of(schema, values) : schema_further_rate_of(schema, position, values);
    TRY(apply_stated_rate("field_rate", (int)field->rate, &state->rate, error));
    if (is_main && settings->sample_rate != UNSET)
        TRY(apply_stated_rate("sample_rate", (int)settings->sample_rate, &state->rate, error));
    if (state->rate == 0 && !is_main)
        state->rate = state_at(self, (size_t)schema->audio)->rate;
    else if (state->rate == 0 && !may_vary)
        state->rate = field->sample_rate;
    if (field->sample_rate && state->rate && state->rate != field->sample_rate && !may_vary)
        return FAIL(error, COLLATE_ERROR_RECORD,
                    "its audio is at %d Hz, but that of record \"%s\" is at %d Hz. Resample to one "
                    "rate (--sample-rate)",
                    state->rate, string_set_at(&builder->keys, state->rate_record),
                    field->sample_rate);
    return COLLATE_OK;
}

static collate_status narrow_audio(audio_state *state, collate_error *error) {
    collate_value *audio = &state->value;
    int64_t count = value_elements(audio);
    if (audio->dtype == COLLATE_INT16)
        return COLLATE_OK;
    TRY(buffer_reserve(&state->narrowed, 2 * count, error));
    int16_t *samples = BUFFER_ITEMS(state->narrowed, int16_t);
    if (count == 0 || convert_losslessly_to_int16(samples, audio->data, audio->dtype, count)) {
        audio->dtype = COLLATE_INT16;
        audio->data = samples;
    }
    return COLLATE_OK;
}

static collate_status code_audio(audio_fields *self, int64_t codec, const settings *settings,
                                 size_t position, const incoming_record *record,
                                 collate_error *error) {
    audio_state *state = state_at(self, position);
    const collate_value *value = record->values[position];
    const prepared_record *prepared = record->prepared;
    const coded_value **coded = &BUFFER_ITEMS(self->coded, const coded_value *)[position];
    *coded = prepared ? &prepared->coded[value - prepared->stored.values] : NULL;
    if (*coded && (*coded)->form.codec && (*coded)->form.sample_rate == state->rate)
        return COLLATE_OK;
    *coded = &state->coded;
    return coding_run(codec, value, state->rate,
                      origin_find(record->origins, settings, value->name), &state->coded, error);
}

static collate_status examine(audio_fields *self, const index_builder *builder,
                              const settings *settings, size_t position,
                              const incoming_record *record, collate_error *error) {
    collate_status status = find_rate(self, builder, settings, position, record->values, error);
    if (status == COLLATE_OK && builder->codec != CODEC_RAW)
        status = code_audio(self, builder->codec, settings, position, record, error);
    if (status != COLLATE_OK && (int)position != builder->schema.audio)
        error_prefix(error, "field \"%s\"", builder->schema.fields[position].name);
    return status;
}

collate_status audio_fields_take(audio_fields *self, index_builder *builder,
                                 const settings *settings, incoming_record *record,
                                 collate_error *error) {
    schema *schema = &builder->schema;
    if (schema->audio < 0)
        return COLLATE_OK;
    TRY(examine(self, builder, settings, (size_t)schema->audio, record, error));
    for (size_t i = 0; i < schema->count; i++)
        if (schema->fields[i].is_audio && (int)i != schema->audio)
            TRY(examine(self, builder, settings, i, record, error));
    for (size_t i = 0; i < schema->count; i++) {
        if (!schema->fields[i].is_audio)
            continue;
        audio_state *state = state_at(self, i);
        if (schema->fields[i].sample_rate == 0) {
            schema->fields[i].sample_rate = state->rate;
            state->rate_record = schema->records;
        }
        if (builder->codec != CODEC_RAW) {
            coding_tally_add(&self->tally,
                             &BUFFER_ITEMS(self->coded, const coded_value *)[i]->tally);
            continue;
        }
        state->value = *record->values[i];
        TRY(narrow_audio(state, error));
        record->values[i] = &state->value;
    }
    return COLLATE_OK;
}

/* One such sample spreads to all of its frames, to every statistic and to the loss. */
void audio_fields_warn_of_nan(const settings *settings, const collate_record *given,
                              const char *key) {
    const collate_value *main_audio = record_find_audio(given, settings->audio_field);
    for (size_t i = 0; i < given->value_count; i++) {
        const collate_value *audio = &given->values[i];
        if (audio != main_audio && !setting_find(&settings->audio_fields, audio->name))
            continue;
        int64_t at = find_non_finite(audio->data, audio->dtype, value_elements(audio));
        if (at >= 0)
            log_message(COLLATE_LOG_WARNING,
                        "record \"%s\", field \"%s\": sample %" PRId64 " is NaN or infinite", key,
                        audio->name, at / size_product(audio->shape + 1, audio->ndim - 1));
    }
}
