#include "harness.h"

#include <stdlib.h>
#include <string.h>

#include "base/dtype.h"
#include "base/size.h"
#include "convert/prepare.h"
#include "convert/survey.h"

/* Reads every byte that the writer would, so that the sanitizer sees a wrong size. */
static void touch(const collate_record *record) {
    static volatile char sink;
    for (size_t i = 0; i < record->value_count; i++) {
        const collate_value *value = &record->values[i];
        int64_t bytes =
            value->dtype == COLLATE_TEXT
                ? (int64_t)strlen(value->data)
                : size_mul(size_product(value->shape, value->ndim), dtype_size(value->dtype));
        for (int64_t at = 0; at < bytes; at++)
            sink = (char)(sink ^ ((const char *)value->data)[at]);
    }
}

static void load_items(conversion *run) {
    FOR_EACH_ITEM (each, run) {
        for (const field *value = each->fields; value; value = value->next)
            if (value->is_audio && !value->shape) /* audio.c is for those */
                item_remove(each, value);
        job work;
        job_run(&work, run, each);
        if (work.status == COLLATE_OK)
            touch(&work.record);
        job_clear(&work);
    }
}

/* Of the paths that an input lists, only the ark that run.py names can be opened. */
static void confine_paths(request *asked) {
    const char *ark = getenv("COLLATE_FUZZ_ARK");
    const path_rule rules[] = {{"feats.ark", ark ? ark : "/nonexistent/"}, {"", "/nonexistent/"}};
    must_have_memory(buffer_append(&asked->path_rules, rules, sizeof rules, NULL));
}

void fuzz_reader(reader_fn read, const uint8_t *data, size_t size) {
    conversion run;
    conversion_init(&run, NULL);
    confine_paths(&run.request);
    collate_error error;
    span bytes = {(const char *)data, (int64_t)size};
    if (read(&run, "/nonexistent/input", bytes, &error) == COLLATE_OK &&
        lhotse_join(&run, &error) == COLLATE_OK && survey_items(&run, &error) == COLLATE_OK)
        load_items(&run);
    conversion_free(&run);
}
