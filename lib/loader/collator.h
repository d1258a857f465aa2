/* What the writer needs of a collator, beyond collate.h. */
#pragma once

#include "base/settings.h"

/* `settings` must outlive the collator. */
collate_status collator_open_borrowing(const settings *settings, collate_collator **collator,
                                       collate_error *error);
/* The sample rate that its last features were for, or 0. */
int collator_rate(const collate_collator *collator);
