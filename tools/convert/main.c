/* collate-convert: makes a dataset from the files that people already have. */
#include <jansson.h>
#include <locale.h>
#include <malloc.h>
#include <string.h>

#include "base/machine.h"
#include "base/size.h"
#include "common/command.h"
#include "convert/input.h"
#include "convert/output.h"
#include "convert/progress.h"
#include "convert/survey.h"

static const char usage[] =
    "Usage: collate-convert INPUT... -o FOLDER [options]\n"
    "\n"
    "Makes a dataset, with the records in the order of the inputs. An input is told by its\n"
    "content, may be packed with gzip, and is one of:\n"
    "  an audio file, or a folder of them (a folder per class, the LibriSpeech tree)\n"
    "  a manifest: CSV, TSV, NeMo JSON Lines or Lhotse cuts\n"
    "  a WebDataset tar file\n"
    "  a Kaldi data folder, scp file or ark\n"
    "  a pickle or a torch.save file, which is read without running its code\n"
    "  an HDF5 file, or another dataset\n";

static const command_flag flags[] = {
    {"output", 'o', "FOLDER", "Where the dataset goes."},
    {"skip-bad", 0, NULL, "List bad records and go on without them. Default: stop at the first."},
    {"channel", 0, "N|keep", "Take one channel, from 0, or keep all. Default: their average."},
    {"time-axis", 0, "[FIELD:]N",
     "The axis of an array that is time, from 0; it is stored first. Default: the one that "
     "varies."},
    {"hdf5-group", 0, "GROUP", "The group of an HDF5 file that holds the records, such as train."},
    {"replace-path", 0, "OLD=NEW", "Mend listed paths that start with OLD. May be repeated."},
    {"labels", 0, "FILE", "Lines of a key and its label: integers, a class name or a transcript."},
    {"weights", 0, "FILE", "Lines of a key and a number, for the field weight."},
    {"classes", 0, "DATASET|FILE",
     "Give class names the ids that they have in a dataset, or in a file with a name on each "
     "line."},
    {"tokens", 0, "FILE", "Turn transcripts into the ids of their characters or words, as label."},
    {"ctc-filter", 0, NULL, "Leave out and list records with too few frames for CTC."},
    {"subsampling", 0, "N",
     "For --ctc-filter: the frames of feats, or else the samples, that give one of the model's "
     "output frames. Default: 1."},
    {NULL, 0, NULL, NULL}};

static collate_status parse_int(const char *flag, const char *text, int lowest, int highest,
                                int *value, collate_error *error) {
    int64_t wide;
    TRY(command_integer(flag, text, lowest, highest, &wide, error));
    *value = (int)wide;
    return COLLATE_OK;
}

static collate_status add_path_rule(conversion *run, const char *text, collate_error *error) {
    const char *equals = strchr(text, '=');
    if (!equals || equals == text)
        return FAIL(error, COLLATE_ERROR_ARGUMENT, "--replace-path: expected OLD=NEW, not \"%s\"",
                    text);
    path_rule rule = {arena_text(&run->arena, text, (size_t)(equals - text)), equals + 1};
    return buffer_append(&run->request.path_rules, &rule, sizeof rule, error);
}

static collate_status add_axis_rule(conversion *run, const char *text, collate_error *error) {
    const char *colon = strrchr(text, ':');
    axis_rule rule = {.field =
                          colon ? arena_text(&run->arena, text, (size_t)(colon - text)) : NULL};
    TRY(parse_int("time-axis", colon ? colon + 1 : text, -MOST_VALUE_DIMS, MOST_VALUE_DIMS - 1,
                  &rule.axis, error));
    return buffer_append(&run->request.axis_rules, &rule, sizeof rule, error);
}

/* The library has checked the file, but does not show which options it set. */
static void read_config(conversion *run, const char *path) {
    request *asked = &run->request;
    json_t *config = json_load_file(path, 0, NULL);
    const char *audio_field = json_string_value(json_object_get(config, "audio_field"));
    if (audio_field && !asked->audio_field)
        asked->audio_field = arena_format(&run->arena, "%s", audio_field);
    if (!asked->sample_rate)
        asked->sample_rate = (int)json_number_value(json_object_get(config, "sample_rate"));
    asked->computes_feats |= json_is_string(json_object_get(config, "features"));
    json_decref(config);
}

