/* A transform is host code only. It adds nodes to the pipeline, and makes the random draws that
 * their ops need. Each is one file here, and a line in table.c. */
#pragma once

#include <jansson.h>

#include "backend/op.h"
#include "base/option_parse.h"
#include "base/random.h"
#include "dataset/dataset.h"
#include "plan/lengths.h"

typedef struct pipeline pipeline;
typedef struct pipeline_node pipeline_node;
typedef struct transform transform;

/* ---- One record on its way ---------------------------------------------------------------- */

/* All that a draw depends on, so that it is the same on any rank and device, in any batch, and
 * after a resume. Where only a length is asked for, `epoch` can be one of plan/lengths.h, and
 * `record` can be ANY_RECORD. */
typedef struct {
    uint64_t seed;
    int64_t epoch, record, repeat;
} draw_key;

enum { ANY_RECORD = -1 };

typedef struct {
    int64_t first, count;
} row_span;

/* What a row is at one node. */
typedef struct {
    int64_t length;
    row_span made;    /* the part of it that later nodes need, which is all that is read or made */
    bool is_bypassed; /* no op runs, and step i is the input's step i + shift */
    int ratio;        /* which of its op's resamplers */
    int64_t shift;
    row_span heard; /* if it has a count, a resampler sees only this part of its input */
    int64_t record; /* at a node that reads; -1 if it reads nothing for this row */
} row_shape;

typedef union {
    int64_t integer;
    double real;
} draw_value;

typedef struct {
    draw_key key;
    row_shape *shapes; /* for each node */
    draw_value *draws; /* of all transforms */
} row_state;

/* A row of an op's tables. Its sources and lengths are filled in, and the rest is zeros. */
typedef struct {
    clip_row *clip;
    frame_span *spans;
    op_term *terms;
} op_row;

/* ---- Types of node ------------------------------------------------------------------------ */

#define NO_OP OP_KINDS /* a node that is always bypassed */

/* Any of the functions can be NULL. They are pure, and any thread may call them. */
typedef struct {
    op_kind kind;
    bool is_partial; /* it can make a part of a row from a part of its input */
    bool can_bypass; /* even where its transform applies */
    /* From that of its first input. It never falls as that grows. Default: the same. */
    int64_t (*length)(const pipeline_node *node, const draw_key *key, int64_t length);
    /* What it needs of an input. Default: all, or if it is partial, as much as it makes. */
    row_span (*needs)(const pipeline_node *node, int input, const row_state *row);
    /* The most that `needs` can count for `made` steps. Required with it, unless `all` will do. */
    int64_t (*most_needed)(const pipeline_node *node, int input, int64_t made, int64_t all);
    void (*describe)(const pipeline_node *node, const row_state *row, const op_row *into);
} node_type;

/* ---- Types of transform ------------------------------------------------------------------- */

typedef struct {
    const char *name; /* NULL if it is not delivered */
    collate_dtype dtype;
    int64_t unset; /* where the transform does not apply */
} draw_info;

/* An entry of `keys`, which goes into a member of the type's struct. See base/option_table.h. */
#define KEY(type, member, its_name, its_kind, detail, its_default, its_help)                       \
    {                                                                                              \
        .info.name = (its_name), .info.topic = #type, .info.default_value = (its_default),         \
        .info.help = (its_help), .info.readers = COLLATE_FOR_LOADER | COLLATE_FOR_COLLATOR,        \
        .kind = KIND_##its_kind, .offset = offsetof(type, member), TYPE_##its_kind detail          \
    }
#define KIND_SPAN KIND_NUMBERS /* [low, high], or one number */
#define TYPE_SPAN .info.type = "range",
#define KIND_REALS KIND_NUMBERS
#define TYPE_REALS .info.type = "numbers",
#define KIND_PATH KIND_TEXT
#define TYPE_PATH .info.type = "path",
#define KIND_MIXED KIND_TEXT /* a number or a word, which CHOICES lists and the type parses */
#define TYPE_MIXED
#define KEYS(list) .keys = (list), .key_count = COUNT_OF(list)
#define DRAWS(list) .draws = (list), .draw_count = COUNT_OF(list)
#define NAMED(its_name, its_help)                                                                  \
    .info = {"type", (its_name), "text", (its_name), .help = (its_help)}

