/* What the writer needs of a collator, beyond collate.h. */
#pragma once

#include "base/settings.h"

/* What `settings` points to must outlive the collator. */
collate_status collator_open_borrowing(const settings *settings, collate_collator **collator,
                                       collate_error *error);
/* From now on, it refuses audio at another rate than its last features were for. */
void collator_keep_rate(collate_collator *collator);
/* That rate, or 0. */
int collator_rate(const collate_collator *collator);
