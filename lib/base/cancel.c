#include "base/cancel.h"

static _Thread_local collate_cancel_fn asked;
static _Thread_local void *asked_context;

void collate_cancel_set(collate_cancel_fn cancel, void *context) {
    asked = cancel;
    asked_context = context;
}

collate_status cancel_check(const atomic_bool *is_cancelled, collate_error *error) {
    if (is_cancelled ? *is_cancelled : asked && asked(asked_context))
        return FAIL(error, COLLATE_ERROR_CANCELLED, "cancelled");
    return COLLATE_OK;
}
