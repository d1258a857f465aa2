/* What the commands share: flags, --help, messages and exit statuses. */
#pragma once

#include "base/error.h"

enum { EXIT_USAGE = 2 };

/* A flag of the command itself, beside those of the option table. */
typedef struct {
    const char *name;  /* without the dashes */
    char letter;       /* its short form, or 0 */
    const char *value; /* what --help calls its value; NULL for a switch */
    const char *help;
} command_flag;

/* Gets each flag as it comes: the command's own, and options once they are accepted, with their
 * names spelled as in the table. A switch has the value "true". */
typedef collate_status (*command_flag_fn)(void *context, const char *name, const char *value,
                                          collate_error *error);

typedef struct {
    const char *name;
    const char *usage;         /* the top of --help */
    const command_flag *flags; /* ends with a NULL name */
    unsigned readers;          /* whose options it takes: COLLATE_FOR_* */
    command_flag_fn on_flag;
} command;

typedef struct {
    collate_options *options;
    char **operands; /* inside argv */
    int operand_count;
} command_line;

/* Sends the library's messages to stderr. */
void command_show_messages(const command *command);
/* Does that too. Returns false if the command is to end with
 * `*exit_status`, after --help, --version or wrong usage. The caller destroys `line->options`. */
bool command_parse(const command *command, int argc, char **argv, void *context, command_line *line,
                   int *exit_status);

/* Both print to stderr and return the exit status. A wrong option counts as wrong usage. */
int command_fail(const command *command, const collate_error *error);
int command_misuse(const command *command, const char *format, ...) PRINTF_LIKE(2, 3);
/* The exit status of a run that ended with `status`; a failure to write stdout counts. */
int command_finish(const command *command, collate_status status, collate_error *error);

collate_status command_integer(const char *flag, const char *text, int64_t lowest, int64_t highest,
                               int64_t *value, collate_error *error);

/* Whether any option says how large a batch is. */
bool command_has_batch_size(const collate_options *options);

/* Sizes and durations for people: "1.5 GiB", "2 h 05 min". */
typedef struct {
    char text[32];
} short_text;
short_text spell_bytes(double bytes);
short_text spell_seconds(double seconds);
