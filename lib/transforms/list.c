/* The list of transforms: from the options to their keys, and what it means for a dataset's fields
 * and for a saved state. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/json_build.h"
#include "base/suggest.h"
#include "base/text.h"
#include "plan/state.h"
#include "transforms/table.h"

static const char *name_of(const transform_type *type) {
    return type->info.topic;
}

static collate_status create(const transform_type *type, transform **made, collate_error *error) {
    transform *self = *made = calloc(1, type->size);
    if (!self)
        return FAIL_MEMORY(error);
    *self = (transform){.type = type,
                        .purpose = type->purpose,
                        .draws = type->draws,
                        .draw_width = 1,
                        .input_field = -1,
                        .node = -1};
    const option *key;
    for (size_t i = 0; (key = transform_key_at(type, i)); i++)
        option_reset(key, self);
    return COLLATE_OK;
}

static void destroy(transform *self) {
    const option *key;
    for (size_t i = 0; self && (key = transform_key_at(self->type, i)); i++)
        option_clear(key, self);
    free(self);
}

static void append(pipeline *self, transform *added) {
    added->position = self->transform_count;
    self->transforms[self->transform_count++] = added;
}

void pipeline_free(pipeline *self) {
    pipeline_free_nodes(self);
    for (int i = 0; i < self->transform_count; i++)
        destroy(self->transforms[i]);
    *self = (pipeline){0};
}

/* Keys share their parser and some checks with options, whose messages begin with that word. */
static collate_status at_place(const transform *self, collate_status status, collate_error *error) {
    static const char word[] = "option ";
    if (status == COLLATE_OK || self->option || !error)
        return status;
    if (strncmp(error->message, word, strlen(word)) == 0) {
        collate_error shared = *error;
        error_set(error, status, "key %s", shared.message + strlen(word));
    }
    error_prefix(error, "%s", self->place);
    return status;
}

/* ---- Reading the option ------------------------------------------------------------------- */

static collate_status find_type(const json_t *item, const transform_type **type,
                                collate_error *error) {
    const char *name = json_string_value(json_object_get(item, "type"));
    if (!name)
        return REFUSE(
            error, "expected an object with a type, such as {\"type\": \"crop\", \"seconds\": 2}");
    suggestion meant = {.word = name};
    for (size_t i = 0; (*type = transform_type_at(i)); i++) {
        if (strcmp(name, name_of(*type)) == 0)
            return COLLATE_OK;
        suggest_offer(&meant, name_of(*type));
    }
    error_set(error, COLLATE_ERROR_ARGUMENT, "unknown type \"%s\".", name);
    if (meant.best)
        error_append(error, " Did you mean \"%s\"?", meant.best);
    for (size_t i = 0; !meant.best && transform_type_at(i); i++)
        error_append(error, "%s %s", i ? "," : " The types are", name_of(transform_type_at(i)));
    return COLLATE_ERROR_ARGUMENT;
}

static collate_status find_key(const transform_type *type, const char *name, const option **key,
                               collate_error *error) {
    suggestion meant = {.word = name};
    for (size_t i = 0; (*key = transform_key_at(type, i)); i++) {
        if (strcmp(name, (*key)->info.name) == 0)
            return COLLATE_OK;
        suggest_offer(&meant, (*key)->info.name);
    }
    error_set(error, COLLATE_ERROR_ARGUMENT, "unknown key \"%s\".", name);
    if (meant.best)
        error_append(error, " Did you mean \"%s\"?", meant.best);
    for (size_t i = 0; !meant.best && transform_key_at(type, i); i++)
        error_append(error, "%s %s", i ? "," : " Its keys are",
                     transform_key_at(type, i)->info.name);
    return COLLATE_ERROR_ARGUMENT;
}

static collate_status set_key(transform *self, const char *name, const json_t *value,
                              collate_error *error) {
    const option *key;
    TRY(find_key(self->type, name, &key, error));
    if (json_is_null(value))
        return COLLATE_OK;
    const char *type = key->info.type;
    if (key->kind == KIND_TEXT && !strchr(type, '|') && !json_is_string(value) &&
        !(json_is_array(value) && strcmp(type, "path") == 0))
        return REFUSE(error, "key %s: expected text", name);
    buffer text = {0};
    collate_status status = option_spell(key, value, &text, error);
    if (status == COLLATE_OK)
        status = option_parse(key, text.data, false, self, error);
    buffer_free(&text);
    if (status != COLLATE_OK || strcmp(type, "range") != 0)
        return status;
    const setting_list *range = (const setting_list *)((const char *)self + key->offset);
    if (range->count > 2 || range->items[0].real > range->items[range->count - 1].real)
        return REFUSE(error, "key %s: expected a number, or [low, high]", name);
    return COLLATE_OK;
}

