#include "loader/blueprint.h"

#include <stdlib.h>

collate_status blueprint_make(blueprint *self, const char *path, const collate_options *options,
                              int world_size, collate_error *error) {
    const settings *settings = settings_of(options);
    TRY(collate_dataset_open(path, options, &self->dataset, error));
    const collate_dataset *dataset = self->dataset;
    TRY(spec_make(&self->spec, dataset->fields, dataset->field_count, dataset->audio,
                  &self->transforms, settings, error));
    if (settings->global_counts)
        TRY(spec_add_global_counts(&self->spec, error));
    TRY(blueprint_augment(self, settings, error));
    blueprint_set_lengths(self);
    TRY(blueprint_plan(self, settings, world_size, error));
    TRY(blueprint_identify(self, settings, error));
    return blueprint_bound(self, settings, error);
}

void blueprint_free(blueprint *self) {
    free(self->shapes);
    free(self->longest);
    json_decref(self->terms.identity);
    plan_free(&self->plan);
    transforms_free(&self->transforms);
    spec_free(&self->spec);
    collate_dataset_close(self->dataset);
    *self = (blueprint){0};
}
