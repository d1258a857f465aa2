#include "convert/input.h"

#include <string.h>
#include <sys/stat.h>

#include "base/size.h"
#include "convert/names.h"
#include "convert/text_file.h"

#define KNOWN_FORMATS                                                                              \
    "audio, a CSV, TSV or JSON manifest, a tar file, a Kaldi scp file or ark, a pickle, HDF5, "    \
    "Parquet, npy, npz or safetensors"

static const input_format *const formats[] = {
#define FORMAT(name) &name##_format,
#include "convert/format_table.h"
#undef FORMAT
};

/* Says what to do with a file that people may well try. */
static collate_status refuse_if_known(span bytes, collate_error *error) {
    static const struct {
        const char *signature, *advice;
    } known[] = {
        {"ARROW1",
         "Arrow is not read. Load it in Python, and pass its records to libcollate.write"},
        {"\xff\xff\xff\xff", "Arrow, as from save_to_disk, is not read. Load it in Python, and "
                             "pass its records to libcollate.write"},
        {"MATLAB 5.0", "it is a MATLAB file, which is not read. Load it with scipy.io.loadmat, and "
                       "pass its records to libcollate.write"},
        {"BZh9", "it is packed with bzip2. Unpack it first"},
        {"\3757zXZ", "it is packed with xz. Unpack it first"},
        {"\x28\xb5\x2f\xfd", "it is packed with zstd. Unpack it first"},
        {"\xd0\xcf\x11\xe0", "it is a spreadsheet or a document. Save it as CSV"},
        {"version https://git-lfs", "it is a Git LFS pointer. Fetch the file with `git lfs pull`"},
    };
    for (size_t i = 0; i < COUNT_OF(known); i++)
        if (span_has(bytes, 0, known[i].signature, (int64_t)strlen(known[i].signature)))
            return FAIL(error, COLLATE_ERROR_DATA, "%s", known[i].advice);
    bool opens_like_pickle = SPAN_STARTS_WITH(bytes, "(lp") || SPAN_STARTS_WITH(bytes, "(dp") ||
                             SPAN_STARTS_WITH(bytes, "]q") || SPAN_STARTS_WITH(bytes, "}q");
    if (opens_like_pickle && bytes.data[bytes.size - 1] == '.')
        return FAIL(error, COLLATE_ERROR_DATA,
                    "it is a pickle of protocol 0 or 1, and only 2 to 5 are read. Load it in "
                    "Python, and pass its records to libcollate.write");
    return COLLATE_OK;
}

static collate_status read_text(conversion *run, const char *path, span bytes,
                                collate_error *error) {
    char *text;
    if (text_decode(run, &run->arena, bytes, &text, error) != COLLATE_OK) {
        if (memchr(bytes.data, '\0', (size_t)bytes.size)) /* so it may be no text at all */
            error_append(error, ". An input is " KNOWN_FORMATS);
        return error->status;
    }
    if (!text[strspn(text, BLANKS "\n")])
        return FAIL(error, COLLATE_ERROR_DATA, "the file is empty");
    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        if (!formats[i]->read_text)
            continue;
        collate_status status = formats[i]->read_text(run, path, text, error);
        if (status != COLLATE_END)
            return status;
    }
    return FAIL(error, COLLATE_ERROR_DATA,
                "its format is not known. An input is " KNOWN_FORMATS
                ". A table needs a header with a "
                "column such as \"path\", or names for its columns, as in --columns=key,text");
}

collate_status input_read_bytes(conversion *run, const char *path, span bytes,
                                collate_error *error) {
    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        if (!formats[i]->read_bytes)
            continue;
        collate_status status = formats[i]->read_bytes(run, path, bytes, error);
        if (status != COLLATE_END)
            return status;
    }
    TRY(refuse_if_known(bytes, error));
    collate_status status = read_text(run, path, bytes, error);
    if (status != COLLATE_ERROR_DATA || !name_is_audio_file(path))
        return status;
    audio_file_read(run, path, path); /* for the decoder to say what is wrong with it */
    return COLLATE_OK;
}

bool input_is_alone(const conversion *run, const char *path) {
    return !run->call || (run->call->input_count == 1 && strcmp(*run->call->inputs, path) == 0);
}

static collate_status read_any(conversion *run, const char *path, collate_error *error) {
    struct stat about;
    if (stat(path, &about) != 0)
        return FAIL_ERRNO(error, "cannot open");
    if (S_ISDIR(about.st_mode))
        return folder_read(run, path, error);
    if (audio_file_recognise(path)) {
        audio_file_read(run, path, path);
        return COLLATE_OK;
    }
    if (!input_is_alone(run, path) && name_is_in(name_extension(path), "npy")) {
        npy_file_read(run, path, path);
        return COLLATE_OK;
    }
    span bytes;
    TRY(files_map(run, path, &bytes, error));
    return input_read_bytes(run, path, bytes, error);
}

collate_status input_read(conversion *run, const char *path, collate_error *error) {
    TRY(conversion_tell(run, COLLATE_EVENT_READING, path, error));
    int64_t before = run->items.size;
    collate_status status = read_any(run, path, error);
    if (status == COLLATE_OK && run->items.size == before)
        status = FAIL(error, COLLATE_ERROR_DATA, "it holds no records");
    if (status != COLLATE_OK && strncmp(error->message, path, strlen(path)) != 0)
        error_prefix(error, "%s", path);
    return status;
}
