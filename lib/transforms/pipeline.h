/* A list of transforms, and the nodes that they have added.
 *
 * A node is one array of a row on its way to the batch. Node i reads stored field i. A later one
 * reads a piece of another record, or works on earlier nodes. Every field ends at a node:
 *
 *   read audio ── resample ── crop ──┬─ sum ──┬────────────── audio
 *   read noise ── resample ──────────┘        └── features ── feats
 *
 * list.c reads the list, pipeline.c builds the nodes, and walk.c goes over them for a record. */
#pragma once

#include "backend/backend.h"
#include "transforms/transform.h"

enum {
    MOST_LISTED = 48, /* transforms in the option, with those that are nested */
    MOST_NESTING = 3,
    MOST_TRANSFORMS = 64, /* with the shorthand */
    MOST_ADDED_NODES = 1024
};

enum { NO_CLOCK = -1, STORED_CLOCK };

/* What a node holds. One that is added starts with its input's. */
typedef struct {
    int64_t width; /* elements in one step */
    bool is_audio;
    double rate;      /* steps a second; 0 if that is not known, or if: */
    bool rate_varies; /* between records */
    int clock;        /* nodes on one clock cover the same stretch of time */
    int ndim;         /* if not 0, it has this and `width`, and not its source's shape */
    bool is_computed; /* so its values are no whole numbers */
    bool is_float32;  /* and not of its source's type, unless the option dtype says otherwise */
    /* If not 0, its input was cut or filled to that many steps, which gave `fixed_length`. Those
     * are all made, though the row's length counts only its own. */
    int64_t fixed_input, fixed_length;
} node_facts;

struct pipeline_node {
    int position;
    node_facts facts;
    bool is_array;

    /* The node that reads, at the start of the chain of first inputs; and what that reads. */
    int source;
    const record_set *records;
    size_t stored;
    bool is_partner;  /* of the row's own record */
    bool shares_room; /* with its siblings, so its own records do not bound it */
    int piece;        /* at the node that reads: its place in a row's list of pieces */

    const node_type *type; /* NULL if it reads */
    const transform *owner;
    uint64_t editors; /* a bit for each transform with an `edit` in it */
    int edit_stage;
    int inputs[MOST_TERMS], input_count;
    int64_t size;   /* for its type to use */
    bool ignores_p; /* it runs even where its transform does not apply */
    bool can_bypass;
    bool only_shortens;
    bool is_basis;         /* its length does not follow from its input's alone */
    op_spec *op;           /* NULL if it reads, or is always bypassed */
    op_instance *instance; /* for the sizes in `op`, or NULL */

    int readers; /* transforms that take it as an input; of needed nodes, in the end */
    const transform *last_reader;
    int field; /* that it gives, or gave until a later node took over */
    bool is_needed, is_delivered;
    bool feeds_op;      /* itself, or through nodes that are bypassed */
    bool writes_tensor; /* itself, in any float type and layout. Other nodes are padded */
};

typedef struct {
    const char *name; /* of a stored field, only while the pipeline is made */
    int node;
    const transform *left_by; /* which moved its clock without it, or NULL */
    int64_t stated_rate;      /* if not 0, a stored number gives way to this */
} pipeline_field;

/* A draw that is delivered. */
typedef struct {
    char *name;
    collate_dtype dtype;
    int at, width; /* in a row's draws; 0 for a single number */
} pipeline_draw;

/* The stored fields are in their places, and the computed ones follow. One that replaces a stored
 * field takes its place. All zeros is a pipeline that can be freed. It must not be moved. */
struct pipeline {
    const settings *settings; /* only while it is made */
    uint64_t seed;
    transform *transforms[MOST_TRANSFORMS];
    int transform_count;
    field_user user; /* for opening the dataset */

    record_set sets[MOST_LISTED + 1]; /* the rows' own records, and then its side datasets */
    int set_count;
    pipeline_field *fields;
    size_t field_count;
    pipeline_node *nodes;
    int node_count, piece_count, clock_count;
    int *needed, needed_count; /* those that hold arrays, in order */
    pipeline_draw *draws;
    int draw_count, draw_values; /* that are delivered; in a row */
    int audio;
    bool lengths_vary; /* between epochs */
    struct {
        const transform *by; /* NULL if no stored field is moved in time */
        int source;
        bool is_cut, has_audio;
    } moved;
    const backend *backend; /* of the instances */
};

static inline pipeline_node *pipeline_node_of(const pipeline *pipeline, size_t field) {
    return &pipeline->nodes[pipeline->fields[field].node];
}

