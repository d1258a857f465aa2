/* torch.save keeps each tensor's storage outside the pickle, which refers to it by a key. */
#include <string.h>

#include "base/size.h"
#include "convert/archive.h"
#include "convert/pickle/machine.h"

#define LEGACY_MAGIC "\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19"

enum { MAGIC_WITHIN = 32, NESTED_HEADER_BYTES = 1024, LEGACY_HEADER_PICKLES = 3 };

static collate_status damaged(collate_error *error) {
    return FAIL(error, COLLATE_ERROR_DATA, "its torch storages are damaged or cut off");
}

static collate_status storage_by_key(py_file *file, const char *key, py **storage,
                                     collate_error *error) {
    int64_t number;
    TRY(string_set_add(&file->storage_keys, key, &number, error));
    if (number == BUFFER_COUNT(file->storages, void *))
        BUFFER_PUSH(
            &file->storages, void *,
            py_new(file, (py){PY_STORAGE, .bytes = py_bytes_new(file, (span){"", 0}, false)}));
    *storage = BUFFER_ITEMS(file->storages, py *)[number];
    return COLLATE_OK;
}

/* The id is ("storage", class, key, device, elements). The device does not matter here. */
collate_status torch_find_storage(py_file *file, const py *id, py **storage, collate_error *error) {
    if (!file->has_storages || id->kind != PY_TUPLE || id->count < 5 ||
        !py_torch_type(id->items[1]) || !py_is_text(id->items[2]) ||
        (id->count > 5 && id->items[5]->kind != PY_NONE))
        return FAIL(error, COLLATE_ERROR_DATA,
                    "the pickle refers to an object that is not in the file");
    const char *key;
    TRY(py_text(file, id->items[2], &key, error));
    TRY(storage_by_key(file, key, storage, error));
    (*storage)->bytes->type = *py_torch_type(id->items[1]);
    return COLLATE_OK;
}

bool torch_is_legacy(span bytes) {
    return memmem(bytes.data, (size_t)size_min(bytes.size, MAGIC_WITHIN), LEGACY_MAGIC,
                  sizeof LEGACY_MAGIC - 1) != NULL;
}

/* The legacy format is five pickles: a magic number, a version, facts about the machine, the
 * object, and the keys of its storages. Those follow, each after its number of elements. */
static collate_status read_legacy_pickles(py_file *file, span *bytes, py **object, py **keys,
                                          collate_error *error) {
    for (int i = 0; i < LEGACY_HEADER_PICKLES; i++)
        TRY(py_unpickle(file, bytes, object, error));
    file->has_storages = true;
    TRY(py_unpickle(file, bytes, object, error));
    file->has_storages = false;
    TRY(py_unpickle(file, bytes, keys, error));
    return (*keys)->kind == PY_LIST ? COLLATE_OK : damaged(error);
}

static collate_status read_legacy_storage(py_file *file, span *bytes, const py *key_object,
                                          collate_error *error) {
    const char *key;
    py *storage;
    int64_t count;
    if (!py_is_text(key_object) || bytes->size < (int64_t)sizeof count)
        return damaged(error);
    TRY(py_text(file, key_object, &key, error));
    TRY(storage_by_key(file, key, &storage, error));
    memcpy(&count, bytes->data, sizeof count);
    int64_t size = size_mul(count, storage->bytes->type.size), used = size_add(size, sizeof count);
    if (used > bytes->size)
        return damaged(error);
    storage->bytes->stored = (span){bytes->data + sizeof count, size};
    *bytes = (span){bytes->data + used, bytes->size - used};
    return COLLATE_OK;
}

collate_status torch_read_legacy(py_file *file, span *bytes, py **object, collate_error *error) {
    py *keys;
    py_file_close(file); /* the keys of an earlier torch.save in the file may come again */
    TRY(read_legacy_pickles(file, bytes, object, &keys, error));
    for (int64_t i = 0; i < keys->count; i++)
        TRY(read_legacy_storage(file, bytes, keys->items[i], error));
    return COLLATE_OK;
}

static collate_status read_nested_header(py_file *inner, const py_bytes *bytes, py_bytes *storage,
                                         collate_error *error) {
    span head;
    py *object, *keys;
    TRY(py_bytes_head(bytes, NESTED_HEADER_BYTES, inner->arena, &head, error));
    span rest = head;
    TRY(read_legacy_pickles(inner, &rest, &object, &keys, error));
    if (object->kind != PY_STORAGE || keys->count != 1)
        return damaged(error);
    *storage = py_bytes_after(bytes, rest.data - head.data + (int64_t)sizeof(int64_t));
    storage->type = object->bytes->type;
    return COLLATE_OK;
}

collate_status torch_read_nested(py_file *file, const py_bytes *bytes, py **storage,
                                 collate_error *error) {
    if (file->is_nested)
        return damaged(error);
    TRY(py_spend(file, NESTED_HEADER_BYTES, error));
    arena scratch = {0};
    py_file inner = {file->conversion, &scratch, file->path, .budget = 100 * NESTED_HEADER_BYTES,
                     .is_nested = true};
    *storage = py_new(file, (py){PY_STORAGE, .bytes = ARENA_NEW(file->arena, py_bytes)});
    collate_status status = read_nested_header(&inner, bytes, (*storage)->bytes, error);
    py_file_close(&inner);
    arena_free(&scratch);
    return status;
}

/* The members are FOLDER/data.pkl and FOLDER/data/KEY. */
static collate_status read_zip_members(py_file *file, const buffer *members, py **object,
                                       collate_error *error) {
    span pickle = {0};
    for (int64_t i = 0; i < BUFFER_COUNT(*members, archive_member); i++) {
        const archive_member *member = &BUFFER_ITEMS(*members, archive_member)[i];
        const char *slash = strchr(member->name, '/'),
                   *name = slash && member->bytes.data ? slash + 1 : "";
        py *storage;
        if (strcmp(name, "data.pkl") == 0)
            pickle = member->bytes;
        if (strcmp(name, "byteorder") == 0 && SPAN_STARTS_WITH(member->bytes, "big"))
            return FAIL(
                error, COLLATE_ERROR_DATA,
                "it was saved on a big-endian machine. Load it with torch, and save it again");
        if (strncmp(name, "data/", 5) != 0)
            continue;
        TRY(storage_by_key(file, name + 5, &storage, error));
        storage->bytes->stored = member->bytes;
    }
    if (!pickle.data)
        return FAIL(
            error, COLLATE_ERROR_DATA,
            "it is a zip file, but not one of torch.save. Unpack it, and give what is inside");
    file->has_storages = true;
    return py_unpickle(file, &pickle, object, error);
}

collate_status torch_read_zip(py_file *file, span bytes, py **object, collate_error *error) {
    buffer members = {0};
    /* torch.save can be told to write no checksums, and torch.load checks none. */
    collate_status status = archive_list(file->conversion, bytes, false, &members, error);
    if (status == COLLATE_OK)
        status = read_zip_members(file, &members, object, error);
    buffer_free(&members);
    return status;
}
