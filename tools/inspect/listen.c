/* collate-inspect listen: the audio of a few rows as WAV files. What each one is goes to stdout. */
#include <ctype.h>
#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <sndfile.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/convert.h"
#include "base/size.h"
#include "base/text.h"
#include "inspect/sample.h"

enum { USUAL_ROWS = 8, LONGEST_STEM = 64 };
#define OUR_FILES "row[0-9][0-9][0-9]*-*.wav"

/* ---- What to load ------------------------------------------------------------------------- */

static collate_status add_name(buffer *names, const char *name, collate_error *error) {
    if (!name)
        return COLLATE_OK;
    TRY(buffer_append(names, name, (int64_t)strlen(name), error));
    return buffer_append(names, ",", 1, error);
}

/* `item` is a transform, or a list of them. Only the loader knows which of these hold audio. */
static collate_status add_named_fields(buffer *names, const json_t *item, collate_error *error) {
    static const char *const keys[] = {"field", "output", "partner_output"};
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        TRY(add_name(names, json_string_value(json_object_get(item, keys[i])), error));
    const json_t *list = json_is_array(item) ? item : json_object_get(item, "choices");
    for (size_t i = 0; i < json_array_size(list); i++)
        TRY(add_named_fields(names, json_array_get(list, i), error));
    return COLLATE_OK;
}

static collate_status list_fields(const inspection *inspection, const collate_dataset *dataset,
                                  buffer *names, collate_error *error) {
    TRY(add_name(names, collate_options_get(inspection->options, "fields"), error));
    TRY(add_name(names, collate_dataset_summary(dataset)->audio_field, error));
    json_t *transforms;
    TRY(inspect_transforms(inspection, &transforms, error));
    collate_status status = add_named_fields(names, transforms, error);
    json_decref(transforms);
    return status == COLLATE_OK ? buffer_append(names, "", 1, error) : status;
}

/* A trainer's config often delivers only features. Its fields stay, since a crop goes by them. */
static collate_status deliver_audio(const inspection *inspection, collate_error *error) {
    /* Only its own options can warn that a transform, though heard, never reaches the model. */
    collate_loader *as_trained;
    TRY(collate_options_set(inspection->options, "resident_bytes", "0", error));
    TRY(collate_loader_open(inspection->path, inspection->options, &as_trained, error));
    collate_loader_close(as_trained);
    collate_dataset *dataset;
    TRY(collate_dataset_open(inspection->path, inspection->options, &dataset, error));
    buffer names = {0};
    collate_status status = list_fields(inspection, dataset, &names, error);
    if (status == COLLATE_OK)
        status = collate_options_set(inspection->options, "fields", names.data, error);
    buffer_free(&names);
    collate_dataset_close(dataset);
    return status;
}

static collate_status default_batch_size(collate_options *options, int64_t rows,
                                         collate_error *error) {
    if (command_has_batch_size(options))
        return COLLATE_OK;
    char size[32];
    snprintf(size, sizeof size, "%" PRId64, rows);
    return collate_options_set(options, "batch_size", size, error);
}

static collate_status check_audio(const sample *sample, collate_error *error) {
    bool has_audio = false;
    const collate_field *field;
    for (size_t i = 0; (field = collate_loader_field(sample->loader, i)); i++) {
        if (field->is_audio && field->sample_rate == 0)
            return REFUSE(error,
                          "field \"%s\" does not state its rate. Give it with --sample-rate.",
                          field->name);
        has_audio |= field->is_audio;
    }
    if (has_audio)
        return COLLATE_OK;
    return REFUSE(error, "no field of the batch is audio. List one in --fields, or leave that flag "
                         "out. If no field is known to hold samples, name one with --audio-field.");
}

/* ---- The folder --------------------------------------------------------------------------- */

/* Files of an earlier run would pass for this one's, so all go, and not only those in the way. */
static collate_status remove_earlier(const inspection *inspection, DIR *folder,
                                     collate_error *error) {
    int64_t removed = 0;
    for (const struct dirent *entry; (entry = readdir(folder));) {
        if (fnmatch(OUR_FILES, entry->d_name, 0) != 0)
            continue;
        if (!inspection->overwrite)
            return FAIL(error, COLLATE_ERROR_EXISTS,
                        "%s already holds %s. Choose another folder, or give --overwrite to remove "
                        "every rowNNN-*.wav there.",
                        inspection->output, entry->d_name);
        if (unlinkat(dirfd(folder), entry->d_name, 0) != 0)
            return FAIL_ERRNO(error, "cannot remove %s/%s", inspection->output, entry->d_name);
        removed++;
    }
    if (removed > 0)
        printf("earlier files removed: %" PRId64 "\n", removed);
    return COLLATE_OK;
}

static collate_status prepare_folder(const inspection *inspection, collate_error *error) {
    if (mkdir(inspection->output, 0777) != 0 && errno != EEXIST)
        return FAIL_ERRNO(error, "cannot create the folder %s", inspection->output);
    DIR *folder = opendir(inspection->output);
    if (!folder)
        return FAIL_ERRNO(error, "cannot open the folder %s", inspection->output);
    collate_status status = remove_earlier(inspection, folder, error);
    closedir(folder);
    return status;
}

/* A field's name can be any text. One that has to be changed gets its position, to stay unique.
 * The caller frees the result, which is NULL if memory runs out. */
static char *spell_path(const char *folder, int64_t row, const char *field, size_t position) {
    char stem[LONGEST_STEM + 1], suffix[32] = "", *path;
    snprintf(stem, sizeof stem, "%s", field);
    for (char *letter = stem; *letter; letter++)
        if (!isalnum((unsigned char)*letter) && !strchr("._-", *letter))
            *letter = '_';
    if (strcmp(stem, field) != 0)
        snprintf(suffix, sizeof suffix, "+%zu", position);
    if (asprintf(&path, "%s/row%03" PRId64 "-%s%s.wav", folder, row, stem, suffix) < 0)
        return NULL;
    return path;
}

