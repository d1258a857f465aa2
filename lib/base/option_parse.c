#include "base/option_parse.h"

#include <inttypes.h>
#include <jansson.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/size.h"
#include "base/suggest.h"
#include "base/text.h"

#define LOADER COLLATE_FOR_LOADER
#define COLLATOR COLLATE_FOR_COLLATOR
#define DATASET COLLATE_FOR_DATASET
#define CONVERTER COLLATE_FOR_CONVERTER
#define WRITER (COLLATE_FOR_WRITER | CONVERTER)
#define GROUP COLLATE_FOR_GROUP

const option option_table[OPTION_COUNT] = {
#define OPTION(id, its_topic, its_kind, detail, its_default, its_readers, its_help)                \
    {.info.name = #id,                                                                             \
     .info.topic = (its_topic),                                                                    \
     .info.default_value = (its_default),                                                          \
     .info.help = (its_help),                                                                      \
     .info.per_field = KIND_##its_kind >= KIND_FIELD_CHOICE,                                       \
     .info.readers = (its_readers),                                                                \
     .kind = KIND_##its_kind,                                                                      \
     .offset = offsetof(settings, id),                                                             \
     TYPE_##its_kind detail},
#include "base/option_table.h"
#undef OPTION
};

const collate_option *collate_option_at(size_t position) {
    return position < OPTION_COUNT ? &option_table[position].info : NULL;
}

collate_status option_find(const char *name, const option **found, collate_error *error) {
    suggestion meant = suggest_option(name);
    for (size_t i = 0; i < OPTION_COUNT; i++) {
        *found = &option_table[i];
        if (strcmp(name, option_table[i].info.name) == 0)
            return COLLATE_OK;
        suggest_offer(&meant, option_table[i].info.name);
    }
    error_set(error, COLLATE_ERROR_ARGUMENT, "unknown option \"%s\".", name);
    if (meant.best)
        error_append(error, " Did you mean \"%s\"?", meant.best);
    error_append(error, "%s", meant.advice);
    return COLLATE_ERROR_ARGUMENT;
}

static collate_status refuse(const option *option, const char *text, const char *wanted,
                             collate_error *error) {
    return FAIL(error, COLLATE_ERROR_ARGUMENT, "option %s: expected %s, not \"%s\"",
                option->info.name, wanted, text);
}

static collate_status parse_bool(const option *option, const char *text, bool *value,
                                 collate_error *error) {
    static const char *const words[] = {"false", "true", "0", "1", "no", "yes", "off", "on"};
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        if (strcasecmp(text, words[i]) == 0) {
            *value = i % 2;
            return COLLATE_OK;
        }
    }
    return refuse(option, text, "true or false", error);
}

static collate_status parse_switch(const option *option, const char *text, int64_t *value,
                                   collate_error *error) {
    bool on;
    TRY(parse_bool(option, text, &on, error));
    *value = on;
    return COLLATE_OK;
}

static collate_status refuse_range(const option *option, const char *text, bool too_low,
                                   collate_error *error) {
    return FAIL(error, COLLATE_ERROR_ARGUMENT, "option %s must be at %s %" PRId64 ", not %s",
                option->info.name, too_low ? "least" : "most",
                too_low ? option->lowest : option->highest, text);
}

static collate_status parse_number(const option *option, const char *text, double *value,
                                   collate_error *error) {
    double number;
    if (!text_to_double(text, &number) || isnan(number))
        return refuse(option, text, "a number", error);
    if (number < (double)option->lowest || number > (double)option->highest)
        return refuse_range(option, text, number < (double)option->lowest, error);
    *value = number;
    return COLLATE_OK;
}

/* K, M, G and T are powers of 1024, with or without "B" or "iB". "all" is no limit. */
static bool text_to_bytes(const char *text, int64_t *bytes) {
    *bytes = SIZE_HUGE;
    if (strcmp(text, "all") == 0)
        return true;
    static const char units[] = "KMGTkmgt";
    char digits[32] = "";
    size_t length = strspn(text, "0123456789.");
    double number;
    if (length >= sizeof digits || !text_to_double(memcpy(digits, text, length), &number))
        return false;
    const char *rest = text + length;
    const char *unit = *rest ? strchr(units, *rest) : NULL;
    if (unit) {
        number = ldexp(number, 10 * (1 + (int)(unit - units) % 4));
        rest += rest[1] == 'i' ? 2 : 1;
    }
    if (number >= 0x1p63 || (*rest && strcasecmp(rest, "B") != 0))
        return false;
    *bytes = (int64_t)number;
    return true;
}

