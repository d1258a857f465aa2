#include "convert/formats/json_fields.h"

#include <math.h>
#include <string.h>

#include "base/size.h"
#include "convert/classes.h"
#include "convert/names.h"
#include "convert/text_file.h"

/* jansson has no infinity, so the second largest double stands for it. NumPy writes the largest. */
#define INFINITY_TEXT "1.7976931348623155e308"
#define INFINITY_STAND_IN 1.7976931348623155e308

static double real_of(json_t *number) {
    double value = json_number_value(number);
    return fabs(value) == INFINITY_STAND_IN ? copysign((double)INFINITY, value) : value;
}

/* Whether the nested arrays have this shape, with numbers at the bottom. */
static bool is_block(json_t *value, const int64_t *shape, int ndim, bool *any_real) {
    *any_real |= json_is_real(value);
    if (ndim == 0)
        return json_is_number(value);
    if (!json_is_array(value) || (int64_t)json_array_size(value) != *shape)
        return false;
    for (size_t i = 0; i < json_array_size(value); i++)
        if (!is_block(json_array_get(value, i), shape + 1, ndim - 1, any_real))
            return false;
    return true;
}

static char *copy_block(json_t *value, bool as_real, char *into) {
    if (json_is_number(value) && as_real)
        return mempcpy(into, &(double){real_of(value)}, sizeof(double));
    if (json_is_number(value))
        return mempcpy(into, &(int64_t){json_integer_value(value)}, sizeof(int64_t));
    for (size_t i = 0; i < json_array_size(value); i++)
        into = copy_block(json_array_get(value, i), as_real, into);
    return into;
}

static bool is_list_of_names(json_t *array) {
    for (size_t i = 0; i < json_array_size(array); i++)
        if (!json_is_string(json_array_get(array, i)))
            return false;
    return true;
}

static void leave_out_list(conversion *run, item *into, const char *name, const char *what) {
    item_leave_out(run, into, name, what);
    if (!into->problem)
        must_have_memory(string_set_add(&run->lists_left_out, name, NULL, NULL));
}

static void add_names(conversion *run, item *into, const char *name, json_t *array) {
    if (!classes_are_several(run, name)) {
        leave_out_list(
            run, into, name,
            arena_format(&run->arena, "a list of names, which needs --multi-label=%s", name));
        return;
    }
    buffer list = {0};
    for (size_t i = 0; i < json_array_size(array); i++)
        classes_append(&list, LABEL_NAME_MARK, json_string_value(json_array_get(array, i)));
    item_add_text(run, into, name, classes_keep(run, &list));
}

static void add_array(conversion *run, item *into, const char *name, json_t *array) {
    int64_t shape[COLLATE_MAX_DIMS] = {0};
    int ndim = 0;
    for (json_t *at = array; json_is_array(at) && ndim < MOST_VALUE_DIMS;
         at = json_array_get(at, 0))
        shape[ndim++] = (int64_t)json_array_size(at);
    bool is_real = false;
    if (is_block(array, shape, ndim, &is_real)) {
        char *values = arena_zeros(&run->arena, (size_t)size_product(shape, ndim) * sizeof(double));
        copy_block(array, is_real, values);
        item_add_field(
            run, into, name,
            field_of_array(run, is_real ? COLLATE_FLOAT64 : COLLATE_INT64, ndim, shape, values));
    } else if (is_list_of_names(array)) {
        add_names(run, into, name, array);
    } else {
        leave_out_list(run, into, name, "a list that is not a block of numbers");
    }
}

/* Exports put numbers in quotes, and pandas writes ids as 3.0. */
static void add_text(conversion *run, item *into, const char *name, const char *text) {
    bool may_be_number = name_is_in(name, LABEL_NAMES " " RATE_NAMES " duration weight");
    (may_be_number ? item_add_cell : item_add_text)(run, into, name,
                                                    arena_format(&run->arena, "%s", text));
}

static void add_real(conversion *run, item *into, const char *name, double value) {
    bool is_id = name_is_in(name, LABEL_NAMES) && fabs(value) <= INT32_MAX && value == rint(value);
    item_add_field(run, into, name,
                   is_id ? field_of_integer(run, (int64_t)value) : field_of_real(run, value));
}

