#include "transforms/partner.h"

#include <string.h>

#include "formats/table.h"

/* Its other fields are left out, so that they need not agree between its parts. */
static collate_status open_side(const partner *self, const pipeline *pipeline,
                                collate_dataset **dataset, collate_error *error) {
    field_user user = pipeline->user;
    user.reads_audio = user.resamples = true;
    settings own = *settings_of(NULL);
    own.io = pipeline->settings->io;
    own.cache_dir = pipeline->settings->cache_dir;
    own.verify = pipeline->settings->verify;
    own.cache_dir = pipeline->settings->cache_dir;
    own.cache_bytes = pipeline->settings->cache_bytes;
    own.retry_seconds = pipeline->settings->retry_seconds;
    own.on_bad_record = pipeline->settings->on_bad_record;
    own.sample_rate = self->sample_rate;
    own.fields.given = true;
    own.user = &user;
    return dataset_open(source_types, self->path, &own, dataset, error);
}

static bool is_same(const collate_dataset *one, const collate_dataset *two) {
    return one->checksum == two->checksum && strcmp(one->path, two->path) == 0 &&
           one->fields[one->audio].sample_rate == two->fields[two->audio].sample_rate;
}

/* One that is named twice is kept once, so that it is resident once. */
static collate_status add_side(partner *self, pipeline *pipeline, collate_error *error) {
    collate_dataset *dataset;
    TRY(open_side(self, pipeline, &dataset, error));
    record_set *added = &pipeline->sets[pipeline->set_count++];
    *added = dataset_records(dataset);
    if (dataset->audio < 0)
        return REFUSE(error,
                      "no field of %s is known to hold audio. Convert it with the option "
                      "audio_field.",
                      self->path);
    if (added->count == 0)
        return REFUSE(error, "%s has no records", self->path);
    for (self->records = pipeline->sets + 1; !is_same(self->records->dataset, dataset);)
        self->records++;
    self->field = (size_t)dataset->audio;
    if (self->records != added)
        collate_dataset_close((collate_dataset *)pipeline->sets[--pipeline->set_count].dataset);
    return COLLATE_OK;
}

collate_status partner_open(partner *self, const transform *owner, pipeline *pipeline,
                            collate_error *error) {
    const pipeline_node *own = &pipeline->nodes[owner->input];
    self->pipeline = pipeline;
    self->records = pipeline->sets;
    self->field = own->stored;
    if (self->path || own->facts.rate_varies)
        TRY(need_rate(owner, pipeline, owner->input, error));
    if (self->path)
        TRY(add_side(self, pipeline, error));
    else if (self->sample_rate != UNSET)
        return REFUSE(error, "key sample_rate has no effect without the key dataset");
    int64_t channels = field_width(&self->records->fields[self->field]);
    if (channels == 1 || channels == own->facts.width || (own->facts.width == 1 && channels > 0))
        return COLLATE_OK;
    return REFUSE(error,
                  "field \"%s\" has %d channels, but the audio of %s has %d. It needs one, or as "
                  "many.",
                  pipeline->fields[owner->input_field].name, (int)own->facts.width, self->path,
                  (int)channels);
}

collate_status partner_add(const partner *self, const transform *owner, pipeline *pipeline,
                           bool shares_room, int *node, collate_error *error) {
    double rate = pipeline->nodes[owner->input].facts.rate;
    pipeline_node *added;
    TRY(pipeline_add_read(pipeline, owner, self->records, self->field, &added, error));
    added->is_partner = true;
    added->shares_room = shares_room;
    if (added->facts.rate_varies || added->facts.rate != rate) {
        TRY(pipeline_add_node(pipeline, owner, &rate_node, added->position, &added, error));
        TRY(rate_node_configure(added, (int)rate, error));
    }
    *node = added->position;
    return COLLATE_OK;
}

void partner_choose(const partner *self, int position, int64_t record, const row_state *row) {
    const pipeline_node *node = &self->pipeline->nodes[position];
    const record_set *records = self->records;
    row->shapes[node->source] =
        (row_shape){records->length(records->context, node->stored, record), .record = record};
    if (node->type)
        rate_node_choose(node, record, row);
}
