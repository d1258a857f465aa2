/* Building the tree: every link is followed, as h5py does when it is asked for a member. */
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "dataset/schema.h"
#include "formats/hdf5/object.h"

/* Groups that are linked more than once can describe exponentially many paths. */
enum { FREE_REPEATS = 16384, REPEATS_PER_NODE = 16 };

typedef struct {
    hdf5_file *h5;
    collate_error *error;
    unsigned long file_number;
    string_set groups; /* the identities of those that were entered */
    int64_t repeats;   /* nodes in groups that had been entered before */
    int64_t top;       /* the node of the group that was asked for */
    int64_t failed_at; /* the innermost node that failed, or -1 */
} walker;

/* An object whose attributes and members are being visited. */
typedef struct visit {
    walker *walker;
    const struct visit *outer;
    int64_t node;
    int64_t group; /* in the walker's `groups` */
    size_t path_bytes;
    bool is_repeat;
    const char *wanted; /* the rest of the way to the group that was asked for, or NULL */
    collate_status status;
} visit;

typedef struct {
    H5O_type_t type;
    unsigned long file_number;
    char text[96]; /* the same for all links to one object */
} identity;

static node *node_of(const visit *visit) {
    return tree_root(&visit->walker->h5->tree) + visit->node;
}

static collate_status identify(hid_t object, identity *identity, collate_error *error) {
    uint64_t place[2] = {0};
#if H5_VERSION_GE(1, 12, 0)
    H5O_info2_t info;
    if (H5Oget_info3(object, &info, H5O_INFO_BASIC) < 0)
        return FAIL_OBJECT(error, "HDF5 cannot read it");
    memcpy(place, &info.token, sizeof place);
#else
    H5O_info_t info;
    if (H5Oget_info2(object, &info, H5O_INFO_BASIC) < 0)
        return FAIL_OBJECT(error, "HDF5 cannot read it");
    place[0] = info.addr;
#endif
    identity->type = info.type;
    identity->file_number = info.fileno;
    snprintf(identity->text, sizeof identity->text, "%lx %llx %llx", info.fileno,
             (unsigned long long)place[0], (unsigned long long)place[1]);
    return COLLATE_OK;
}

static collate_status check_limits(const visit *visit, int64_t nodes, int depth) {
    collate_error *error = visit->walker->error;
    int64_t repeats = visit->walker->repeats;
    if (depth > MOST_DEPTH)
        return FAIL(error, COLLATE_ERROR_DATA, "it is nested more than %d deep", MOST_DEPTH);
    if (visit->path_bytes > MOST_PATH_BYTES)
        return FAIL(error, COLLATE_ERROR_DATA, "a path is longer than %d bytes", MOST_PATH_BYTES);
    if (nodes == INT32_MAX / 2)
        return FAIL(error, COLLATE_ERROR_DATA, "the file holds too many objects");
    if (repeats > FREE_REPEATS + REPEATS_PER_NODE * (nodes - repeats))
        return FAIL(error, COLLATE_ERROR_DATA, "links lead to the same groups too many times");
    return COLLATE_OK;
}

static collate_status add_node(const visit *outer, const char *name, visit *inner) {
    walker *walker = outer->walker;
    tree *tree = &walker->h5->tree;
    *inner = (visit){.walker = walker,
                     .outer = outer,
                     .node = BUFFER_COUNT(tree->nodes, node),
                     .path_bytes = outer->path_bytes + 1 + strlen(name),
                     .is_repeat = outer->is_repeat};
    walker->repeats += inner->is_repeat;
    int depth = node_of(outer)->depth + 1;
    TRY(check_limits(inner, inner->node, depth));
    int64_t word;
    TRY(string_set_add(&tree->words, name, &word, walker->error));
    node added = {.name = (int32_t)word,
                  .detail = -1,
                  .to_parent = (int32_t)(inner->node - outer->node),
                  .span = 1,
                  .depth = (uint8_t)depth};
    return buffer_append(&tree->nodes, &added, sizeof added, walker->error);
}

static void note_rate(const tree *tree, node *node) {
    if (node->place != IN_MEMORY || node_elements(tree, node) != 1 ||
        !name_is_rate(node_name(tree, node)))
        return;
    double rate = 0;
    if (node->kind == NODE_NUMBERS)
        rate = node_number(tree, node, 0);
    else if (!text_to_double(tree->values.data + node->position, &rate))
        return;
    if (rate_from_number(rate))
        node_parent(node)->sample_rate = rate_from_number(rate);
}

static collate_status finish_node(const visit *visit, collate_status status) {
    walker *walker = visit->walker;
    node *finished = node_of(visit);
    finished->span = (int32_t)(BUFFER_COUNT(walker->h5->tree.nodes, node) - visit->node);
    if (status == COLLATE_OK)
        note_rate(&walker->h5->tree, finished);
    else if (walker->failed_at < 0)
        walker->failed_at = visit->node;
    return status;
}

static collate_status visit_attribute(const visit *outer, hid_t owner, const char *name) {
    walker *walker = outer->walker;
    visit inner;
    TRY(add_node(outer, name, &inner));
    node_of(&inner)->is_attribute = true;
    hid_t attribute = H5Aopen(owner, name, H5P_DEFAULT);
    collate_status status =
        attribute < 0 ? FAIL_OBJECT(walker->error, "HDF5 cannot open the attribute")
                      : object_describe(walker->h5, attribute, node_of(&inner), walker->error);
    hdf5_close(attribute);
    return finish_node(&inner, status);
}

