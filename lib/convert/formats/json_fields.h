/* JSON values as the fields of an item. */
#pragma once

#include <jansson.h>

#include "convert/item.h"

/* Takes NaN, which Python writes for a missing number, as null. Takes its Infinity too. */
json_t *json_parse(const char *text, json_error_t *failure);

/* Adds each member, with nested names joined by dots. `parent` may be NULL. */
void item_add_json(conversion *conversion, item *item, const char *parent, json_t *object);

/* The same for the text of a record's own file. Its members go under `name` if one's name is taken.
 */
void item_add_json_file(conversion *conversion, item *item, const char *path, const char *text,
                        const char *name);

/* Whether a member has the name of one of the item's fields. */
bool json_overlaps(const item *item, json_t *object);

/* The key of the first of `names` that is text or an integer. NULL if there is none. */
const char *json_find_text(json_t *object, const char *names);
/* Takes such a member out of the object, so that it does not also become a field. NULL gives NULL.
 */
const char *json_take_member(conversion *conversion, json_t *object, const char *key);
/* Both in one. */
const char *json_take_text(conversion *conversion, json_t *object, const char *names);
/* False if the member is missing or null. One that is no number makes the item bad. */
bool json_get_seconds(conversion *conversion, item *item, json_t *object, const char *name,
                      double *seconds);

/* Whether the object is one of Lhotse's cuts, recordings or supervisions. */
bool lhotse_recognise(const item *item, json_t *object);
void lhotse_read(conversion *conversion, item *item, json_t *object);