static collate_status check_name(const char *key, const char *name, collate_error *error) {
    if (!name || field_check_name(name, error) == COLLATE_OK)
        return COLLATE_OK;
    error_prefix(error, "key %s", key);
    if (error)
        error->status = COLLATE_ERROR_ARGUMENT;
    return COLLATE_ERROR_ARGUMENT;
}

static collate_status set_keys(const pipeline *pipeline, transform *self, json_t *item,
                               collate_error *error) {
    for (void *at = json_object_iter(item); at; at = json_object_iter_next(item, at))
        if (strcmp(json_object_iter_key(at), "type") != 0)
            TRY(set_key(self, json_object_iter_key(at), json_object_iter_value(at), error));
    TRY(check_name("output", self->output, error));
    TRY(check_name("partner_output", self->second_output, error));
    TRY(check_name("name", self->name, error));
    for (int i = 0; self->name && i < self->position; i++) {
        const transform *other = pipeline->transforms[i];
        if (other->name && strcmp(other->name, self->name) == 0)
            return REFUSE(error, "%s has the name \"%s\" too. Give each its own.", other->place,
                          self->name);
    }
    if (self->type->is_always && transform_can_skip(self))
        return REFUSE(error, "it changes what its field is, so it must apply to every record. Give "
                             "it no p, and keep it out of one_of.");
    const transform *parent = self->parent;
    if (self->field || !parent || (!parent->output && !parent->field))
        return COLLATE_OK;
    self->field = strdup(parent->output ? parent->output : parent->field);
    return self->field ? COLLATE_OK : FAIL_MEMORY(error);
}

typedef struct {
    const transform *parent;
    int choice, depth;
    char path[PLACE_BYTES - 16];
} list_place;

static collate_status parse_item(pipeline *self, json_t *item, const list_place *place,
                                 collate_error *error);

/* Each item of the option is a transform. A choice can also be a list of them. */
static collate_status parse_list(pipeline *self, const json_t *list, const list_place *outer,
                                 bool holds_choices, collate_error *error) {
    for (size_t i = 0; i < json_array_size(list); i++) {
        list_place place = *outer;
        size_t used = strlen(place.path);
        snprintf(place.path + used, sizeof place.path - used, "[%zu]", i);
        json_t *item = json_array_get(list, i);
        if (holds_choices)
            place.choice = (int)i;
        TRY(holds_choices && json_is_array(item) ? parse_list(self, item, &place, false, error)
                                                 : parse_item(self, item, &place, error));
    }
    return COLLATE_OK;
}

static collate_status parse_item(pipeline *self, json_t *item, const list_place *place,
                                 collate_error *error) {
    if (self->transform_count == MOST_LISTED)
        return REFUSE(error, "option transforms takes at most %d transforms, with those in one_of",
                      MOST_LISTED);
    const transform_type *type;
    if (find_type(item, &type, error) != COLLATE_OK) {
        error_prefix(error, "%s", place->path);
        return COLLATE_ERROR_ARGUMENT;
    }
    transform *added;
    TRY(create(type, &added, error));
    append(self, added);
    added->json = item;
    added->subject = "it";
    added->parent = place->parent;
    added->choice = place->choice;
    snprintf(added->place, sizeof added->place, "%s (%s)", place->path, name_of(type));
    TRY(at_place(added, set_keys(self, added, item, error), error));
    if (!type->pick)
        return COLLATE_OK;
    if (place->depth == MOST_NESTING)
        return REFUSE(error, "%s: one_of can be nested at most %d deep", added->place,
                      MOST_NESTING);
    const json_t *choices = json_object_get(item, "choices");
    added->choice_count = (int)size_min((int64_t)json_array_size(choices), INT32_MAX);
    list_place inner = *place;
    inner.parent = added;
    inner.depth++;
    size_t used = strlen(inner.path);
    snprintf(inner.path + used, sizeof inner.path - used, ".choices");
    return parse_list(self, choices, &inner, true, error);
}

static collate_status parse_shorthand(pipeline *self, collate_error *error) {
    const transform_type *type;
    int turn;
    for (size_t i = 0; (type = shorthand_at(i, &turn)); i++) {
        transform *added;
        TRY(create(type, &added, error));
        collate_status status = type->from_options(added, self->settings, turn, error);
        if (status != COLLATE_OK || !added->option) {
            destroy(added);
            TRY(status);
            continue;
        }
        append(self, added);
        snprintf(added->place, sizeof added->place, "option %s", added->option);
        added->subject = added->place;
    }
    return COLLATE_OK;
}

/* ---- Which fields are used ---------------------------------------------------------------- */

/* NULL for one that takes whatever is on the clock. */
static const char *input_name(const pipeline *self, const transform *each) {
    if (each->field)
        return each->field;
    if (each->type->works_on == ON_FRAMES)
        return "feats";
    if (!self->fields || self->audio < 0 || (each->type->works_on == ON_ANY && !each->output))
        return NULL;
    return self->fields[self->audio].name;
}

