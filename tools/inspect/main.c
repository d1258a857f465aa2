/* collate-inspect: describes a dataset, checks it, or prints its batches. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/size.h"
#include "inspect/inspect.h"

enum { MOST_ROWS = 1000 };

static const struct {
    const char *name;
    collate_status (*run)(const inspection *, collate_error *);
} subcommands[] = {{"info", inspect_info},    {"verify", inspect_verify}, {"plan", inspect_plan},
                   {"dump", inspect_dump},    {"stats", inspect_stats},   {"draw", inspect_draw},
                   {"listen", inspect_listen}};

static const command_flag flags[] = {
    {"json", 0, NULL, "Print JSON, for programs."},
    {"steps", 0, "N", "dump, stats: stop after N batches."},
    {"step", 0, "N", "dump, draw, listen: start at this step of the epoch."},
    {"output", 'o', "PATH", "draw: the PNG file to write. listen: the folder to write into."},
    {"rows", 0, "N",
     "draw, listen: at most this many rows of the batch. Default: 64 for draw, and 8 for listen, "
     "where it is also the batch's size unless an option sets that."},
    {"overwrite", 0, NULL, "listen: remove the files rowNNN-*.wav of an earlier run."},
    {"feats", 0, "FIELD", "stats: the field to measure. Default: feats."},
    {"values", 0, NULL, "dump: print the values too, flat, row-major and exact."},
    {0}};

static collate_status on_flag(void *context, const char *name, const char *value,
                              collate_error *error) {
    inspection *inspection = context;
    inspection->json |= strcmp(name, "json") == 0;
    inspection->values |= strcmp(name, "values") == 0;
    inspection->overwrite |= strcmp(name, "overwrite") == 0;
    inspection->has_fields_flag |= strcmp(name, "fields") == 0;
    if (strcmp(name, "output") == 0)
        inspection->output = value;
    if (strcmp(name, "feats") == 0)
        inspection->feats = value;
    if (strcmp(name, "rows") == 0)
        return command_integer(name, value, 1, MOST_ROWS, &inspection->rows, error);
    if (strcmp(name, "step") == 0)
        return command_integer(name, value, 0, INT64_MAX, &inspection->step, error);
    if (strcmp(name, "steps") == 0)
        return command_integer(name, value, 0, INT64_MAX, &inspection->steps, error);
    return COLLATE_OK;
}

static const command inspect = {
    "collate-inspect",
    "Usage: collate-inspect info DATASET     describe the records and fields\n"
    "       collate-inspect verify DATASET   check every byte\n"
    "       collate-inspect plan DATASET     show an epoch's steps, padding, balance and memory\n"
    "       collate-inspect dump DATASET     run the loader for an epoch; a JSON line per batch\n"
    "       collate-inspect stats DATASET    the mean and deviation of feats, for "
    "normalize=global\n"
    "       collate-inspect draw DATASET     a picture of one batch\n"
    "       collate-inspect listen DATASET   a few rows of one batch, as WAV files\n\n"
    "DATASET is a dataset's folder or URL, or what a loader reads in place, such as a manifest.\n"
    "All take a trainer's options. stats leaves out their normalization, masks and warps.\n"
    "listen writes each audio field of a row as float32, unscaled and without padding. To the\n"
    "fields of a config file it adds the audio and those that transforms name; --fields is taken\n"
    "as it is.\n",
    flags, COLLATE_FOR_LOADER, on_flag};

collate_status inspect_open_quietly(const inspection *inspection, collate_loader **loader,
                                    collate_error *error) {
    collate_log_set(NULL, NULL);
    collate_status status =
        collate_loader_open(inspection->path, inspection->options, loader, error);
    command_show_messages(&inspect);
    return status;
}

collate_status inspect_set_for_field(const inspection *inspection, const char *option,
                                     const char *field, const char *value, collate_error *error) {
    char *text;
    if (asprintf(&text, "%s:%s", field, value) < 0)
        return FAIL_MEMORY(error);
    collate_status status = collate_options_set(inspection->options, option, text, error);
    free(text);
    return status;
}

const int64_t *inspect_lengths(const collate_batch *batch, const char *name) {
    size_t length = strlen(name);
    const collate_tensor *tensor;
    for (size_t i = 0; (tensor = collate_batch_at(batch, i)); i++)
        if (strncmp(tensor->name, name, length) == 0 &&
            strcmp(tensor->name + length, "_lengths") == 0)
            return tensor->host;
    return NULL;
}

collate_status inspect_transforms(const inspection *inspection, json_t **list,
                                  collate_error *error) {
    const char *text = collate_options_get(inspection->options, "transforms");
    *list = json_loads(text ? text : "[]", 0, NULL);
    return *list ? COLLATE_OK : FAIL_MEMORY(error);
}

static int run(inspection *inspection, const command_line *line) {
    if (line->operand_count != 2)
        return command_misuse(&inspect, "expected a subcommand, and then one dataset");
    inspection->path = line->operands[1];
    inspection->options = line->options;
    collate_error error;
    for (size_t i = 0; i < COUNT_OF(subcommands); i++)
        if (strcmp(line->operands[0], subcommands[i].name) == 0)
            return command_finish(&inspect, subcommands[i].run(inspection, &error), &error);
    return command_misuse(&inspect, "there is no subcommand \"%s\"", line->operands[0]);
}

int main(int argc, char **argv) {
    inspection inspection = {.feats = "feats", .steps = INT64_MAX, .step = -1};
    command_line line;
    int exit_status;
    if (command_parse(&inspect, argc, argv, &inspection, &line, &exit_status))
        exit_status = run(&inspection, &line);
    collate_options_destroy(line.options);
    return exit_status;
}