/* An option that takes any int64 is a seed, and torch.initial_seed() uses all 64 bits. */
static bool text_to_bits(const char *text, int64_t *bits) {
    if (text_to_integer(text, bits))
        return true;
    errno = 0;
    *bits = (int64_t)strtoull(text, NULL, 10);
    return *text && !text[strspn(text, "0123456789")] && errno == 0;
}

static collate_status parse_integer(const option *option, const char *text, int64_t *value,
                                    collate_error *error) {
    int64_t number;
    bool is_size = option->kind == KIND_BYTES;
    bool parsed = is_size                       ? text_to_bytes(text, &number)
                  : option->lowest == INT64_MIN ? text_to_bits(text, &number)
                                                : text_to_integer(text, &number);
    if (!parsed)
        return refuse(option, text, is_size ? "a size such as 512M or 4G" : "an integer", error);
    if (number < option->lowest || number > option->highest)
        return refuse_range(option, text, number < option->lowest, error);
    *value = number;
    return COLLATE_OK;
}

static collate_status parse_choice(const option *option, const char *text, int64_t *value,
                                   collate_error *error) {
    const char *choice = option->info.type;
    for (int64_t position = 0; *choice; position++) {
        size_t length = strcspn(choice, "|");
        if (strlen(text) == length && strncmp(text, choice, length) == 0) {
            *value = position;
            return COLLATE_OK;
        }
        choice += length + (choice[length] != '\0');
    }
    return refuse(option, text, option->info.type, error);
}

static collate_status parse_text(const char *text, char **value, collate_error *error) {
    char *copy = strdup(text);
    if (!copy)
        return FAIL_MEMORY(error);
    free(*value);
    *value = copy;
    return COLLATE_OK;
}

static collate_status parse_json(const option *option, const char *text, json_t **value,
                                 collate_error *error) {
    json_error_t problem = {0};
    json_t *list = json_loads(text, JSON_REJECT_DUPLICATES | JSON_DECODE_ANY, &problem);
    if (json_is_array(list)) {
        json_decref(*value);
        *value = list;
        return COLLATE_OK;
    }
    json_decref(list);
    return REFUSE(error,
                  "option %s: expected a JSON list such as [{\"type\": \"crop\", \"seconds\": 2}], "
                  "not \"%.200s\"%s%s. A file of options is given with config.",
                  option->info.name, text, *problem.text ? ": " : "", problem.text);
}

static void list_clear(setting_list *list) {
    for (size_t i = 0; i < list->count; i++)
        free(list->items[i].field);
    free(list->items);
    *list = (setting_list){0};
}

const setting_item *setting_find(const setting_list *list, const char *field) {
    for (size_t i = 0; i < list->count; i++)
        if (strcmp(list->items[i].field, field) == 0)
            return &list->items[i];
    return NULL;
}

static collate_status list_put(setting_list *list, const char *field, size_t length,
                               setting_item item, collate_error *error) {
    setting_item *items = reallocarray(list->items, list->count + 1, sizeof *items);
    if (!items)
        return FAIL_MEMORY(error);
    list->items = items;
    item.field = item.text ? strdup(field) : strndup(field, length);
    if (!item.field)
        return FAIL_MEMORY(error);
    item.field[length] = '\0';
    if (item.text)
        item.text = item.field + length + 1;

    setting_item *old = (setting_item *)setting_find(list, item.field);
    if (!old) {
        items[list->count++] = item;
    } else if (item.from_config && !old->from_config) {
        free(item.field);
    } else {
        free(old->field);
        *old = item;
    }
    list->given = true;
    return COLLATE_OK;
}

static collate_status parse_list(const char *text, setting_list *value, collate_error *error) {
    setting_list list = {.given = true};
    collate_status status = COLLATE_OK;
    while (status == COLLATE_OK && *(text += strspn(text, ", "))) {
        size_t span = strcspn(text, ","), length = span;
        while (text[length - 1] == ' ')
            length--;
        status = list_put(&list, text, length, (setting_item){0}, error);
        text += span;
    }
    list_clear(status == COLLATE_OK ? value : &list);
    if (status == COLLATE_OK)
        *value = list;
    return status;
}

/* The first that is set directly takes the place of those from a config file. */
static collate_status add_text(const char *text, bool from_config, setting_list *list,
                               collate_error *error) {
    setting_item *items = reallocarray(list->items, list->count + 1, sizeof *items);
    if (!items)
        return FAIL_MEMORY(error);
    list->items = items;
    setting_item added = {.field = strdup(text), .from_config = from_config};
    if (!added.field)
        return FAIL_MEMORY(error);
    while (!from_config && list->count > 0 && items[list->count - 1].from_config)
        free(items[--list->count].field);
    items[list->count++] = added;
    list->given = true;
    return COLLATE_OK;
}

