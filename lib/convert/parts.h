/* The last stage on several ranks. The items are cut into stripes, which go to the ranks in turn. A
 * stripe becomes parts: finished datasets of one shard, which outlast a kill. Rank 0 joins them. */
#pragma once

#include "convert/team.h"

collate_status parts_write(conversion *conversion, team *team, collate_error *error);
