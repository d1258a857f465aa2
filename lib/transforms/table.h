/* The types of transform, and what several of them share. */
#pragma once

#include "transforms/pipeline.h"

extern const transform_type channel_transform, resample_transform, speed_transform, crop_transform,
    level_transform, mix_transform, reverb_transform, features_transform, fft_mag_transform,
    normalize_transform, mask_transform, warp_transform, substitute_transform, stack_transform,
    one_of_transform, multi_hot_transform;

/* Each of these walks, and gives NULL past the last. */
const transform_type *transform_type_at(size_t position);
/* The type's own, and then those that all types have. */
const option *transform_key_at(const transform_type *type, size_t position);
/* What the options can be shorthand for, in the order in which it runs. */
const transform_type *shorthand_at(size_t position, int *turn);

/* For a type that works ON_ANY: its key `field`, or else the audio, or else feats. */
collate_status take_any_field(transform *self, const pipeline *pipeline, collate_error *error);

/* ---- Audio -------------------------------------------------------------------------------- */

collate_status need_one_channel(const transform *self, const pipeline *pipeline,
                                collate_error *error);
/* Refuses unless all records have one known rate at that node. */
collate_status need_rate(const transform *self, const pipeline *pipeline, int node,
                         collate_error *error);
/* Whether a transform that is for all audio, unless its keys name a field, works on this one. */
bool takes_audio_field(const transform *self, const pipeline *pipeline, int field);

/* ---- Frames ------------------------------------------------------------------------------- */

/* One op does these, in this order. */
typedef enum { EDIT_WARP = 1, EDIT_NORMALIZE, EDIT_MASKS, EDIT_LAST } edit_stage;

/* The node whose op can do that stage next: the field's own if `may_join` and the order allow. */
collate_status find_editor(transform *self, pipeline *pipeline, edit_stage stage, bool may_join,
                           pipeline_node **node, collate_error *error);
/* Makes a node's op normalise, by a NORMALIZE_ value. */
collate_status normalize_frames(pipeline_node *node, int64_t by, const char *stats,
                                collate_error *error);
/* From the options, or the keys, `normalize`, `normalize_stats` and the kind of features. */
int64_t normalize_choose(int64_t by, const char *stats, int64_t features);

/* ---- Labels ------------------------------------------------------------------------------- */

/* The `length` of a sum of labels. The node's `size` is the number of classes, or 0 if it has no
 * ids. */
int64_t labels_length(const pipeline_node *node, const draw_key *key, int64_t length);
/* As lists of ids, two or more values that are all 0 or 1 would tell no records apart. */
bool labels_are_multi_hot(const record_set *records, size_t field, int64_t classes);
/* Refuses a record whose ids, at a node that reads, are not below `classes`. */
collate_status labels_check_ids(const pipeline_node *read, int64_t classes, collate_error *error);

/* ---- Resampling --------------------------------------------------------------------------- */

/* Adds a ratio to an op; `from` steps give `to`. After the last comes resampling_finish. */
collate_status resampling_add(resampling *all, int64_t from, int64_t to, collate_error *error);
collate_status resampling_finish(resampling *all, collate_error *error);
/* By that ratio or, for -1, the bound over all that `epoch` names. */
int64_t resampling_length(const pipeline_node *node, int ratio, int64_t epoch, int64_t length);
void resampling_choose(const pipeline_node *node, int ratio, const row_state *row);
/* The rest of a node_type. */
row_span resampling_needs(const pipeline_node *node, int input, const row_state *row);
int64_t resampling_most_needed(const pipeline_node *node, int input, int64_t made, int64_t all);
void resampling_describe(const pipeline_node *node, const row_state *row, const op_row *into);
#define RESAMPLING_NODE(its_length)                                                                \
    {                                                                                              \
        .kind = OP_RESAMPLE, .is_partial = true, .can_bypass = true, .length = (its_length),       \
        .needs = resampling_needs, .most_needed = resampling_most_needed,                          \
        .describe = resampling_describe                                                            \
    }

/* A node that brings every record to one rate. */
extern const node_type rate_node;
collate_status rate_node_configure(pipeline_node *node, int rate, collate_error *error);
void rate_node_choose(const pipeline_node *node, int64_t record, const row_state *row);

/* ---- The clock ---------------------------------------------------------------------------- */

/* Puts a stored field on the record's clock, if it is known to run along it. */
void clock_place(const pipeline *pipeline, pipeline_node *node);
/* Whether a transform that moves its field in time must take this one along. */
bool clock_takes(const transform *self, const pipeline *pipeline, int field);
/* Follows such a transform's nodes. `matters` is false if it changes no record. */
collate_status clock_note_move(const transform *self, pipeline *pipeline, bool is_cut, bool matters,
                               collate_error *error);
/* For a transform that moves frames within their field, and can take no other along. */
void clock_note_warp(const transform *self, pipeline *pipeline);
/* Refuses, or warns of, the fields that the moves would leave out of step. */
collate_status clock_check_fields(const pipeline *pipeline, bool is_first, collate_error *error);
/* Refuses a record whose fields do not last equally long, by their rates. */
collate_status clock_check_records(const pipeline *pipeline, collate_error *error);