typedef enum { ON_AUDIO, ON_FRAMES, ON_ANY } field_kind;
typedef enum {
    KEEPS_LENGTHS,
    DERIVES_LENGTHS, /* as features do: a saved state means the same without it */
    SETS_LENGTHS,
    DRAWS_LENGTHS /* filters go by the length before these, and buckets by that after them */
} length_effect;

/* Only `configure` is required. */
typedef struct {
    collate_option info;
    size_t size; /* of its struct, which begins with a `transform` */
    const option *keys;
    size_t key_count;
    field_kind works_on;
    const char *gives; /* the default of the key `output`, if it does not work in place */
    length_effect lengths;
    bool is_always; /* it changes what the field is, so it cannot leave a record out */
    random_purpose purpose;
    const draw_info *draws;
    size_t draw_count;

    /* Sets `option` and the keys, if the options are shorthand for it. See table.c for `turn`. */
    collate_status (*from_options)(transform *self, const settings *settings, int turn,
                                   collate_error *error);
    /* Adds such an option to a saved state's identity; -1 if memory runs out. */
    int (*identify_option)(const transform *self, json_t *identity);
    /* Whether it needs a field besides its own. */
    bool (*reads)(const transform *self, const char *field);
    /* Checks its keys and adds its nodes. Unless it works ON_ANY, its field has been found. */
    collate_status (*configure)(transform *self, pipeline *pipeline, collate_error *error);
    /* Checks what depends on the records: once for a dataset, and at each call of a collator. */
    collate_status (*check)(const transform *self, collate_error *error);

    /* The rest are pure, and any thread may call them. */

    /* For a row to which it applies. Its nodes have their lengths. */
    void (*draw)(const transform *self, const row_state *row);
    /* Comes first, for a transform that looks at the whole batch. */
    void (*measure)(const transform *self, const row_state *rows, int64_t count);
    /* For one that edits frames in a node that others share. */
    void (*edit)(const transform *self, const row_state *row, const op_row *into);
    /* For one that has choices: which of them applies. */
    int (*pick)(const transform *self, const draw_key *key);
} transform_type;

enum { PLACE_BYTES = 96 };

struct transform {
    const transform_type *type;
    char *field, *output, *name; /* the keys that all types have */
    double p;
    char *second_output; /* a further field that it makes from its own, or NULL */

    const json_t *json;       /* only while the pipeline is made. NULL for shorthand, which has: */
    const char *option;       /* that asked for it */
    char place[PLACE_BYTES];  /* "transforms[2] (crop)" or "option crop_seconds" */
    const char *subject;      /* of a message: "it" after the place, or else that option */
    int position;             /* in the pipeline, where a choice follows its parent */
    const transform *parent;  /* or NULL */
    int choice, choice_count; /* among the parent's; its own */
    random_purpose purpose;   /* its type's, unless a key decides */
    int ordinal;            /* among those of that purpose, so that others do not move its draws */
    const draw_info *draws; /* likewise */
    int draws_at, draw_width;               /* in a row's draws; each has that many values */
    bool draws_lists;                       /* which are delivered as [B, draw_width] */
    int input_field, input;                 /* and that field's node before it */
    int node;                               /* its field's node after it, or -1 */
    const pipeline_node *nodes, *nodes_end; /* that it has added */
};

static inline bool transform_can_skip(const transform *self) {
    return self->p < 1 || self->parent;
}

static inline random_stream draw_stream(const draw_key *key, random_purpose purpose) {
    return random_start(key->seed, key->epoch, take_of(key->record, key->repeat), purpose);
}

static inline random_stream draw_start(const transform *self, const draw_key *key) {
    random_stream random = draw_stream(key, self->purpose);
    random.counter.v[3] = (uint64_t)self->ordinal;
    return random;
}

/* The first of a transform's values says whether it applies. */
static inline draw_value *applied_in(const transform *self, const row_state *row) {
    return row->draws + self->draws_at;
}

static inline draw_value *draws_in(const transform *self, const row_state *row, int draw) {
    return applied_in(self, row) + 1 + (ptrdiff_t)draw * self->draw_width;
}

/* Rounded as it is delivered, so that a replay is exact. */
static inline double draw_between(random_stream *random, const setting_list *range) {
    double low = range->items[0].real, high = range->items[range->count - 1].real;
    return (float)(low + (high - low) * random_share(random));
}