static collate_status parse_numbers(const option *option, const char *text, setting_list *value,
                                    collate_error *error) {
    setting_list list = {.items = calloc(strlen(text) + 1, sizeof *list.items), .given = true};
    char *copy = strdup(text), *rest = copy;
    collate_status status = list.items && copy ? COLLATE_OK : FAIL_MEMORY(error);
    while (status == COLLATE_OK && rest) {
        const char *item = strsep(&rest, ",");
        status =
            parse_number(option, item + strspn(item, " "), &list.items[list.count++].real, error);
    }
    free(copy);
    list_clear(status == COLLATE_OK ? value : &list);
    if (status == COLLATE_OK)
        *value = list;
    return status;
}

static collate_status parse_per_field(const option *option, const char *text, bool from_config,
                                      setting_list *list, collate_error *error) {
    if (!*text && !from_config) {
        list_clear(list);
        return COLLATE_OK;
    }
    const char *colon = strrchr(text, ':');
    if (!colon || colon == text)
        return refuse(option, text, "FIELD:VALUE", error);
    const char *value = colon + 1;
    setting_item item = {.from_config = from_config};
    if (option->kind == KIND_FIELD_CHOICE) {
        TRY(parse_choice(option, value, &item.integer, error));
    } else if (option->kind == KIND_FIELD_TEXT) {
        item.text = value;
    } else if (option->kind == KIND_FIELD_INTEGER) {
        TRY(parse_integer(option, value, &item.integer, error));
    } else {
        item.is_real = !text_to_integer(value, &item.integer);
        if (!text_to_double(value, &item.real))
            return refuse(option, value, "a number", error);
    }
    return list_put(list, text, (size_t)(colon - text), item, error);
}

collate_status option_parse(const option *option, const char *text, bool from_config, void *into,
                            collate_error *error) {
    void *value = (char *)into + option->offset;
    switch (option->kind) {
    case KIND_BOOL: return parse_bool(option, text, value, error);
    case KIND_SWITCH: return parse_switch(option, text, value, error);
    case KIND_NUMBER: return parse_number(option, text, value, error);
    case KIND_INTEGER:
    case KIND_BYTES: return parse_integer(option, text, value, error);
    case KIND_CHOICE: return parse_choice(option, text, value, error);
    case KIND_TEXT: return parse_text(text, value, error);
    case KIND_JSON: return parse_json(option, text, value, error);
    case KIND_LIST: return parse_list(text, value, error);
    case KIND_TEXTS: return add_text(text, from_config, value, error);
    case KIND_NUMBERS: return parse_numbers(option, text, value, error);
    default: return parse_per_field(option, text, from_config, value, error);
    }
}

/* Jansson goes on after a key that it could not write, so a failure has to be remembered. */
typedef struct {
    buffer *text;
    bool has_failed;
} dump;

static int append_dump(const char *part, size_t bytes, void *context) {
    dump *into = context;
    into->has_failed |= buffer_append(into->text, part, (int64_t)bytes, NULL) != COLLATE_OK;
    return into->has_failed ? -1 : 0;
}

collate_status option_spell(const option *option, const json_t *value, buffer *text,
                            collate_error *error) {
    bool is_list = json_is_array(value) && option->kind != KIND_JSON;
    size_t count = is_list ? json_array_size(value) : 1;
    dump into = {text, false};
    int failed = 0;
    for (size_t i = 0; i < count; i++) {
        const json_t *item = is_list ? json_array_get(value, i) : value;
        failed |= append_dump(",", i > 0, &into);
        if (json_is_string(item))
            failed |= append_dump(json_string_value(item), json_string_length(item), &into);
        else
            failed |= json_dump_callback(item, append_dump, &into, JSON_ENCODE_ANY);
    }
    return failed | append_dump("", 1, &into) ? FAIL_MEMORY(error) : COLLATE_OK;
}

void option_reset(const option *option, void *in) {
    option_clear(option, in);
    if (option->info.default_value)
        option_parse(option, option->info.default_value, false, in, NULL);
}

void option_clear(const option *option, void *in) {
    void *value = (char *)in + option->offset;
    if (option->kind == KIND_BOOL) {
        *(bool *)value = false;
    } else if (option->kind == KIND_NUMBER) {
        *(double *)value = NAN;
    } else if (option->kind == KIND_TEXT) {
        free(*(char **)value);
        *(char **)value = NULL;
    } else if (option->kind == KIND_JSON) {
        json_decref(*(json_t **)value);
        *(json_t **)value = NULL;
    } else if (option->kind >= KIND_LIST) {
        list_clear(value);
    } else {
        *(int64_t *)value = UNSET;
    }
}
