/* The JSON that describes an index's fields. */
#pragma once

#include "writer/index_builder.h"

/* The caller frees it. NULL without memory. */
char *index_describe(const index_builder *builder, bool is_first_version);
