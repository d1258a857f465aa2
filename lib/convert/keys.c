#include <inttypes.h>
#include <string.h>

#include "convert/survey.h"

typedef struct {
    string_set keys;
    buffer owners; /* item *: the first with each key */
} key_table;

/* Returns the first item with the claimant's key. */
static const item *claim(key_table *table, item *claimant) {
    int64_t number;
    must_have_memory(string_set_add(&table->keys, claimant->key, &number, NULL));
    if (number == BUFFER_COUNT(table->owners, void *))
        BUFFER_PUSH(&table->owners, void *, claimant);
    return BUFFER_ITEMS(table->owners, item *)[number];
}

static void key_table_free(key_table *table) {
    string_set_free(&table->keys);
    buffer_free(&table->owners);
}

/* The same file twice is no clash, but a repeated key. */
static bool lengthen_clashing_keys(conversion *run, int round) {
    key_table table = {string_set_in(run->spool), {.spool = run->spool}};
    string_set clashing = string_set_in(run->spool);
    FOR_EACH_ITEM (each, run) {
        if (!each->longer_keys[1])
            continue;
        const item *owner = claim(&table, each);
        if (strcmp(owner->longer_keys[1], each->longer_keys[1]) != 0)
            must_have_memory(string_set_add(&clashing, each->key, NULL, NULL));
    }
    bool any = clashing.count > 0;
    FOR_EACH_ITEM (each, run) {
        if (!any || !each->longer_keys[1] || string_set_find(&clashing, each->key) < 0)
            continue;
        each->key = each->longer_keys[round];
    }
    string_set_free(&clashing);
    key_table_free(&table);
    return any;
}

void keys_settle(conversion *run) {
    if (lengthen_clashing_keys(run, 0)) {
        lengthen_clashing_keys(run, 1);
        note(run, "records that would share a file's stem as their key have its path or their "
                  "times in the key");
    }
    key_table table = {string_set_in(run->spool), {.spool = run->spool}};
    FOR_EACH_ITEM (each, run) {
        if (!each->key || each->problem)
            continue;
        const item *owner = claim(&table, each);
        if (owner != each && owner->line > 0)
            item_reject(run, each, "the key is repeated: line %" PRId64 " of %s has it too",
                        owner->line, owner->file);
        else if (owner != each)
            item_reject(run, each, "the key is repeated: an earlier record of %s has it too",
                        owner->file);
    }
    key_table_free(&table);
}