static collate_status on_flag(void *context, const char *name, const char *value,
                              collate_error *error) {
    conversion *run = context;
    request *asked = &run->request;
    const struct {
        const char *name, **into;
    } texts[] = {{"output", &asked->output},        {"labels", &asked->labels},
                 {"weights", &asked->weights},      {"classes", &asked->classes},
                 {"tokens", &asked->tokens},        {"audio_field", &asked->audio_field},
                 {"hdf5-group", &asked->hdf5_group}};
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        if (strcmp(name, texts[i].name) == 0)
            *texts[i].into = value;
    asked->skip_bad |= strcmp(name, "skip-bad") == 0;
    asked->computes_feats |= strcmp(name, "features") == 0;
    asked->ctc_filter |= strcmp(name, "ctc-filter") == 0;
    if (strcmp(name, "config") == 0)
        read_config(run, value);
    else if (strcmp(name, "channel") == 0 && strcmp(value, "keep") == 0)
        asked->channel = CHANNELS_KEEP;
    else if (strcmp(name, "channel") == 0)
        return parse_int(name, value, 0, 1023, &asked->channel, error);
    else if (strcmp(name, "sample_rate") == 0)
        return parse_int("sample-rate", value, 1, INT32_MAX, &asked->sample_rate, error);
    else if (strcmp(name, "subsampling") == 0)
        return parse_int(name, value, 1, INT32_MAX, &asked->subsampling, error);
    else if (strcmp(name, "replace-path") == 0)
        return add_path_rule(run, value, error);
    else if (strcmp(name, "time-axis") == 0)
        return add_axis_rule(run, value, error);
    return COLLATE_OK;
}

static const command self = {"collate-convert", usage, flags, COLLATE_FOR_WRITER, on_flag};

static collate_status convert(conversion *run, const command_line *line, collate_error *error) {
    double started = machine_seconds();
    TRY(output_check(run, line->options, error));
    for (int i = 0; i < line->operand_count; i++) {
        progress_announce("Reading", line->operands[i]);
        TRY(input_read(run, line->operands[i], error));
    }
    TRY(survey_items(run, error));
    return output_write(run, line->options, started, error);
}

static int run_command(conversion *run, const command_line *line) {
    const request *asked = &run->request;
    if (line->operand_count == 0)
        return command_misuse(&self, "no input was given");
    if (!asked->output || !*asked->output)
        return command_misuse(&self, "say where the dataset goes with -o FOLDER");
    if (asked->subsampling > 1 && !asked->ctc_filter)
        return command_misuse(&self, "--subsampling only has a meaning with --ctc-filter");
    if (asked->ctc_filter && asked->computes_feats)
        return command_misuse(&self, "--ctc-filter goes by stored frames. Convert with --features "
                                     "first, and then convert that dataset with --ctc-filter");
    if (asked->classes && asked->tokens)
        return command_misuse(&self, "--classes and --tokens would both make the label; give one");
    collate_error error;
    collate_status status = convert(run, line, &error);
    progress_clear();
    return command_finish(&self, status, &error);
}

int main(int argc, char **argv) {
    setlocale(LC_CTYPE, "C.UTF-8"); /* libarchive gives names in the locale's encoding */
#ifdef M_MMAP_THRESHOLD
    /* Each record's memory is reused for a later one, not unmapped and faulted in again. */
    mallopt(M_MMAP_THRESHOLD, 16 << 20);
    mallopt(M_TRIM_THRESHOLD, 64 << 20);
#endif
    conversion run;
    conversion_init(&run);
    command_line line;
    int exit_status;
    if (command_parse(&self, argc, argv, &run, &line, &exit_status)) {
        exit_status = run_command(&run, &line);
        collate_options_destroy(line.options);
    }
    conversion_free(&run);
    return exit_status;
}
