/* The tensors that the host builds without an op: numbers, lengths, draws and text. */
#pragma once

#include "loader/slot.h"

/* Fills in one tensor of a slot's batch, whose rows have their pieces and their lengths. */
void numbers_build(const slot *slot, size_t position);
