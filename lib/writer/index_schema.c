#include "writer/index_schema.h"

#include <inttypes.h>
#include <jansson.h>

static json_t *describe_field(const collate_field *info, const builder_field *field) {
    json_t *shape = info->ndim > 0 ? json_pack("[n]") : json_array();
    int failed = 0;
    for (int i = 1; i < info->ndim; i++)
        failed |= json_array_append_new(shape, json_integer(info->shape[i]));
    json_t *classes = field->classes ? json_loads(field->classes, 0, NULL) : json_null();
    json_t *entry =
        json_pack("{ss ss so sb sb si so}", "name", info->name, "dtype",
                  collate_dtype_name(info->dtype), "shape", shape, "in_index", !field->is_large,
                  "audio", info->is_audio, "sample_rate", info->sample_rate, "classes", classes);
    if (!failed)
        return entry;
    json_decref(entry);
    return NULL;
}

/* These setters give nonzero if they fail. */
static int describe_forms(const collate_field *info, const builder_field *field, json_t *entry) {
    const value_form *forms = BUFFER_ITEMS(field->forms, value_form);
    json_t *list = json_array();
    int failed = 0, rate = info->sample_rate;
    for (int64_t i = 0; i < BUFFER_COUNT(field->forms, value_form); i++) {
        failed |= json_array_append_new(
            list, json_pack("{ss ss si si sb}", "codec", forms[i].codec->name, "dtype",
                            collate_dtype_name(forms[i].dtype), "sample_rate", forms[i].sample_rate,
                            "channel", forms[i].channel, "marked", forms[i].is_marked));
        if (forms[i].sample_rate && forms[i].sample_rate != info->sample_rate)
            rate = 0;
    }
    return failed | json_object_set_new(entry, "forms", list) |
           json_object_set_new(entry, "sample_rate", json_integer(rate)) |
           json_object_set_new(entry, "seek_points", json_boolean(field->seek_points.size > 0));
}

static int64_t longest_key(const string_set *keys) {
    const int64_t *offsets = BUFFER_ITEMS(keys->offsets, int64_t);
    int64_t longest = 0;
    for (int64_t i = 0; i < keys->count; i++)
        longest = size_max(longest, offsets[i + 1] - offsets[i] - 1);
    return longest;
}

static int describe_second_version(const index_builder *builder, json_t *root) {
    const schema *schema = &builder->schema;
    json_t *audio =
        schema->audio < 0 ? json_null() : json_string(schema->fields[schema->audio].name);
    int failed =
        json_object_set_new(root, "audio_field", audio) |
        json_object_set_new(root, "codec", json_string(format_codec_name(builder->codec))) |
        json_object_set_new(root, "longest_key", json_integer(longest_key(&builder->keys)));
    for (size_t i = 0; i < schema->count; i++) {
        const collate_field *info = &schema->fields[i];
        json_t *entry = json_array_get(json_object_get(root, "fields"), i);
        failed |= json_object_set_new(entry, "rate",
                                      info->has_rate ? json_real(info->rate) : json_null());
        failed |= json_object_set_new(entry, "longest", json_integer(info->shape[0]));
        if (builder->fields[i].is_large)
            failed |= describe_forms(info, &builder->fields[i], entry);
    }
    return failed;
}

static int describe_history(const index_builder *builder, json_t *root) {
    int failed = 0;
    for (size_t i = 0; i < builder->schema.count; i++)
        if (builder->fields[i].revision)
            failed |= json_object_set_new(json_array_get(json_object_get(root, "fields"), i),
                                          "revision", json_integer(builder->fields[i].revision));
    return failed |
           json_object_set_new(root, "origin", json_sprintf("%016" PRIx64, builder->origin)) |
           json_object_set_new(root, "identity", json_sprintf("%016" PRIx64, builder->identity));
}

char *index_describe(const index_builder *builder, bool is_first_version) {
    json_t *fields = json_array();
    int failed = 0;
    for (size_t i = 0; i < builder->schema.count; i++)
        failed |= json_array_append_new(
            fields, describe_field(&builder->schema.fields[i], &builder->fields[i]));
    json_t *root = json_pack("{sI sI sI so}", "records", (json_int_t)builder->schema.records,
                             "shards", (json_int_t)builder->shard_count, "shard_bytes",
                             (json_int_t)builder->bytes, "fields", fields);
    if (!is_first_version)
        failed |= describe_second_version(builder, root);
    if (builder->identity)
        failed |= describe_history(builder, root);
    char *text = root && !failed ? json_dumps(root, JSON_COMPACT) : NULL;
    json_decref(root);
    return text;
}
