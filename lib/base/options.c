/* collate_options: values set directly or from a JSON file. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "base/buffer.h"
#include "base/checksum.h"
#include "base/json_file.h"
#include "base/option_parse.h"

struct collate_options {
    settings values;
    bool direct[OPTION_COUNT];
    buffer history; /* per value: the option's position, from_config, the text; for copying */
};

static void set_defaults(settings *values) {
    for (size_t i = 0; i < OPTION_COUNT; i++)
        option_reset(&option_table[i], values);
    values->n_mels = UNSET; /* the table's default is promised, but a kind may have its own */
}

static settings defaults;

static void make_defaults(void) {
    set_defaults(&defaults);
}

const settings *settings_of(const collate_options *options) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, make_defaults);
    return options ? &options->values : &defaults;
}

collate_status collate_options_create(collate_options **options, collate_error *error) {
    REQUIRE(error, options);
    *options = calloc(1, sizeof **options);
    if (!*options)
        return FAIL_MEMORY(error);
    set_defaults(&(*options)->values);
    (*options)->values.options = *options;
    return COLLATE_OK;
}

void collate_options_destroy(collate_options *options) {
    if (!options)
        return;
    for (size_t i = 0; i < OPTION_COUNT; i++)
        option_clear(&option_table[i], &options->values);
    buffer_free(&options->values.subset_positions);
    buffer_free(&options->history);
    free(options);
}

static collate_status apply(collate_options *options, const option *option, const char *text,
                            bool from_config, collate_error *error) {
    unsigned char head[2] = {(unsigned char)(option - option_table), from_config};
    if (from_config && options->direct[head[0]] && !option->info.per_field)
        return COLLATE_OK;
    int64_t bytes = (int64_t)strlen(text) + 1;
    TRY(buffer_reserve(&options->history, bytes + 2, error));
    TRY(option_parse(option, text, from_config, &options->values, error));
    options->direct[head[0]] |= !from_config;
    if (head[0] == OPTION_subset)
        buffer_free(&options->values.subset_positions);
    TRY(buffer_append(&options->history, head, 2, error));
    return buffer_append(&options->history, text, bytes, error);
}

settings settings_for(const settings *all, unsigned reader) {
    settings own = *settings_of(NULL);
    const option *next = option_table;
#define OPTION(name, ...)                                                                          \
    if (next++->info.readers & reader)                                                             \
        own.name = all->name;
#include "base/option_table.h"
#undef OPTION
    return own;
}

typedef struct {
    int64_t end;
    const option *option;
    bool from_config;
    const char *text;
} history_entry;

/* Start with all zeros. */
static bool next_in_history(const collate_options *options, history_entry *entry) {
    if (!options || entry->end == options->history.size)
        return false;
    const char *head = options->history.data + entry->end;
    *entry = (history_entry){entry->end + 3 + (int64_t)strlen(head + 2),
                             &option_table[(unsigned char)head[0]], head[1], head + 2};
    return true;
}

collate_status options_copy_some(const collate_options *options, option_filter wants,
                                 collate_options **copy, collate_error *error) {
    collate_status status = collate_options_create(copy, error);
    for (history_entry each = {0}; status == COLLATE_OK && next_in_history(options, &each);)
        if (!wants || wants(&each.option->info))
            status = apply(*copy, each.option, each.text, each.from_config, error);
    if (status != COLLATE_OK) {
        collate_options_destroy(*copy);
        *copy = NULL;
    }
    return status;
}

collate_status options_copy(const collate_options *options, collate_options **copy,
                            collate_error *error) {
    return options_copy_some(options, NULL, copy, error);
}

uint64_t options_checksum(const collate_options *options, option_filter wants) {
    uint64_t sum = 0;
    for (history_entry each = {0}; next_in_history(options, &each);) {
        const char *name = each.option->info.name;
        uint64_t parts[] = {sum, checksum(name, strlen(name)),
                            checksum(each.text, strlen(each.text))};
        if (wants(&each.option->info))
            sum = checksum(parts, sizeof parts);
    }
    return sum;
}

const char *collate_options_get(const collate_options *options, const char *name) {
    const char *value = NULL;
    for (history_entry each = {0}; name && next_in_history(options, &each);)
        if (strcmp(each.option->info.name, name) == 0)
            value = each.text;
    return value;
}

static collate_status apply_json(collate_options *options, const option *option, const char *field,
                                 const json_t *value, collate_error *error) {
    buffer text = {0};
    collate_status status = COLLATE_OK;
    if (field)
        status = buffer_append(&text, field, (int64_t)strlen(field), error);
    if (status == COLLATE_OK && field)
        status = buffer_append(&text, ":", 1, error);
    if (status == COLLATE_OK)
        status = option_spell(option, value, &text, error);
    if (status == COLLATE_OK)
        status = apply(options, option, text.data, true, error);
    buffer_free(&text);
    return status;
}

static collate_status apply_member(collate_options *options, const char *name, json_t *value,
                                   collate_error *error) {
    const option *option;
    TRY(option_find(name, &option, error));
    if (option == &option_table[OPTION_config])
        return FAIL(error, COLLATE_ERROR_ARGUMENT, "a config file cannot name another");
    if (json_is_null(value))
        return COLLATE_OK;

    json_t *item;
    if (option->info.per_field && json_is_object(value)) {
        for (void *at = json_object_iter(value); at; at = json_object_iter_next(value, at))
            TRY(apply_json(options, option, json_object_iter_key(at), json_object_iter_value(at),
                           error));
    } else if ((option->info.per_field || option->kind == KIND_TEXTS) && json_is_array(value)) {
        for (size_t i = 0; (item = json_array_get(value, i)); i++)
            TRY(apply_json(options, option, NULL, item, error));
    } else {
        TRY(apply_json(options, option, NULL, value, error));
    }
    return COLLATE_OK;
}

static collate_status read_config(collate_options *options, const char *path,
                                  collate_error *error) {
    json_t *root;
    collate_status status = json_file_read(path, &root, error);
    if (status == COLLATE_OK && !json_is_object(root))
        status = FAIL(error, COLLATE_ERROR_ARGUMENT, "expected a JSON object of options");
    for (void *at = json_object_iter(root); at && status == COLLATE_OK;
         at = json_object_iter_next(root, at))
        status = apply_member(options, json_object_iter_key(at), json_object_iter_value(at), error);
    json_decref(root);
    if (status != COLLATE_OK)
        error_prefix(error, "config file %s", path);
    return status;
}

collate_status collate_options_set(collate_options *options, const char *name, const char *value,
                                   collate_error *error) {
    REQUIRE(error, options);
    REQUIRE(error, name);
    REQUIRE(error, value);
    const option *option;
    TRY(option_find(name, &option, error));
    if (option == &option_table[OPTION_config])
        return read_config(options, value, error);
    return apply(options, option, value, false, error);
}

collate_status collate_options_set_subset(collate_options *options, const int64_t *records,
                                          size_t count, collate_error *error) {
    REQUIRE(error, options);
    REQUIRE(error, records);
    if (count == 0 || count > INT32_MAX)
        return REFUSE(error, "option subset: expected 1 to %d records, not %zu", INT32_MAX, count);
    buffer copy = {0};
    TRY(buffer_append(&copy, records, (int64_t)(count * sizeof *records), error));
    buffer_free(&options->values.subset_positions);
    options->values.subset_positions = copy;
    option_clear(&option_table[OPTION_subset], &options->values);
    options->direct[OPTION_subset] = true;
    return COLLATE_OK;
}
