/* collate-convert: makes a dataset from the files that people already have. */
#include <inttypes.h>
#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "base/machine.h"
#include "base/string_set.h"
#include "base/text.h"
#include "common/command.h"
#include "convert/progress.h"
#include "convert/signals.h"
#include "convert/trial.h"

static const char usage[] =
    "Usage: collate-convert INPUT... -o FOLDER [options]\n"
    "\n"
    "Makes a dataset, with the records in the order of the inputs. An input is told by its\n"
    "content, may be packed with gzip, and is one of:\n"
    "  an audio file, or a folder of them, with a folder per class or with transcripts\n"
    "  a manifest: CSV, TSV, JSON or JSON Lines, as from NeMo, SpeechBrain or Lhotse\n"
    "  a tar file of a folder, or WebDataset's\n"
    "  a Kaldi data folder, scp file or ark\n"
    "  a pickle or a torch.save file, which is read without running its code\n"
    "  an npy, npz or safetensors file; with the Python package's command, a Parquet file\n"
    "  an HDF5 file, or another dataset\n"
    "Under srun, mpirun or torchrun, the ranks share the work.\n";

static const command_flag flags[] = {{"output", 'o', "FOLDER", "Where the dataset goes."},
                                     {"weights", 0, "FILE", "The same as --weights-file."},
                                     {NULL, 0, NULL, NULL}};

typedef struct {
    const char *folder, *weights;
    bool is_first; /* of the ranks, so that the terminal's line is its own */
    double started;
    progress line;
    string_set said;
} task;

static collate_status on_flag(void *context, const char *name, const char *value,
                              collate_error *error) {
    (void)error;
    task *run = context;
    if (strcmp(name, "output") == 0)
        run->folder = value;
    else if (strcmp(name, "weights") == 0)
        run->weights = value;
    return COLLATE_OK;
}

static const command self = {"collate-convert", usage, flags, COLLATE_FOR_CONVERTER, on_flag};

static void on_message(void *context, collate_log_level level, const char *message) {
    task *run = context;
    if (string_set_find(&run->said, message) >= 0) /* an input can be opened twice */
        return;
    if (string_set_add(&run->said, message, NULL, NULL) != COLLATE_OK)
        string_set_free(&run->said);
    progress_print(level == COLLATE_LOG_INFO ? "note" : "warning", message);
}

static void print_summary(const collate_progress *end, double seconds) {
    progress_clear();
    printf("%s: %" PRId64 " input record%s: %" PRId64 " written, %" PRId64 " filtered, %" PRId64
           " skipped (",
           text_escaped(end->text).text, end->records, end->records == 1 ? "" : "s", end->written,
           end->filtered, end->skipped);
    if (end->audio_seconds > 0)
        printf("%s of audio, ", spell_seconds(end->audio_seconds).text);
    printf("took %s)\n", spell_seconds(seconds).text);
}

static collate_status on_event(void *context, const collate_progress *now, collate_error *error) {
    task *run = context;
    switch (now->event) {
    case COLLATE_EVENT_READING:
        if (run->is_first)
            progress_announce("Reading", now->text);
        break;
    case COLLATE_EVENT_HDF5:
        TRY(trial_of_hdf5(now->text, now->options, error));
        signals_blame_crashes_on(now->text);
        break;
    case COLLATE_EVENT_WRITING:
        signals_defer(true);
        if (run->is_first)
            progress_update(&run->line, now);
        break;
    case COLLATE_EVENT_NOTE: progress_print("note", now->text); break;
    case COLLATE_EVENT_FILTERED: progress_print("filtered", now->text); break;
    case COLLATE_EVENT_SKIPPED: progress_print("skipped", now->text); break;
    case COLLATE_EVENT_FINISHING:
        signals_defer(false);
        progress_announce("Finishing", now->text);
        break;
    case COLLATE_EVENT_DONE: print_summary(now, machine_seconds() - run->started); break;
    }
    return signals_caught() ? FAIL(error, COLLATE_ERROR_CANCELLED, "no dataset was written")
                            : COLLATE_OK;
}

/* The library takes ranks only when it is told, since a program often calls it on one of them. */
static collate_status take_ranks(task *run, collate_options *options, collate_error *error) {
    collate_group *group;
    TRY(collate_group_detect(options, &group, error));
    char rank[16], size[16];
    snprintf(rank, sizeof rank, "%d", collate_group_member(group)->rank);
    snprintf(size, sizeof size, "%d", collate_group_member(group)->world_size);
    run->is_first = collate_group_member(group)->rank == 0;
    collate_group_close(group);
    TRY(collate_options_set(options, "rank", rank, error));
    return collate_options_set(options, "world_size", size, error);
}

static collate_status convert(task *run, const command_line *line, collate_error *error) {
    if (run->weights)
        TRY(collate_options_set(line->options, "weights_file", run->weights, error));
    TRY(take_ranks(run, line->options, error));
    collate_log_set(on_message, run);
    return collate_convert((const char *const *)line->operands, (size_t)line->operand_count,
                           run->folder, line->options, on_event, run, error);
}

static int run_command(task *run, const command_line *line) {
    if (line->operand_count == 0)
        return command_misuse(&self, "no input was given");
    if (!run->folder || !*run->folder)
        return command_misuse(&self, "say where the dataset goes with -o FOLDER");
    collate_error error;
    collate_status status = convert(run, line, &error);
    progress_clear();
    if (status != COLLATE_OK && signals_caught()) {
        progress_print("interrupted", error.message);
        raise(signals_caught());
    }
    return command_finish(&self, status, &error);
}

int main(int argc, char **argv) {
#ifdef M_MMAP_THRESHOLD
    /* Each record's memory is reused for a later one, not unmapped and faulted in again. */
    mallopt(M_MMAP_THRESHOLD, 16 << 20);
    mallopt(M_TRIM_THRESHOLD, 64 << 20);
#endif
    task run = {.started = machine_seconds()};
    command_line line;
    int exit_status;
    if (command_parse(&self, argc, argv, &run, &line, &exit_status)) {
        exit_status = run_command(&run, &line);
        collate_options_destroy(line.options);
        collate_log_set(NULL, NULL);
        string_set_free(&run.said);
    }
    return exit_status;
}
