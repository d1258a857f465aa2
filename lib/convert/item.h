/* An item is an input record that has been found but not yet loaded. */
#pragma once

#include "convert/conversion.h"
#include "writer/private.h"

enum { MOST_FIELDS = 4096, MOST_NESTING = 32, LONGEST_NAME = 255 };

/* The loading of one item, on a worker thread. */
typedef struct {
    conversion *conversion;
    const struct item *item;
    arena arena;            /* lasts until the record is written */
    collate_record *stored; /* the record of a dataset that the values come from */
    collate_record record;
    origin_list clips;            /* where its audio came from, for the writer */
    prepared_record *prepared;    /* or NULL */
    struct audio_origin *origins; /* of the values that were decoded from files */
    const char *filtered;         /* why the record is left out on request, or NULL */
    int sample_rate;              /* of its main audio, or 0 */
    int64_t samples, bytes, unknown_tokens;
    collate_status status;
    collate_error error;
} job;

/* Completes `value`, which holds what the field knows. COLLATE_ERROR_MEMORY ends the conversion,
 * and any other failure makes the record bad. */
typedef collate_status (*field_load_fn)(const void *source, job *job, collate_value *value,
                                        collate_error *error);

typedef enum {
    FORM_TYPED,
    FORM_CELL,      /* text whose type follows from the rest of its column */
    FORM_EURO_CELL, /* the same, where a comma is known to be the decimal mark */
    FORM_ABSENT     /* None, null or an empty cell */
} field_form;

typedef struct field {
    struct field *next;
    const char *name;
    const void *data; /* the values, or with `load` its source */
    field_load_fn load;
    const int64_t *shape; /* NULL if only `load` knows it; the first axis is then time */
    collate_dtype dtype;
    uint8_t ndim, form;
    uint8_t time_axis;
    bool is_audio : 1, drops_other_axis : 1, is_one_number : 1;
    bool is_time_first : 1; /* for certain, so that --time-axis has nothing left to settle */
    bool is_joined : 1;     /* text that was a list of several words */
    bool is_one_name : 1;   /* text that cannot be a list or a sentence, as a folder's name */
    bool has_rate : 1;      /* in the dataset that it comes from */
} field;

typedef struct item {
    const char *key; /* NULL for the record's position, or until a dataset's record is read */
    /* Where the key is a file's stem: longer names for when that clashes. The last is unique. */
    const char *longer_keys[2];
    const char *file;
    int64_t line;   /* from 1; 0 if the file has no lines */
    int64_t number; /* among the file's records, from 1; 0 if the line says enough */
    field *fields, *last_field;
    int field_count;
    bool from_manifest;  /* where a number may be left blank */
    bool is_filtered;    /* so that `problem` is no fault, but why the input leaves it out */
    const char *problem; /* why the record is bad, or NULL */
} item;

item *item_add(conversion *conversion, const char *file, int64_t line);
/* Marks the item as bad, unless it is already. */
void item_reject(conversion *conversion, item *item, const char *format, ...) PRINTF_LIKE(3, 4);
/* Leaves the item out, to be counted as filtered, whether or not it is bad. Keeps the pointer. */
void item_filter(item *item, const char *reason);
/* Puts the item's file, line and `key` (or NULL) before the message. */
void item_locate(const item *item, const char *key, collate_error *error);
field *item_find(const item *item, const char *name);
void item_remove(item *item, const field *field);

/* These keep the pointers that they are given. */
field *item_add_field(conversion *conversion, item *item, const char *name, field field);
void item_add_text(conversion *conversion, item *item, const char *name, const char *text);
void item_add_cell(conversion *conversion, item *item, const char *name, const char *text);
void item_add_absent(conversion *conversion, item *item, const char *name);
/* For a value that no field can hold. Tells the user, or for a label or audio rejects the item. */
void item_leave_out(conversion *conversion, item *item, const char *name, const char *what);

field field_of_bool(bool value);
field field_of_integer(conversion *conversion, int64_t value);
field field_of_real(conversion *conversion, double value);
/* Copies the shape, but not the data. */
field field_of_array(conversion *conversion, collate_dtype dtype, int ndim, const int64_t *shape,
                     const void *data);
/* Gives a field of an item another value. */
void field_replace(field *field, struct field value);
/* "PARENT.NAME", or NAME for a NULL parent, in a form that the writer takes. */
const char *field_name(conversion *conversion, item *item, const char *parent, const char *name);

/* Some of the conversion's items, until the next one is added. */
typedef struct {
    item **at;
    int64_t count;
} item_range;

int64_t items_count(const conversion *conversion);
item_range items_from(const conversion *conversion, int64_t first);

#define FOR_EACH_ITEM(each, conversion)                                                            \
    for (item **each##_at = BUFFER_ITEMS((conversion)->items, item *), *each;                      \
         each##_at && (char *)each##_at < (conversion)->items.data + (conversion)->items.size &&   \
         (each = *each##_at);                                                                      \
         each##_at++)
