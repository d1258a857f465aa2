/* From a step of the plan to the rows of a slot, and to other rows where some cannot be read. */
#pragma once

#include "loader/setup.h"
#include "loader/slot.h"
#include "plan/cursor.h"

/* Deals the next step, and gives the slot all that it needs for slot_lay_out. */
void deal_rows(const setup *setup, cursor *cursor, slot *slot);
/* Puts a flagged copy of another record, or else zeros, into each row that failed. */
bool deal_stand_ins(const setup *setup, slot *slot);
