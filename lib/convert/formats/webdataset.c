/* WebDataset's tar files: members whose names agree up to the first dot are one record. */
#include <string.h>

#include "convert/archive.h"
#include "convert/audio.h"
#include "convert/formats/json_fields.h"
#include "convert/input.h"
#include "convert/names.h"
#include "convert/pickle/fields.h"
#include "convert/roles.h"
#include "convert/text_file.h"

#define LABEL_EXTENSIONS "cls cls2 class label index inx"
#define TEXT_EXTENSIONS "txt text transcript"

/* Other than what audio_fields names. */
static bool item_has_audio(const conversion *run, const item *self) {
    const field *each = self->fields;
    while (each && (!each->is_audio || roles_name_audio(run, each->name)))
        each = each->next;
    return each != NULL;
}

static char *decode_text(conversion *run, item *into, const archive_member *member) {
    char *text;
    collate_error error;
    if (text_decode(run, &run->arena, member->bytes, &text, &error) != COLLATE_OK) {
        item_reject(run, into, "%s: %s", member->name, error.message);
        return arena_text(&run->arena, "", 0);
    }
    for (size_t end = strlen(text); end > 0 && text[end - 1] == '\n';)
        text[--end] = '\0';
    return line_trim(text);
}

static void add_json(conversion *run, item *into, const archive_member *member,
                     const char *suffix) {
    json_error_t failure;
    json_t *object = json_parse(run, decode_text(run, into, member), &failure);
    if (!object)
        item_reject(run, into, "%s: not valid JSON: %s", member->name, failure.text);
    else if (!json_is_object(object))
        item_leave_out(run, into, suffix, "JSON that is not an object");
    else
        item_add_json(run, into, json_overlaps(into, object) ? suffix : NULL, object);
    json_decref(object);
}

/* `suffix` is what follows the key: "flac", or "mel.npy" for a field that has a name. */
static void add_member(conversion *run, item *into, const archive_member *member,
                       const char *suffix) {
    const char *extension = name_extension(member->name);
    const char *name = extension > suffix
                           ? arena_text(&run->arena, suffix, (size_t)(extension - 1 - suffix))
                           : NULL;
    bool is_audio = name_is_audio_file(member->name) || audio_has_signature(member->bytes);
    if (!member->bytes.data)
        item_reject(run, into,
                    "%s is a link. Make the tar file with --dereference --hard-dereference",
                    member->name);
    else if (is_audio && name && roles_name_audio(run, name))
        item_add_field(run, into, name,
                       field_of_audio(run, (audio_source){.bytes = member->bytes}));
    else if (is_audio && item_has_audio(run, into))
        item_reject(run, into, "the key is repeated: %s is its second audio file", member->name);
    else if (is_audio)
        item_add_audio(run, into, (audio_source){.bytes = member->bytes});
    else if (name_is_in(extension, "json jsn"))
        add_json(run, into, member, suffix);
    else if (name_is_in(extension, TEXT_EXTENSIONS))
        item_add_text(run, into, name ? name : "text", decode_text(run, into, member));
    else if (name_is_in(extension, LABEL_EXTENSIONS))
        item_add_cell(run, into, name ? name : "label", decode_text(run, into, member));
    else if (SPAN_STARTS_WITH(member->bytes, NPY_SIGNATURE))
        item_add_npy(run, into, name, member->bytes);
    else
        item_leave_out(run, into, suffix, "a kind of file that is not read");
}

static bool is_hidden(const char *path) {
    const char *name = name_of_file(path);
    return *name == '.' || strncmp(path, "__", 2) == 0;
}

/* JSON comes in a second round, so that it gives way to a member of the same name. */
static collate_status add_members(conversion *run, const char *path, const buffer *members,
                                  string_set *keys, collate_error *error) {
    int64_t first = BUFFER_COUNT(run->items, void *),
            count = BUFFER_COUNT(*members, archive_member);
    for (int64_t i = 0; i < 2 * count; i++) {
        const archive_member *member = &BUFFER_ITEMS(*members, archive_member)[i % count];
        const char *name = member->name + (strncmp(member->name, "./", 2) == 0 ? 2 : 0);
        const char *dot = strchr(name_of_file(name), '.');
        if (is_hidden(name))
            continue;
        if (!dot) {
            note(run, "%s: %s has no extension, and is passed over", path, name);
            continue;
        }
        const char *key = arena_text(&run->arena, name, (size_t)(dot - name));
        int64_t number;
        TRY(string_set_add(keys, key, &number, error));
        if (first + number == BUFFER_COUNT(run->items, void *))
            item_add(run, path, 0)->key = key;
        item *record = BUFFER_ITEMS(run->items, item *)[first + number];
        record->from_manifest = true;
        if (name_is_in(name_extension(name), "json jsn") == (i >= count))
            add_member(run, record, member, dot + 1);
    }
    return COLLATE_OK;
}

collate_status tar_read(conversion *run, const char *path, span bytes, collate_error *error) {
    buffer members = {0};
    string_set keys = {0};
    collate_status status = archive_list(run, bytes, &members, error);
    if (status == COLLATE_OK)
        status = add_members(run, path, &members, &keys, error);
    string_set_free(&keys);
    buffer_free(&members);
    return status;
}

static collate_status read_bytes(conversion *run, const char *path, span bytes,
                                 collate_error *error) {
    bool is_tar = span_has(bytes, 257, "ustar\0", 6) || span_has(bytes, 257, "ustar  \0", 8);
    return is_tar ? tar_read(run, path, bytes, error) : COLLATE_END;
}

const input_format tar_format = {.read_bytes = read_bytes};
