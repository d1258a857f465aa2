/* collate-inspect: describes a dataset, checks it, or prints its batches. */
#include <string.h>

#include "base/size.h"
#include "inspect/inspect.h"

static const struct {
    const char *name;
    collate_status (*run)(const inspection *, collate_error *);
} subcommands[] = {{"info", inspect_info}, {"verify", inspect_verify}, {"plan", inspect_plan},
                   {"dump", inspect_dump}, {"stats", inspect_stats},   {"draw", inspect_draw}};

static const command_flag flags[] = {
    {"json", 0, NULL, "Print JSON, for programs."},
    {"steps", 0, "N", "dump, stats: stop after N batches."},
    {"step", 0, "N", "dump, draw: start at this step of the epoch."},
    {"output", 'o', "FILE", "draw: the PNG file to write."},
    {"values", 0, NULL, "dump: print the values too, flat, row-major and exact."},
    {0}};

static collate_status on_flag(void *context, const char *name, const char *value,
                              collate_error *error) {
    inspection *inspection = context;
    inspection->json |= strcmp(name, "json") == 0;
    inspection->values |= strcmp(name, "values") == 0;
    if (strcmp(name, "output") == 0)
        inspection->output = value;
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
    "       collate-inspect draw DATASET     a picture of one batch\n",
    flags, COLLATE_FOR_LOADER, on_flag};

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
    inspection inspection = {.steps = INT64_MAX, .step = -1};
    command_line line;
    int exit_status;
    if (command_parse(&inspect, argc, argv, &inspection, &line, &exit_status))
        exit_status = run(&inspection, &line);
    collate_options_destroy(line.options);
    return exit_status;
}