/* ---- The list ----------------------------------------------------------------------------- */

/* Reads the option `transforms` and the shorthand. Call pipeline_free even after a failure. */
collate_status pipeline_parse(pipeline *pipeline, const settings *settings, collate_error *error);
/* Lets each transform add its nodes, for these records. */
collate_status pipeline_configure(pipeline *pipeline, const record_set *records,
                                  collate_error *error);
/* Takes other records that have the same fields, but perhaps of other types and lengths. */
collate_status pipeline_take_records(pipeline *pipeline, const record_set *records,
                                     collate_error *error);
void pipeline_free(pipeline *pipeline);
/* Adds to a saved state's identity what changes lengths, and the side datasets. */
collate_status pipeline_identify(const pipeline *pipeline, json_t *identity, collate_error *error);

/* Whether the shorthand computes or changes this field, so that it is not delivered as stored. */
bool pipeline_would_compute(const settings *settings, const char *name);
/* Refuses an option that no transform would read. */
collate_status pipeline_check_options(const settings *settings, collate_error *error);

/* ---- For transforms, as they are configured ----------------------------------------------- */

/* Whether a field's values, as they are before transform `from`, reach the batch. */
bool pipeline_uses(const pipeline *pipeline, int from, const char *field);
/* Sets the transform's input to a field, which must be an array. */
collate_status pipeline_take_field(const pipeline *pipeline, transform *self, const char *name,
                                   collate_error *error);
/* -1 if there is no such field. */
int pipeline_find(const pipeline *pipeline, const char *name);
/* Adds a node that reads a stored array, or a number as an array of one. */
collate_status pipeline_add_read(pipeline *pipeline, const transform *owner,
                                 const record_set *records, size_t stored, pipeline_node **added,
                                 collate_error *error);
/* Adds a node that works on `input`. The caller fills in its op, and changes its facts. */
collate_status pipeline_add_node(pipeline *pipeline, const transform *owner, const node_type *type,
                                 int input, pipeline_node **added, collate_error *error);
void pipeline_add_input(pipeline *pipeline, pipeline_node *node, int input);
/* Adds a node that works on a field, and gives the field `output` or, for NULL, takes its place. */
collate_status pipeline_emit(pipeline *pipeline, transform *owner, const node_type *type, int field,
                             const char *output, pipeline_node **added, collate_error *error);

/* For list.c: before and after the transforms. */
collate_status pipeline_start(pipeline *pipeline, const record_set *records, collate_error *error);
collate_status pipeline_finish(pipeline *pipeline, collate_error *error);
void pipeline_free_nodes(pipeline *pipeline);

/* Fills in each field, with upper bounds for its lengths. */
void pipeline_describe(const pipeline *pipeline, collate_field *fields);
/* Makes sure of an instance of a node's op for that many rows, whose first inputs have that largest
 * and total length. */
collate_status pipeline_reserve(pipeline *pipeline, int node, const backend *backend, int64_t rows,
                                int64_t longest, int64_t sum, collate_error *error);

/* ---- The walks ---------------------------------------------------------------------------- */

/* A take's length at a node. `epoch` can be any of the LENGTH_ values of plan/lengths.h. */
int64_t pipeline_length(const pipeline *pipeline, int node, int64_t epoch, int64_t take);
/* The last node on the way to this one whose length does not simply follow from its input's. */
int pipeline_basis(const pipeline *pipeline, int node);
/* The first node on the way to this one that always has its lengths. */
int pipeline_origin(const pipeline *pipeline, int node);
/* A node's length from that of its basis. */
int64_t pipeline_derive(const pipeline *pipeline, int node, int64_t basis_length);
/* The most that all records' lengths at a node add up to. */
int64_t pipeline_total(const pipeline *pipeline, int node);
/* Lowers each node's longest to what its records or its input's longest allow. */
void pipeline_bound(const pipeline *pipeline, int64_t *longest);
/* From those, the most steps that each needed node makes for a row. */
void pipeline_bound_made(const pipeline *pipeline, const int64_t *longest, int64_t *made);

/* Makes the draws of a batch, and gives each row's shapes. The rows come with their keys, and with
 * their shapes at the needed nodes that read their own records. */
void pipeline_walk(const pipeline *pipeline, const row_state *rows, int64_t count);
/* What a row's op needs of one of its inputs. */
row_span pipeline_needs(const pipeline_node *node, int input, const row_state *row);
void pipeline_describe_row(const pipeline *pipeline, const pipeline_node *node,
                           const row_state *row, const op_row *into);
