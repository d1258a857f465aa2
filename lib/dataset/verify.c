#include "dataset/verify.h"

#include "dataset/reader.h"

static collate_status check_value(reader *reader, const location *value, const bool *suspects,
                                  collate_error *error) {
    if (value->memory || value->stored_bytes == 0 ||
        (suspects && !value->is_linked && !suspects[value->file]))
        return COLLATE_OK;
    return reader_check(reader, value, error);
}

/* The segments of one recording share its bytes, which need checking only once. */
static bool has_same_bytes(const location *one, const location *other) {
    return one->is_linked && one->file == other->file && one->offset == other->offset &&
           one->stored_bytes == other->stored_bytes;
}

int64_t verify_records(const source *source, const bool *suspects, collate_damage_fn report,
                       void *context) {
    reader reader;
    reader_start(&reader, NULL, NULL);
    collate_error damage;
    location sound = {0};
    int64_t damaged = 0;
    bool is_cut_off = false; /* from the server, which says nothing of the other records */
    for (int64_t i = 0; i < source->summary.records && !is_cut_off; i++) {
        for (size_t field = 0; field < source->field_count; field++) {
            location value = source_locate(source, field, i);
            if (has_same_bytes(&value, &sound))
                continue;
            if (check_value(&reader, &value, suspects, &damage) == COLLATE_OK) {
                sound = value.is_linked ? value : sound;
                continue;
            }
            is_cut_off = value.is_remote && !error_is_damage(damage.status);
            if (is_cut_off)
                break;
            damaged++;
            if (report)
                report(context, damage.message);
        }
    }
    reader_stop(&reader);
    return damaged;
}

/* Goes on past a damaged source, so that all damage is reported, and fails as the first one did. */
collate_status collate_dataset_verify(collate_dataset *dataset, collate_damage_fn report,
                                      void *context, collate_error *error) {
    REQUIRE(error, dataset);
    collate_status first = COLLATE_OK;
    for (int64_t i = 0; i < dataset->source_count; i++) {
        const source *each = dataset->sources[i];
        collate_status status =
            each->type->verify(each, report, context, first == COLLATE_OK ? error : NULL);
        if (first == COLLATE_OK)
            first = status;
        if (status == COLLATE_ERROR_CANCELLED)
            break;
    }
    return first;
}
