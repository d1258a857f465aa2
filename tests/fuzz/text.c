/* Every text format: encodings, tables, JSON manifests, scp files and token tables. */
#include "harness.h"

#include "convert/text_file.h"
#include "convert/tokens.h"

static collate_status read_as_manifest(conversion *run, const char *path, span bytes,
                                       collate_error *error) {
    return hdf5_recognise(bytes) ? COLLATE_END : input_read_bytes(run, path, bytes, error);
}

static collate_status read_with_columns(conversion *run, const char *path, span bytes,
                                        collate_error *error) {
    static setting_item names[] = {{.field = "path"}, {.field = "start"}, {.field = "end"}};
    run->request.columns = (setting_list){names, 3, true};
    run->request.time_unit = 1;
    return read_as_manifest(run, path, bytes, error);
}

static collate_status read_with_lists(conversion *run, const char *path, span bytes,
                                      collate_error *error) {
    static setting_item label = {.field = "label"};
    run->request.multi_label = (setting_list){.items = &label, .count = 1, .given = true};
    run->request.encoding = bytes.size % 4 ? NULL : "Shift_JIS";
    return read_as_manifest(run, path, bytes, error);
}

/* The table then encodes the text that it was made from. */
static collate_status read_as_tokens(conversion *run, const char *path, span bytes,
                                     collate_error *error) {
    char *table, *transcript;
    TRY(text_decode(run, &run->arena, bytes, &table, error));
    TRY(text_decode(run, &run->arena, bytes, &transcript, error));
    run->request.tokens = path;
    TRY(tokens_parse(run, table, error));
    job work = {.conversion = run};
    collate_status status =
        tokens_encode(run->tokens, transcript, &work, &(collate_value){0}, error);
    arena_free(&work.arena);
    return status;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    fuzz_reader(read_as_manifest, data, size);
    fuzz_reader(read_with_columns, data, size);
    fuzz_reader(read_with_lists, data, size);
    fuzz_reader(read_as_tokens, data, size);
    return 0;
}