static const char *output_name(const transform *each) {
    return each->output ? each->output : each->type->gives;
}

static bool is_named(const char *name, const char *field) {
    return name && strcmp(name, field) == 0;
}

bool pipeline_uses(const pipeline *self, int from, const char *field) {
    for (int i = from; i < self->transform_count; i++) {
        const transform *each = self->transforms[i];
        const char *output = output_name(each);
        bool is_input = is_named(input_name(self, each), field);
        if (is_input && each->second_output && pipeline_uses(self, i + 1, each->second_output))
            return true;
        if (is_input && output && !is_named(output, field) && pipeline_uses(self, i + 1, output))
            return true;
        if (!is_input && is_named(output, field))
            return false;
    }
    return selection_wants(self->settings, field);
}

static bool reads_field(const void *context, const char *field) {
    const pipeline *self = context;
    for (int i = 0; i < self->transform_count; i++) {
        const transform *each = self->transforms[i];
        if (each->json && is_named(input_name(self, each), field))
            return true;
        if (each->type->reads && each->type->reads(each, field))
            return true;
        if (is_named(output_name(each), field))
            return false;
    }
    return false;
}

static bool gives_field(const void *context, const char *name) {
    const pipeline *self = context;
    for (int i = 0; i < self->transform_count; i++) {
        const transform *each = self->transforms[i];
        const char *outputs[] = {output_name(each), each->second_output};
        for (size_t j = 0; j < COUNT_OF(outputs); j++)
            if (outputs[j] && selection_names(name, outputs[j]))
                return true;
        if (each->name && (selection_names(each->name, name) || selection_names(name, each->name)))
            return true;
    }
    return false;
}

collate_status pipeline_parse(pipeline *self, const settings *settings, collate_error *error) {
    *self = (pipeline){.settings = settings,
                       .seed = (uint64_t)settings->seed,
                       .user = {reads_field, gives_field, .context = self}};
    TRY(parse_list(self, settings->transforms, &(list_place){.path = "transforms"}, false, error));
    TRY(parse_shorthand(self, error));
    for (int i = 0; i < self->transform_count; i++) {
        const transform *each = self->transforms[i];
        if (each->json)
            self->user.reads_audio |= !each->field && each->type->works_on != ON_FRAMES;
        else
            self->user.reads_audio |= each->type->gives != NULL;
        self->user.resamples |= each->type == &resample_transform;
    }
    return COLLATE_OK;
}

bool pipeline_would_compute(const settings *settings, const char *name) {
    if (strcmp(name, "feats") != 0)
        return settings->fft_mag && strcmp(name, "fft_mag") == 0;
    return settings->features != UNSET || settings->time_masks > 0 || settings->freq_masks > 0 ||
           settings->time_warp > 0 ||
           normalize_choose(settings->normalize, settings->normalize_stats, settings->features) !=
               NORMALIZE_NONE;
}

/* ---- Configuring -------------------------------------------------------------------------- */

static collate_status take_audio(const pipeline *self, transform *each, collate_error *error) {
    if (!each->field && self->audio < 0)
        return REFUSE(error,
                      "%s needs audio, and no field is known to hold it. Name one with the option "
                      "audio_field.",
                      each->subject);
    TRY(pipeline_take_field(self, each, input_name(self, each), error));
    if (!self->nodes[each->input].facts.is_audio)
        return REFUSE(error,
                      "%s works on audio, which field \"%s\" is not known to be. If it holds "
                      "samples, list it in the option audio_fields.",
                      each->subject, input_name(self, each));
    return COLLATE_OK;
}

static collate_status take_frames(const pipeline *self, transform *each, collate_error *error) {
    int feats = pipeline_find(self, "feats");
    if (!each->field && (feats < 0 || !pipeline_node_of(self, (size_t)feats)->is_array))
        return REFUSE(error, "%s works on feats, which the records do not have. Compute them %s.",
                      each->subject,
                      each->option ? "with the option features"
                                   : "with the transform features before it in the list, or name "
                                     "another field");
    TRY(pipeline_take_field(self, each, input_name(self, each), error));
    if (self->nodes[each->input].facts.is_audio && !each->option)
        return REFUSE(error, "it works on frames, but field \"%s\" is audio",
                      input_name(self, each));
    return COLLATE_OK;
}

