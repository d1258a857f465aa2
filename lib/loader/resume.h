/* Moving a cursor to a saved state. After a failure the trainer's end is where it was. */
#pragma once

#include "loader/blueprint.h"
#include "plan/cursor.h"

collate_status resume_from_text(const blueprint *blueprint, cursor *cursor, const char *text,
                                collate_error *error);
/* Does nothing unless the option `resume` is set. */
collate_status resume_by_option(const blueprint *blueprint, cursor *cursor,
                                const settings *settings, collate_error *error);
