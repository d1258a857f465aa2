#include "transforms/table.h"

static const transform_type *const types[] = {
    &channel_transform,    &resample_transform,  &speed_transform,  &crop_transform,
    &level_transform,      &mix_transform,       &reverb_transform, &features_transform,
    &fft_mag_transform,    &normalize_transform, &mask_transform,   &warp_transform,
    &substitute_transform, &stack_transform,     &one_of_transform, &multi_hot_transform};

/* Masks come twice: along time, and then along frequency. */
static const struct {
    const transform_type *type;
    int turn;
} shorthand[] = {{&speed_transform, 0},    {&crop_transform, 0}, {&fft_mag_transform, 0},
                 {&features_transform, 0}, {&warp_transform, 0}, {&normalize_transform, 0},
                 {&mask_transform, 0},     {&mask_transform, 1}};

_Static_assert(MOST_LISTED + COUNT_OF(shorthand) <= MOST_TRANSFORMS, "a bit for each transform");

static const option common_keys[] = {
    KEY(transform, field, "field", TEXT, NONE, NULL,
        "The field that it works on. Default: the audio, or feats for those that edit frames."),
    KEY(transform, output, "output", TEXT, NONE, NULL,
        "The field that it gives, so that its own stays as it is. Default: in place."),
    KEY(transform, p, "p", NUMBER, RANGE(0, 1), "1", "The chance that it applies to a record."),
    KEY(transform, name, "name", TEXT, NONE, NULL,
        "Delivers its draws, as NAME.applied and so on.")};

const transform_type *transform_type_at(size_t position) {
    return position < COUNT_OF(types) ? types[position] : NULL;
}

const option *transform_key_at(const transform_type *type, size_t position) {
    if (position < type->key_count)
        return &type->keys[position];
    position -= type->key_count;
    return position < COUNT_OF(common_keys) ? &common_keys[position] : NULL;
}

const transform_type *shorthand_at(size_t position, int *turn) {
    if (position >= COUNT_OF(shorthand))
        return NULL;
    *turn = shorthand[position].turn;
    return shorthand[position].type;
}

const collate_option *collate_transform_key_at(size_t position, size_t key) {
    const transform_type *type = transform_type_at(position);
    if (!type || key == 0)
        return type ? &type->info : NULL;
    const option *found = transform_key_at(type, key - 1);
    return found ? &found->info : NULL;
}

/* ---- What several types need of their fields ---------------------------------------------- */

collate_status take_any_field(transform *self, const pipeline *pipeline, collate_error *error) {
    if (!self->field && pipeline->audio < 0 && pipeline_find(pipeline, "feats") < 0)
        return REFUSE(error, "no field is known to hold audio, and none is called feats. Name one "
                             "with the key field.");
    const char *usual = pipeline->audio < 0 ? "feats" : pipeline->fields[pipeline->audio].name;
    return pipeline_take_field(pipeline, self, self->field ? self->field : usual, error);
}

collate_status need_one_channel(const transform *self, const pipeline *pipeline,
                                collate_error *error) {
    int64_t channels = pipeline->nodes[self->input].facts.width;
    if (channels == 1)
        return COLLATE_OK;
    return REFUSE(error,
                  "%s needs audio of one channel, but field \"%s\" has %d. Convert it without "
                  "--channel=keep, or take one first with the transform channel.",
                  self->subject, pipeline->fields[self->input_field].name, (int)channels);
}

collate_status need_rate(const transform *self, const pipeline *pipeline, int position,
                         collate_error *error) {
    const pipeline_node *node = &pipeline->nodes[position];
    const char *name = pipeline->fields[node->field].name;
    if (node->facts.rate_varies)
        return REFUSE(error,
                      "%s needs one rate, but the records of field \"%s\" have several. Put the "
                      "transform resample before it.",
                      self->subject, name);
    if (node->facts.rate > 0)
        return COLLATE_OK;
    if (pipeline->nodes[node->source].facts.is_audio)
        return REFUSE(error,
                      "%s needs the rate of field \"%s\", and the records state none for their "
                      "audio. Set the option sample_rate.",
                      self->subject, name);
    return REFUSE(error, "%s needs the rate of field \"%s\". Give it with the option field_rate.",
                  self->subject, name);
}

bool takes_audio_field(const transform *self, const pipeline *pipeline, int field) {
    if (field == self->input_field)
        return true;
    return !self->field && !self->output &&
           pipeline_node_of(pipeline, (size_t)field)->facts.is_audio &&
           pipeline_uses(pipeline, self->position + 1, pipeline->fields[field].name);
}

collate_status find_editor(transform *self, pipeline *pipeline, edit_stage stage, bool may_join,
                           pipeline_node **found, collate_error *error) {
    static const node_type edits = {.kind = OP_FRAME_EDITS};
    pipeline_node *node = &pipeline->nodes[self->input];
    bool edits_frames =
        node->op && (node->op->kind == OP_FEATURES || node->op->kind == OP_FRAME_EDITS);
    bool is_in_order = node->edit_stage < (int)stage + (stage == EDIT_MASKS);
    /* One that draws does nothing to a row that it skips; any other needs a node to bypass. */
    bool needs_bypass = transform_can_skip(self) && !self->type->edit;
    if (may_join && edits_frames && is_in_order && !self->output && node->readers == 0 &&
        !node->can_bypass && !needs_bypass) {
        self->node = node->position;
    } else {
        TRY(pipeline_emit(pipeline, self, &edits, self->input_field, self->output, &node, error));
        node->can_bypass = needs_bypass;
        node->ignores_p = !needs_bypass;
    }
    node->edit_stage = (int)stage;
    if (self->type->edit)
        node->editors |= UINT64_C(1) << self->position;
    *found = node;
    return COLLATE_OK;
}
