/* Writing the items as a dataset, and accounting for each. */
#pragma once

#include "convert/item.h"

/* Fails now if the output folder would be refused after the inputs are read. */
collate_status output_check(const conversion *conversion, const collate_options *options,
                            collate_error *error);
/* Prints the summary. SIGINT, SIGTERM and SIGHUP end the process after it has cleaned up. */
collate_status output_write(conversion *conversion, const collate_options *options, double started,
                            collate_error *error);
