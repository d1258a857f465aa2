/* JSON values as the fields of an item. */
#pragma once

#include <jansson.h>

#include "convert/item.h"

/* Takes NaN, which Python writes for a missing number, as null. */
json_t *json_parse(conversion *conversion, const char *text, json_error_t *failure);

/* Adds each member, with nested names joined by dots. `parent` may be NULL. */
void item_add_json(conversion *conversion, item *item, const char *parent, json_t *object);

/* Whether a member has the name of one of the item's fields. */
bool json_overlaps(const item *item, json_t *object);

/* Takes the first of `names` that is text or an integer out of the object, so that it does not
 * also become a field. NULL if there is none. */
const char *json_take_text(conversion *conversion, json_t *object, const char *names);
/* False if the member is missing or null. One that is no number makes the item bad. */
bool json_get_seconds(conversion *conversion, item *item, json_t *object, const char *name,
                      double *seconds);

bool lhotse_recognise(json_t *object);
void lhotse_read(conversion *conversion, item *item, json_t *cut);
