#include "writer/prepared.h"

#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "dataset/schema.h"

typedef struct idle_deriver {
    struct idle_deriver *next;
    deriver deriver;
} idle_deriver;

void preparer_start(preparer *self, const settings *settings, int64_t codec) {
    *self =
        (preparer){settings, codec, deriver_has_work(settings), .lock = PTHREAD_MUTEX_INITIALIZER};
}

void preparer_free(preparer *self) {
    for (idle_deriver *next; self->idle; self->idle = next) {
        next = self->idle->next;
        deriver_free(&self->idle->deriver);
        free(self->idle);
    }
}

const clip_origin *origin_find(origin_list origins, const settings *settings, const char *field) {
    for (size_t i = 0; i < origins.count && !setting_find(&settings->dtype, field); i++)
        if (strcmp(origins.items[i].field, field) == 0)
            return &origins.items[i];
    return NULL;
}

static void *keep_copy(prepared_record *self, const void *data, int64_t bytes) {
    void *copy = malloc((size_t)bytes + 1);
    if (!copy || buffer_append(&self->memory, &copy, sizeof copy, NULL) != COLLATE_OK) {
        free(copy);
        return NULL;
    }
    self->copied_bytes += bytes;
    return bytes > 0 ? memcpy(copy, data, (size_t)bytes) : copy;
}

static bool is_given(const collate_record *given, const collate_value *value) {
    for (size_t i = 0; i < given->value_count; i++)
        if (given->values[i].name == value->name)
            return true;
    return false;
}

/* A deriver's results last only until its next record. */
static bool copy_derived(prepared_record *self, const collate_record *given) {
    collate_record *stored = &self->stored;
    collate_value *values =
        keep_copy(self, stored->values, (int64_t)(stored->value_count * sizeof *values));
    stored->values = values;
    for (size_t i = 0; values && i < stored->value_count; i++) {
        collate_value *value = &values[i];
        if (is_given(given, value))
            continue;
        value->name = keep_copy(self, value->name, (int64_t)strlen(value->name) + 1);
        value->data =
            keep_copy(self, value->data, value_elements(value) * dtype_size(value->dtype));
        if (!value->name || !value->data)
            return false;
    }
    return values;
}

static bool derive(preparer *self, const collate_record *given, prepared_record *prepared) {
    pthread_mutex_lock(&self->lock);
    idle_deriver *own = self->idle;
    if (own)
        self->idle = own->next;
    pthread_mutex_unlock(&self->lock);
    own = own ? own : calloc(1, sizeof *own);
    if (!own)
        return false;
    log_mute(true);
    bool is_done =
        deriver_run(&own->deriver, self->settings, given, &prepared->stored, NULL) == COLLATE_OK &&
        copy_derived(prepared, given);
    log_mute(false);
    prepared->derived_rate = deriver_rate(&own->deriver);
    pthread_mutex_lock(&self->lock);
    own->next = self->idle;
    self->idle = own;
    pthread_mutex_unlock(&self->lock);
    return is_done;
}

static bool code(const preparer *self, origin_list origins, prepared_record *prepared) {
    const settings *settings = self->settings;
    const collate_record *stored = &prepared->stored;
    prepared->coded = calloc(stored->value_count + 1, sizeof *prepared->coded);
    const collate_value *main_audio = record_find_audio(stored, settings->audio_field);
    for (size_t i = 0; prepared->coded && self->codec != CODEC_RAW && i < stored->value_count;
         i++) {
        const collate_value *value = &stored->values[i];
        int rate =
            value->sample_rate ? value->sample_rate : (int)size_max(settings->sample_rate, 0);
        if ((value == main_audio || setting_find(&settings->audio_fields, value->name)) &&
            rate > 0 && dtype_holds_samples(value->dtype) && value->ndim > 0 && value->ndim <= 2 &&
            coding_run(self->codec, value, rate, origin_find(origins, settings, value->name),
                       &prepared->coded[i], NULL) != COLLATE_OK)
            return false;
    }
    return prepared->coded;
}

prepared_record *preparer_run(preparer *self, const collate_record *given, origin_list origins) {
    if (!preparer_has_work(self))
        return NULL;
    prepared_record *prepared = calloc(1, sizeof *prepared);
    if (!prepared)
        return NULL;
    *prepared = (prepared_record){*given, .derived_rate = -1};
    if ((!self->derives || derive(self, given, prepared)) && code(self, origins, prepared))
        return prepared;
    prepared_free(prepared);
    return NULL;
}

int64_t prepared_bytes(const prepared_record *self) {
    int64_t bytes = self ? self->copied_bytes : 0;
    for (size_t i = 0; self && i < self->stored.value_count; i++)
        bytes += self->coded[i].bytes.capacity;
    return bytes;
}

void prepared_free(prepared_record *self) {
    if (!self)
        return;
    for (size_t i = 0; self->coded && i < self->stored.value_count; i++)
        coded_value_free(&self->coded[i]);
    for (int64_t i = 0; i < BUFFER_COUNT(self->memory, void *); i++)
        free(BUFFER_ITEMS(self->memory, void *)[i]);
    buffer_free(&self->memory);
    free(self->coded);
    free(self);
}