static void add_members(conversion *run, item *into, const char *parent, json_t *object,
                        int depth) {
    const char *key;
    json_t *value;
    if (depth > MOST_NESTING)
        item_reject(run, into, "it is nested more than %d deep, which is the limit", MOST_NESTING);
    json_object_foreach (object, key, value) {
        const char *name = field_name(run, into, parent, key);
        if (into->problem)
            return;
        if (json_is_object(value))
            add_members(run, into, name, value, depth + 1);
        else if (json_is_array(value))
            add_array(run, into, name, value);
        else if (json_is_string(value))
            add_text(run, into, name, json_string_value(value));
        else if (json_is_integer(value))
            item_add_field(run, into, name, field_of_integer(run, json_integer_value(value)));
        else if (json_is_real(value))
            add_real(run, into, name, real_of(value));
        else if (json_is_boolean(value))
            item_add_field(run, into, name, field_of_bool(json_is_true(value)));
        else
            item_add_absent(run, into, name);
    }
}

/* The bytes of one of Python's words at `text`, which is appended as JSON; or 0. */
static size_t mend_word(const char *text, buffer *into) {
    static const char *const words[][2] = {{"NaN", "null"}, {"Infinity", INFINITY_TEXT}};
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        if (strncmp(text, words[i][0], strlen(words[i][0])) == 0) {
            must_have_memory(buffer_append(into, words[i][1], (int64_t)strlen(words[i][1]), NULL));
            return strlen(words[i][0]);
        }
    }
    return 0;
}

json_t *json_parse(const char *text, json_error_t *failure) {
    const size_t flags = JSON_REJECT_DUPLICATES | JSON_DECODE_ANY;
    json_t *parsed = json_loads(text, flags, failure);
    if (parsed || json_error_code(failure) != json_error_invalid_syntax)
        return parsed;
    buffer mended = {0};
    for (bool in_string = false; *text;) {
        size_t size = in_string ? 0 : mend_word(text, &mended);
        if (size == 0) {
            in_string ^= *text == '"';
            size = *text == '\\' && text[1] ? 2 : 1;
            must_have_memory(buffer_append(&mended, text, (int64_t)size, NULL));
        }
        text += size;
    }
    parsed = json_loadb(mended.data, (size_t)mended.size, flags, failure);
    buffer_free(&mended);
    return parsed;
}

void item_add_json(conversion *run, item *into, const char *parent, json_t *object) {
    add_members(run, into, parent, object, 1);
}

void item_add_json_file(conversion *run, item *into, const char *path, const char *text,
                        const char *name) {
    json_error_t failure;
    json_t *object = json_parse(text, &failure);
    if (!object)
        item_reject(run, into, "%s: not valid JSON: %s", path, failure.text);
    else if (!json_is_object(object))
        item_leave_out(run, into, name, "JSON that is not an object");
    else
        item_add_json(run, into, json_overlaps(into, object) ? name : NULL, object);
    json_decref(object);
}

const char *json_find_text(json_t *object, const char *names) {
    const char *key, *best = NULL;
    json_t *value;
    json_object_foreach (object, key, value) {
        if ((json_is_string(value) || json_is_integer(value)) && name_is_in(key, names) &&
            (!best || name_rank(key, names) < name_rank(best, names)))
            best = key;
    }
    return best;
}

const char *json_take_member(conversion *run, json_t *object, const char *key) {
    if (!key)
        return NULL;
    json_t *value = json_object_get(object, key);
    const char *text =
        json_is_string(value)
            ? arena_format(&run->arena, "%s", json_string_value(value))
            : arena_format(&run->arena, "%" JSON_INTEGER_FORMAT, json_integer_value(value));
    json_object_del(object, key);
    return text;
}

const char *json_take_text(conversion *run, json_t *object, const char *names) {
    return json_take_member(run, object, json_find_text(object, names));
}

bool json_get_seconds(conversion *run, item *into, json_t *object, const char *name,
                      double *seconds) {
    json_t *value = json_object_get(object, name);
    if (!value || json_is_null(value))
        return false;
    *seconds = json_number_value(value);
    if (!json_is_number(value) &&
        !(json_is_string(value) && line_to_number(json_string_value(value), seconds)))
        item_reject(run, into, "its %s is not a number of seconds", name);
    return true;
}

bool json_overlaps(const item *self, json_t *object) {
    for (const field *each = self->fields; each; each = each->next)
        if (json_object_get(object, each->name))
            return true;
    return false;
}
