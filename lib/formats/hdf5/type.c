/* From HDF5's element types to the library's. */
#include <string.h>

#include "base/text.h"
#include "formats/hdf5/object.h"

#define UNREADABLE(error) FAIL_OBJECT(error, "HDF5 cannot read its type")

static collate_status set_detail(tree *tree, node *node, const char *text, collate_error *error) {
    int64_t number;
    TRY(string_set_add(&tree->words, text, &number, error));
    node->detail = (int32_t)number;
    return COLLATE_OK;
}

collate_status type_set_other(tree *tree, node *node, const char *what, collate_error *error) {
    node->kind = NODE_OTHER;
    return set_detail(tree, node, what, error);
}

/* The narrowest type that holds the values; a longer float loses its last digits. */
static collate_dtype nearest_dtype(hid_t type, H5T_class_t class, size_t size) {
    if (class == H5T_FLOAT && size == 2)
        return H5Tget_ebias(type) == 127 ? COLLATE_BFLOAT16 : COLLATE_FLOAT16;
    if (class == H5T_FLOAT)
        return size <= 4 ? COLLATE_FLOAT32 : COLLATE_FLOAT64;
    bool has_sign = class == H5T_INTEGER && H5Tget_sign(type) == H5T_SGN_2;
    int steps = (size > 1) + (size > 2) + (size > 4);
    return (collate_dtype)((has_sign ? COLLATE_INT8 : COLLATE_UINT8) + steps);
}

static collate_status classify_number(tree *tree, hid_t type, H5T_class_t class, node *node,
                                      collate_error *error) {
    size_t size = H5Tget_size(type);
    if (size == 0)
        return UNREADABLE(error);
    if (class == H5T_BITFIELD ? size != 1 : class == H5T_INTEGER && size > 8)
        return type_set_other(tree, node, "bit fields or integers of over 64 bits", error);
    node->kind = NODE_NUMBERS;
    node->dtype = (uint8_t)nearest_dtype(type, class, size);
    if (class == H5T_BITFIELD)
        return COLLATE_OK;

    bool is_big_endian = H5Tget_order(type) == H5T_ORDER_BE;
    hid_t plain = hdf5_make_type(node->dtype);
    htri_t same = -1;
    if (plain >= 0 && (!is_big_endian || H5Tset_order(plain, H5T_ORDER_BE) >= 0))
        same = H5Tequal(type, plain);
    collate_status status = same < 0 ? UNREADABLE(error) : COLLATE_OK;
    hdf5_close(plain);
    node->is_converted = !same;
    node->is_swapped = same && is_big_endian && size > 1;
    if (!same && class == H5T_FLOAT && size <= 2)
        node->dtype = COLLATE_FLOAT32;
    return status;
}

/* Joins the names of the values 0, 1, 2 and so on; leaves `names` empty if there are others. */
static collate_status join_names(hid_t type, const node *node, buffer *names,
                                 collate_error *error) {
    int count = H5Tget_nmembers(type);
    for (int i = 0; i < count; i++) {
        char name[256];
        int64_t value = i;
        if (node->is_swapped)
            swap_bytes((char *)&value, node->dtype, 1);
        if (H5Tenum_nameof(type, &value, name, sizeof name) < 0 || !text_is_utf8(name) ||
            strchr(name, CLASS_SEPARATOR)) {
            names->size = 0;
            break;
        }
        TRY(buffer_append(names, name, (int64_t)strlen(name), error));
        TRY(buffer_append(names, &(char){i + 1 < count ? CLASS_SEPARATOR : '\0'}, 1, error));
    }
    return COLLATE_OK;
}

static collate_status name_values(tree *tree, hid_t type, node *node, collate_error *error) {
    static const char truth[] = {'F', 'A', 'L', 'S', 'E', CLASS_SEPARATOR, 'T', 'R', 'U', 'E', 0};
    buffer names = {0};
    collate_status status = join_names(type, node, &names, error);
    if (status == COLLATE_OK && names.size > 0) {
        if (dtype_size(node->dtype) == 1 && strcmp(names.data, truth) == 0)
            node->dtype = COLLATE_BOOL;
        else
            status = set_detail(tree, node, names.data, error);
    }
    buffer_free(&names);
    return status;
}

static collate_status classify_base(tree *tree, hid_t type, node *node, collate_error *error) {
    hid_t base = H5Tget_super(type);
    if (base < 0)
        return UNREADABLE(error);
    collate_status status = H5Tget_class(base) == H5T_VLEN
                                ? type_set_other(tree, node, "nested lists", error)
                                : type_classify(tree, base, node, error);
    hdf5_close(base);
    return status;
}

collate_status type_classify(tree *tree, hid_t type, node *node, collate_error *error) {
    H5T_class_t class = H5Tget_class(type);
    switch (class) {
    case H5T_NO_CLASS: return UNREADABLE(error);
    case H5T_INTEGER:
    case H5T_BITFIELD:
    case H5T_FLOAT: return classify_number(tree, type, class, node, error);
    case H5T_STRING:
        node->kind = NODE_TEXT;
        node->dtype = COLLATE_TEXT;
        return COLLATE_OK;
    case H5T_ENUM:
        TRY(classify_base(tree, type, node, error));
        return node->kind != NODE_NUMBERS || node->is_converted
                   ? COLLATE_OK
                   : name_values(tree, type, node, error);
    case H5T_VLEN:
        TRY(classify_base(tree, type, node, error));
        if (node->kind != NODE_NUMBERS || node->is_converted)
            return type_set_other(tree, node, "variable-length rows of an unusual type", error);
        node->kind = NODE_RAGGED;
        return COLLATE_OK;
    case H5T_COMPOUND: return type_set_other(tree, node, "compound or complex values", error);
    case H5T_REFERENCE: return type_set_other(tree, node, "references", error);
    case H5T_ARRAY: return type_set_other(tree, node, "values of an array type", error);
    default: return type_set_other(tree, node, "opaque values", error);
    }
}

void swap_bytes(char *values, collate_dtype dtype, int64_t count) {
#define SWAP_ALL(bits)                                                                             \
    for (int64_t i = 0; i < count; i++) {                                                          \
        uint##bits##_t value;                                                                      \
        memcpy(&value, values + i * (bits / 8), sizeof value);                                     \
        value = __builtin_bswap##bits(value);                                                      \
        memcpy(values + i * (bits / 8), &value, sizeof value);                                     \
    }
    switch (dtype_size(dtype)) {
    case 2: SWAP_ALL(16) break;
    case 4: SWAP_ALL(32) break;
    case 8: SWAP_ALL(64) break;
    default: break;
    }
#undef SWAP_ALL
}