static collate_status visit_link(const visit *outer, hid_t group, const char *name,
                                 const char *wanted);

/* HDF5 stops at a positive result, without adding to its error stack. */
static herr_t on_attribute(hid_t owner, const char *name, const H5A_info_t *info, void *context) {
    (void)info;
    visit *outer = context;
    outer->status = visit_attribute(outer, owner, name);
    return outer->status != COLLATE_OK;
}

static herr_t on_link(hid_t group, const char *name, const H5L_info_t *info, void *context) {
    (void)info;
    visit *outer = context;
    const char *rest = outer->wanted;
    if (rest) {
        size_t length = strcspn(rest, "/");
        if (strlen(name) != length || strncmp(name, rest, length) != 0)
            return 0;
        rest += length;
    }
    outer->status = visit_link(outer, group, name, rest);
    return outer->status != COLLATE_OK;
}

static collate_status visit_attributes(visit *visit, hid_t object) {
    if (H5Aiterate2(object, H5_INDEX_NAME, H5_ITER_INC, NULL, on_attribute, visit) < 0)
        return FAIL_OBJECT(visit->walker->error, "HDF5 cannot list its attributes");
    return visit->status;
}

/* h5py lists members in the order they were made if the group tracks that, and else by name. */
static collate_status visit_members(visit *visit, hid_t group) {
    unsigned tracking = 0;
    hid_t creation = H5Gget_create_plist(group);
    herr_t result = creation < 0 ? -1 : H5Pget_link_creation_order(creation, &tracking);
    H5_index_t order = tracking & H5P_CRT_ORDER_TRACKED ? H5_INDEX_CRT_ORDER : H5_INDEX_NAME;
    if (result >= 0)
        result = H5Literate(group, order, H5_ITER_INC, NULL, on_link, visit);
    if (result < 0)
        visit->status = FAIL_OBJECT(visit->walker->error, "HDF5 cannot list its members");
    hdf5_close(creation);
    return visit->status;
}

static collate_status visit_group(visit *self, hid_t group, const identity *identity) {
    walker *walker = self->walker;
    int64_t known = walker->groups.count;
    TRY(string_set_add(&walker->groups, identity->text, &self->group, walker->error));
    self->is_repeat |= self->group < known;
    for (const visit *outer = self->outer; outer; outer = outer->outer)
        if (outer->group == self->group)
            return type_set_other(&walker->h5->tree, node_of(self),
                                  "a link back to a group above it", walker->error);
    if (self->wanted)
        self->wanted += strspn(self->wanted, "/");
    if (self->wanted && !*self->wanted) {
        walker->top = self->node;
        self->wanted = NULL;
    }
    TRY(visit_attributes(self, group));
    return visit_members(self, group);
}

static collate_status visit_object(visit *visit, hid_t object) {
    walker *walker = visit->walker;
    identity identity;
    TRY(identify(object, &identity, walker->error));
    if (!visit->outer)
        walker->file_number = identity.file_number;
    node_of(visit)->is_elsewhere = identity.file_number != walker->file_number;
    if (identity.type == H5O_TYPE_GROUP)
        return visit_group(visit, object, &identity);
    if (identity.type != H5O_TYPE_DATASET)
        return type_set_other(&walker->h5->tree, node_of(visit), "a named type", walker->error);
    TRY(object_describe(walker->h5, object, node_of(visit), walker->error));
    return visit_attributes(visit, object);
}

static collate_status open_and_visit(visit *visit, hid_t group, const char *name) {
    hid_t object = H5Oopen(group, name, H5P_DEFAULT);
    collate_status status =
        object < 0 ? FAIL_OBJECT(visit->walker->error, "HDF5 cannot open it, or what it links to")
                   : visit_object(visit, object);
    hdf5_close(object);
    return finish_node(visit, status);
}

static collate_status visit_link(const visit *outer, hid_t group, const char *name,
                                 const char *wanted) {
    visit inner;
    TRY(add_node(outer, name, &inner));
    inner.wanted = wanted;
    return open_and_visit(&inner, group, name);
}

collate_status hdf5_file_walk(hdf5_file *h5, const char *group, node **top, collate_error *error) {
    tree *tree = &h5->tree;
    TRY(string_set_add(&tree->words, "", NULL, error));
    TRY(buffer_reserve(&tree->shapes, 0, error));
    TRY(buffer_append(&tree->nodes, &(node){.detail = -1}, sizeof(node), error));

    walker walker = {.h5 = h5, .error = error, .top = -1, .failed_at = -1};
    visit root = {.walker = &walker, .wanted = group ? group : ""};
    hdf5_enter();
    collate_status status = open_and_visit(&root, h5->file, "/");
    hdf5_leave();
    string_set_free(&walker.groups);
    if (status != COLLATE_OK) {
        error_prefix(error, "%.300s", NODE_PATH(tree, tree_root(tree) + walker.failed_at));
        return status;
    }
    if (walker.top < 0)
        return FAIL(error, COLLATE_ERROR_ARGUMENT, "option hdf5_group: there is no group \"%s\"",
                    group);
    *top = tree_root(tree) + walker.top;
    return COLLATE_OK;
}
