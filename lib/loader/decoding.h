/* The option gpu_decode: pieces whose FLAC frames go to the device as they are stored.
 *
 * The device decodes whole frames into the slot's scratch, where the other ops find the piece. Its
 * frames travel, or stay resident, as a bundle: their starts, and then their bytes. */
#pragma once

#include "loader/slot.h"

/* Whether values of that form can be decoded there. It may be NULL. */
bool decoding_takes(const value_form *form);
/* Adds what a node that reads needs to a layout that is being sized. */
void decoding_size(batch_layout *layout, const pipeline_node *node);
/* Says so if the option will do nothing on this device. */
void decoding_warn(const batch_layout *layout);

/* Where the bytes begin in a bundle of that many rows. */
int64_t bundle_head_bytes(int64_t rows);

/* These two lay out a batch. `kept` is the resident bundle of the piece's whole value, or NULL. */
void decoding_start(slot *slot);
void decoding_place(slot *slot, const piece *piece, const char *kept, row_place *place);
/* Whether a worker has yet to call the next for that place. */
bool decoding_needs_frames(const row_place *place);
/* Reads a piece's frames, and adds them to the stage. Workers may do this at the same time. */
collate_status decoding_stage(slot *slot, const piece *piece, const row_place *place,
                              reader *reader, collate_error *error);
/* Waits until a submitted slot's frames are decoded, and fails if any was damaged. If the slot
 * skips bad records, it marks their rows. */
collate_status decoding_check(slot *slot, collate_error *error);
