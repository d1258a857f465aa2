/* Writing the items as a dataset, and accounting for each. */
#pragma once

#include "convert/item.h"

/* Fails now if the output folder would be refused after the inputs are read. */
collate_status output_check(const conversion *conversion, collate_error *error);
collate_status output_write(conversion *conversion, collate_error *error);
