/* blueprint_set_lengths: the lengths that buckets, budgets, sorting and global counts go by.
 * An option that changes them also belongs in the identity of identity.c. */
#include "loader/blueprint.h"

static int64_t record_length(const void *context, int field, int64_t record, int64_t epoch) {
    (void)epoch;
    const blueprint *self = context;
    size_t source = spec_source(&self->spec, (size_t)field);
    return spec_length(&self->spec, (size_t)field, dataset_length(self->dataset, source, record));
}

void blueprint_set_lengths(blueprint *self) {
    self->lengths = (length_source){.of = record_length, .context = self, .vary = false};
}
