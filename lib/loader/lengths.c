/* blueprint_set_lengths: the lengths that buckets, budgets, sorting and global counts go by.
 * An option that changes them also belongs in the identity of identity.c. */
#include "loader/blueprint.h"

static int64_t record_length(const void *context, int field, int64_t record, int64_t epoch) {
    const blueprint *self = context;
    size_t source = spec_source(&self->spec, (size_t)field);
    int64_t length = dataset_length(self->dataset, source, record);
    if ((int)source == self->spec.augment.field)
        length = augment_length(&self->spec.augment, epoch, record, length);
    return spec_length(&self->spec, (size_t)field, length);
}

void blueprint_set_lengths(blueprint *self) {
    const resampling *speeds = self->spec.augment.speeds;
    self->lengths = (length_source){record_length, self, .vary = speeds && speeds->count > 1};
}