static collate_status configure(pipeline *self, transform *each, collate_error *error) {
    if (each->type->works_on == ON_AUDIO)
        TRY(take_audio(self, each, error));
    if (each->type->works_on == ON_FRAMES)
        TRY(take_frames(self, each, error));
    const char *input = input_name(self, each);
    if (!each->type->gives && input && is_named(each->output, input)) {
        free(each->output);
        each->output = NULL;
    }
    each->nodes = self->nodes + self->node_count;
    TRY(each->type->configure(each, self, error));
    each->nodes_end = self->nodes + self->node_count;
    for (int i = 0; i < each->position; i++)
        each->ordinal += self->transforms[i]->purpose == each->purpose;
    self->lengths_vary |= each->type->lengths == DRAWS_LENGTHS && transform_can_skip(each);
    if (self->audio >= 0 && !pipeline_node_of(self, (size_t)self->audio)->facts.is_audio)
        return REFUSE(error, "the option audio_field names field \"%s\", which is to be computed",
                      self->fields[self->audio].name);
    return COLLATE_OK;
}

static collate_status check_rates(const pipeline *self, collate_error *error) {
    for (size_t i = 0; i < self->field_count; i++) {
        const pipeline_node *node = pipeline_node_of(self, i);
        if (node->is_delivered && node->facts.rate_varies)
            return REFUSE(error,
                          "the records of field \"%s\" have several rates, and no transform brings "
                          "them to one. Add a resample for it, or leave it out with the option "
                          "fields.",
                          self->fields[i].name);
    }
    return COLLATE_OK;
}

static collate_status check_records(const pipeline *self, collate_error *error) {
    for (int i = 0; i < self->transform_count; i++) {
        const transform *each = self->transforms[i];
        if (each->type->check)
            TRY(at_place(each, each->type->check(each, error), error));
    }
    return clock_check_records(self, error);
}

collate_status pipeline_configure(pipeline *self, const record_set *records, collate_error *error) {
    TRY(pipeline_check_options(self->settings, error));
    TRY(pipeline_start(self, records, error));
    for (int i = 0; i < self->transform_count; i++)
        TRY(at_place(self->transforms[i], configure(self, self->transforms[i], error), error));
    TRY(pipeline_finish(self, error));
    TRY(check_rates(self, error));
    TRY(clock_check_fields(self, true, error));
    return check_records(self, error);
}

collate_status pipeline_take_records(pipeline *self, const record_set *records,
                                     collate_error *error) {
    self->sets[0] = *records;
    TRY(clock_check_fields(self, false, error));
    return check_records(self, error);
}

/* ---- A saved state's identity ------------------------------------------------------------- */

static bool is_default(const option *key, const json_t *value) {
    const char *text = key->info.default_value;
    double number;
    if (json_is_null(value) || !text)
        return json_is_null(value);
    if (json_is_number(value))
        return text_to_double(text, &number) && number == json_number_value(value);
    if (json_is_boolean(value))
        return json_is_true(value) == (strcmp(text, "true") == 0);
    return is_named(json_string_value(value), text);
}

/* Defaults are left out, so that neither spelling them nor a later version's keys matter. */
static json_t *identify(const transform *self) {
    json_t *keys = json_pack("{ss}", "type", name_of(self->type));
    int failed = !keys;
    const option *key;
    for (size_t i = 0; (key = transform_key_at(self->type, i)); i++) {
        const json_t *value = json_object_get(self->json, key->info.name);
        if (value && key->kind != KIND_JSON && strcmp(key->info.type, "path") != 0 &&
            strcmp(key->info.name, "name") != 0 && !is_default(key, value))
            failed |= json_object_set_new(keys, key->info.name, json_deep_copy(value));
    }
    if (self->parent)
        failed |= json_object_set_new(keys, "choice", json_integer(self->choice));
    if (self->choice_count)
        failed |= json_object_set_new(keys, "choices", json_integer(self->choice_count));
    if (!failed)
        return keys;
    json_decref(keys);
    return NULL;
}

static int set_unless_empty(json_t *identity, const char *name, json_t *list) {
    if (!list || json_array_size(list) > 0)
        return json_object_set_new(identity, name, list);
    json_decref(list);
    return 0;
}

collate_status pipeline_identify(const pipeline *self, json_t *identity, collate_error *error) {
    int failed = 0, end = 0;
    for (int i = 0; i < self->transform_count; i++) {
        const transform *each = self->transforms[i];
        if (each->type->lengths >= SETS_LENGTHS)
            end = i + 1;
        if (each->option && each->type->identify_option)
            failed |= each->type->identify_option(each, identity);
    }
    json_t *listed = json_array(), *sides = json_array();
    for (int i = 0; i < end; i++) {
        const transform *each = self->transforms[i];
        if (each->json && (each->type->lengths != KEEPS_LENGTHS || each->type->pick))
            listed = json_append(listed, identify(each));
    }
    for (int i = 1; i < self->set_count; i++)
        sides = json_append(sides, state_checksum(self->sets[i].dataset->checksum));
    failed |= set_unless_empty(identity, "transforms", listed);
    failed |= set_unless_empty(identity, "side_datasets", sides);
    return failed ? FAIL_MEMORY(error) : COLLATE_OK;
}
