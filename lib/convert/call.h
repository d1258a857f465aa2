/* collate_convert, for the library itself. */
#pragma once

#include "convert/plugin.h"

/* Completes a call that has its inputs, folder, report and stamps, and makes it. */
collate_status convert_run(convert_call *call, const collate_options *options,
                           collate_error *error);
/* What a conversion does without a callback: it logs the notes, and what is left out. */
collate_status convert_report_to_log(void *context, const collate_progress *progress,
                                     collate_error *error);
