/* From a step of the plan to the rows of an assembly, and to other rows where some cannot be read.
 */
#pragma once

#include "loader/assembly.h"
#include "loader/blueprint.h"
#include "plan/cursor.h"

/* Deals the next step, and gives the assembly all that it needs for assembly_lay_out. */
void rows_deal(const blueprint *blueprint, cursor *cursor, assembly *assembly);
/* Puts a flagged copy of another record, or else zeros, into each row that failed. */
bool rows_replace_failed(const blueprint *blueprint, assembly *assembly);
