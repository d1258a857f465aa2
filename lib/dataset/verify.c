#include "dataset/verify.h"

#include "dataset/reader.h"

static collate_status check_value(reader *reader, const source *source, size_t field,
                                  int64_t record, collate_error *error) {
    piece whole = {.location = source_locate(source, field, record)};
    whole.bytes =
        whole.location.memory ? 0 : location_bytes(&whole.location, &source->fields[field]);
    for (int64_t at = 0, bytes; at < whole.bytes; at += bytes) {
        const char *data;
        TRY(reader_fetch(reader, &whole, at, NULL, &data, &bytes, error));
    }
    return COLLATE_OK;
}

int64_t verify_records(const source *source, int64_t first, int64_t end, collate_damage_fn report,
                       void *context) {
    reader reader;
    reader_start(&reader, NULL, NULL);
    collate_error damage;
    int64_t damaged = 0;
    for (int64_t i = first; i < end; i++) {
        for (size_t field = 0; field < source->field_count; field++) {
            if (check_value(&reader, source, field, i, &damage) == COLLATE_OK)
                continue;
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
    }
    return first;
}
