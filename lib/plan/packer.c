#include "plan/packer.h"

#include <stdlib.h>

#include "base/checksum.h"
#include "base/size.h"

static const size_budget *budget_at(const packer *self, int which) {
    return which == 0 ? &self->plan->config.length : &self->plan->config.label;
}

collate_status packer_create(packer *self, const plan *plan, collate_error *error) {
    int64_t entries = plan->roster.entries;
    int64_t cuts = entries + plan->edges.count * (plan->config.world_size + 1);
    *self = (packer){.plan = plan, .cuts = calloc((size_t)cuts, sizeof *self->cuts)};
    for (int i = 0; i < 2; i++)
        if (budget_at(self, i)->limit > 0 &&
            !(self->sums[i] = calloc((size_t)entries + 1, sizeof **self->sums)))
            return FAIL_MEMORY(error);
    return self->cuts ? COLLATE_OK : FAIL_MEMORY(error);
}

void packer_free(packer *self) {
    free(self->sums[0]);
    free(self->sums[1]);
    free(self->cuts);
    *self = (packer){0};
}

void packer_measure(packer *self, const uint32_t *items, int64_t count, int64_t epoch) {
    const plan *plan = self->plan;
    for (int i = 0; i < 2 && self->sums[i]; i++) {
        const size_budget *budget = budget_at(self, i);
        int64_t *sums = self->sums[i];
        /* Apart from the sums, so that the cache misses of the lengths overlap. */
        for (int64_t at = 0; at < count; at++)
            sums[at + 1] = length_of(&plan->config.lengths, budget->field,
                                     roster_take(&plan->roster, items[at]), epoch);
        for (int64_t at = 0; at < count; at++)
            sums[at + 1] = sums[at] + budget_cost(budget, sums[at + 1]);
    }
}

uint64_t packer_checksum(const packer *self) {
    uint64_t parts[4] = {0};
    size_t bytes = (size_t)(self->plan->roster.entries + 1) * sizeof **self->sums;
    for (int i = 0; i < 2 && self->sums[i]; i++) {
        parts[i] = (uint64_t)budget_at(self, i)->limit;
        parts[i + 2] = checksum(self->sums[i], bytes);
    }
    return checksum(parts, sizeof parts);
}

static int64_t cost_of(const packer *self, int which, const entry_run *run, int64_t from,
                       int64_t to) {
    return self->sums[which][run->start + to] - self->sums[which][run->start + from];
}

static bool fits(const packer *self, const entry_run *run, int64_t from, int64_t to) {
    if (from < 0 || to > run->count || to - from > self->plan->rows[run->bucket])
        return false;
    for (int i = 0; i < 2 && self->sums[i]; i++)
        if (cost_of(self, i, run, from, to) > budget_at(self, i)->limit)
            return false;
    return true;
}

/* Where the fullest batch begins that ends at `end`. */
static int64_t reach_back(const packer *self, const entry_run *run, int64_t end) {
    int64_t from = end;
    while (fits(self, run, from - 1, end))
        from--;
    return from;
}

int64_t packer_count(const packer *self, const entry_run *run) {
    int64_t batches = 0;
    for (int64_t end = run->count; end > 0; batches++)
        end = reach_back(self, run, end);
    return batches;
}

/* Going backwards finds the least that each cut can be, if the batches after it are to hold the
 * rest. Going forwards then gives each batch its even share, as far as that allows. */
void packer_cut(const packer *self, const entry_run *run, int64_t batches, uint32_t *cuts) {
    cuts[batches] = (uint32_t)run->count;
    for (int64_t i = batches; i > 0; i--)
        cuts[i - 1] = (uint32_t)reach_back(self, run, cuts[i]);
    if (batches > run->count || cuts[0] > 0) {
        for (int64_t i = 0; i <= batches; i++)
            cuts[i] = (uint32_t)size_min(i, run->count);
        return;
    }
    for (int64_t i = 1; i < batches; i++) {
        int64_t from = cuts[i - 1], to = size_max(cuts[i], from + 1);
        int64_t share = cost_of(self, 0, run, from, run->count) / (batches - i + 1);
        while (to < run->count - (batches - i) && fits(self, run, from, to + 1) &&
               cost_of(self, 0, run, from, to + 1) - share <=
                   share - cost_of(self, 0, run, from, to))
            to++;
        cuts[i] = (uint32_t)to;
    }
}