/* ---- The files ---------------------------------------------------------------------------- */

typedef struct {
    const collate_field *field;
    int64_t frames, channels;
    float *samples;
} clip;

static collate_status encode(const clip *self, int fd, collate_error *error) {
    bool fits_wav = self->frames * self->channels < UINT32_MAX / (int64_t)sizeof(float) - 4096;
    SF_INFO info = {.samplerate = self->field->sample_rate,
                    .channels = (int)size_min(self->channels, INT32_MAX),
                    .format = (fits_wav ? SF_FORMAT_WAV : SF_FORMAT_RF64) | SF_FORMAT_FLOAT};
    SNDFILE *file = sf_open_fd(fd, SFM_WRITE, &info, SF_FALSE);
    if (!file)
        return FAIL(error, COLLATE_ERROR_IO, "%s", sf_strerror(NULL));
    /* That chunk holds the time, so the same row would not give the same bytes. */
    sf_command(file, SFC_SET_ADD_PEAK_CHUNK, NULL, SF_FALSE);
    collate_status status = COLLATE_OK;
    if (sf_writef_float(file, self->samples, self->frames) != self->frames)
        status = FAIL(error, COLLATE_ERROR_IO, "%s", sf_strerror(file));
    int closed = sf_close(file);
    if (status == COLLATE_OK && closed != SF_ERR_NO_ERROR)
        status = FAIL(error, COLLATE_ERROR_IO, "%s", sf_error_number(closed));
    return status;
}

static collate_status write_wav(const clip *self, const char *path, collate_error *error) {
    int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (fd < 0)
        return FAIL_ERRNO(error, "cannot create %s", path);
    collate_status status = encode(self, fd, error);
    if (close(fd) != 0 && status == COLLATE_OK)
        status = FAIL_ERRNO(error, "closing it failed");
    if (status != COLLATE_OK) {
        error_prefix(error, "cannot write %s", path);
        unlink(path);
    }
    return status;
}

static void print_clip(const clip *self, const char *path) {
    const collate_field *field = self->field;
    int64_t count = self->frames * self->channels;
    float peak = 0;
    for (int64_t i = 0; i < count; i++)
        peak = fmaxf(peak, fabsf(self->samples[i]));
    printf("  %s: %s, %.2f s at %d Hz", text_escaped(path).text, text_escaped(field->name).text,
           (double)self->frames / field->sample_rate, field->sample_rate);
    if (self->channels > 1)
        printf(", %" PRId64 " channels", self->channels);
    if (field->dtype != COLLATE_FLOAT32)
        printf(", from %s", collate_dtype_name(field->dtype));
    printf(", peak %.3g", (double)peak);
    if (peak > 1)
        fputs(", which a player will clip", stdout);
    if (field->dtype == COLLATE_INT16 && peak >= (float)INT16_MAX / 32768)
        fputs(", where that type clips", stdout);
    if (find_non_finite(self->samples, COLLATE_FLOAT32, count) >= 0)
        fputs(", with NaN or infinity", stdout);
    putchar('\n');
}

static collate_status write_field(const sample *sample, size_t position, int64_t row,
                                  const char *folder, collate_error *error) {
    const collate_field *field = collate_loader_field(sample->loader, position);
    clip clip = {field, .frames = inspect_lengths(sample->batch, field->name)[row],
                 .channels = size_product(field->shape + 1, field->ndim - 1)};
    clip.samples = calloc((size_t)(clip.frames * clip.channels) + 1, sizeof *clip.samples);
    char *path = spell_path(folder, row, field->name, position);
    collate_status status = clip.samples && path ? COLLATE_OK : FAIL_MEMORY(error);
    if (status == COLLATE_OK)
        status = sample_read(sample, field, row, clip.samples, error);
    if (status == COLLATE_OK)
        status = write_wav(&clip, path, error);
    if (status == COLLATE_OK)
        print_clip(&clip, path);
    free(path);
    free(clip.samples);
    return status;
}

static collate_status write_rows(const sample *sample, int64_t most, const char *folder,
                                 collate_error *error) {
    const bool *valid = collate_batch_get(sample->batch, "record_valid")->host;
    int64_t written = 0;
    for (int64_t row = 0; row < sample->rows && written < most; row++) {
        if (!valid[row])
            continue;
        sample_print_row(sample, row);
        const collate_field *field;
        for (size_t i = 0; (field = collate_loader_field(sample->loader, i)); i++)
            if (field->is_audio)
                TRY(write_field(sample, i, row, folder, error));
        written++;
    }
    printf("wrote %" PRId64 " of the %" PRId64 " rows of step %" PRId64 "\n", written, sample->rows,
           sample->step);
    return COLLATE_OK;
}

collate_status inspect_listen(const inspection *inspection, collate_error *error) {
    if (!inspection->output)
        return REFUSE(error, "say where the files go with -o FOLDER");
    int64_t rows = inspection->rows ? inspection->rows : USUAL_ROWS;
    TRY(default_batch_size(inspection->options, rows, error));
    bool adds_fields =
        !inspection->has_fields_flag && collate_options_get(inspection->options, "fields");
    if (adds_fields)
        TRY(deliver_audio(inspection, error));
    sample sample;
    collate_status status = sample_load(&sample, inspection, adds_fields, error);
    if (status == COLLATE_OK)
        status = check_audio(&sample, error);
    if (status == COLLATE_OK)
        status = prepare_folder(inspection, error);
    if (status == COLLATE_OK)
        status = write_rows(&sample, rows, inspection->output, error);
    sample_free(&sample);
    return status;
}
