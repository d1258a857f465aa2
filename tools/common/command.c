#include "common/command.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/suggest.h"
#include "base/text.h"

enum { HELP_INDENT = 28, HELP_WIDTH = 100, NAME_SIZE = 64 };

static void replace_all(char *text, char old, char replacement) {
    for (; (text = strchr(text, old)); text++)
        *text = replacement;
}

static void print_entry(const char *head, const char *help) {
    int column = printf("  %s", head);
    if (column >= HELP_INDENT)
        column = HELP_WIDTH;
    while (*help) {
        int word = (int)strcspn(help, " ");
        if (column + 1 + word > HELP_WIDTH) {
            putchar('\n');
            column = 0;
        }
        column +=
            printf("%*s%.*s", column < HELP_INDENT ? HELP_INDENT - column : 1, "", word, help);
        help += word + (help[word] == ' ');
    }
    putchar('\n');
}

static void print_option(const collate_option *option) {
    char name[NAME_SIZE], head[256], help[512];
    snprintf(name, sizeof name, "%s", option->name);
    replace_all(name, '_', '-');
    if (strcmp(option->type, "bool") == 0)
        snprintf(head, sizeof head, "--%s[=false]", name);
    else
        snprintf(head, sizeof head, "--%s=%s%s", name, option->per_field ? "FIELD:" : "",
                 option->type);
    if (option->default_value)
        snprintf(help, sizeof help, "%s Default: %s.", option->help, option->default_value);
    print_entry(head, option->default_value ? help : option->help);
}

static void print_help(const command *command) {
    printf("%s\n", command->usage);
    for (const command_flag *flag = command->flags; flag->name; flag++) {
        char head[128], letter[] = {'-', flag->letter, ',', ' ', '\0'};
        snprintf(head, sizeof head, "%s--%s%s%s", flag->letter ? letter : "", flag->name,
                 flag->value ? "=" : "", flag->value ? flag->value : "");
        print_entry(head, flag->help);
    }
    print_entry("-h, --help, --version", "Show this text, or the version.");
    const char *topic = "";
    const collate_option *option;
    for (size_t i = 0; (option = collate_option_at(i)); i++) {
        if (!(option->readers & command->readers))
            continue;
        if (strcmp(topic, option->topic) != 0)
            printf("\n%s:\n", topic = option->topic);
        print_option(option);
    }
}

static void print_message(void *name, collate_log_level level, const char *message) {
    fprintf(stderr, "%s: %s%s\n", (const char *)name,
            level == COLLATE_LOG_WARNING ? "warning: " : "", message);
}

void command_show_messages(const command *command) {
    collate_log_set(print_message, (void *)command->name);
}

typedef struct {
    const char *name;
    bool is_option, is_switch, takes_value;
} known_flag;

/* `argument` is "-x" or "--name", perhaps with a value after it. */
static collate_status find_flag(const command *command, const char *argument, known_flag *found,
                                collate_error *error) {
    char name[NAME_SIZE] = "";
    bool is_long = argument[1] == '-';
    const char *start = argument + 1 + is_long;
    snprintf(name, sizeof name, "%.*s", (int)strcspn(start, "="), start);
    replace_all(name, '-', '_');
    char dashed[NAME_SIZE];
    replace_all(memcpy(dashed, name, sizeof name), '_', '-');
    suggestion meant = suggest_option(name);
    for (const command_flag *flag = command->flags; flag->name; flag++) {
        *found = (known_flag){flag->name, false, !flag->value, flag->value != NULL};
        if (is_long ? strcmp(dashed, flag->name) == 0 : *start == flag->letter)
            return COLLATE_OK;
        suggest_offer(&meant, flag->name);
    }
    const collate_option *option;
    for (size_t i = 0; (option = collate_option_at(i)); i++) {
        if (!(option->readers & command->readers))
            continue;
        *found = (known_flag){option->name, true, strcmp(option->type, "bool") == 0, true};
        if (is_long && strcmp(name, option->name) == 0)
            return COLLATE_OK;
        suggest_offer(&meant, option->name);
    }
    error_set(error, COLLATE_ERROR_ARGUMENT, "unknown option %.*s.", (int)strcspn(argument, "="),
              argument);
    if (meant.best) {
        snprintf(dashed, sizeof dashed, "%s", meant.best);
        replace_all(dashed, '_', '-');
        error_append(error, " Did you mean --%s?%s", dashed, meant.advice);
    } else {
        error_append(error, " `%s --help` lists them.", command->name);
    }
    return COLLATE_ERROR_ARGUMENT;
}

/* Takes the flag at argv[*at], and moves `at` to the last argument that it used. */
static collate_status take_flag(const command *command, char **argv, int *at, void *context,
                                collate_options *options, collate_error *error) {
    const char *argument = argv[*at], *next = argv[*at + 1];
    known_flag flag;
    TRY(find_flag(command, argument, &flag, error));
    const char *value = argument[1] == '-' ? strchr(argument, '=') : NULL;
    if (value)
        value++;
    else if (argument[1] != '-' && argument[2])
        value = argument + 2;

    if (value && !flag.takes_value)
        return FAIL(error, COLLATE_ERROR_ARGUMENT, "--%s takes no value", flag.name);
    bool next_is_bool = next && (strcmp(next, "true") == 0 || strcmp(next, "false") == 0);
    if (!value && flag.is_switch && !(flag.takes_value && next_is_bool))
        value = "true";
    if (!value && !next)
        return FAIL(error, COLLATE_ERROR_ARGUMENT, "%s needs a value", argument);
    if (!value)
        value = argv[++*at];
    if (flag.is_option)
        TRY(collate_options_set(options, flag.name, value, error));
    return command->on_flag(context, flag.name, value, error);
}

bool command_parse(const command *command, int argc, char **argv, void *context, command_line *line,
                   int *exit_status) {
    command_show_messages(command);
    *line = (command_line){.operands = argv + 1};
    collate_error error;
    collate_status status = collate_options_create(&line->options, &error);
    bool flags_ended = false;
    for (int at = 1; at < argc && status == COLLATE_OK; at++) {
        if (flags_ended || argv[at][0] != '-' || !argv[at][1]) {
            line->operands[line->operand_count++] = argv[at];
        } else if (strcmp(argv[at], "--") == 0) {
            flags_ended = true;
        } else if (strcmp(argv[at], "--help") == 0 || strcmp(argv[at], "-h") == 0) {
            print_help(command);
            status = COLLATE_END;
        } else if (strcmp(argv[at], "--version") == 0) {
            printf("%s %s\n", command->name, collate_version());
            status = COLLATE_END;
        } else {
            status = take_flag(command, argv, &at, context, line->options, &error);
        }
    }
    if (status == COLLATE_OK)
        return true;
    collate_options_destroy(line->options);
    line->options = NULL;
    *exit_status = command_finish(command, status, &error);
    return false;
}

int command_fail(const command *command, const collate_error *error) {
    fflush(stdout);
    fprintf(stderr, "%s: %s\n", command->name, error->message);
    return error->status == COLLATE_ERROR_ARGUMENT ? EXIT_USAGE : EXIT_FAILURE;
}

int command_misuse(const command *command, const char *format, ...) {
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    fprintf(stderr, "%s: %s\nRun `%s --help` for the usage.\n", command->name,
            text_escaped(text).text, command->name);
    return EXIT_USAGE;
}

int command_finish(const command *command, collate_status status, collate_error *error) {
    if (status >= 0 && (fflush(stdout) != 0 || ferror(stdout)))
        status = FAIL_ERRNO(error, "cannot write the output");
    return status < 0 ? command_fail(command, error) : EXIT_SUCCESS;
}

collate_status command_integer(const char *flag, const char *text, int64_t lowest, int64_t highest,
                               int64_t *value, collate_error *error) {
    if (text_to_integer(text, value) && *value >= lowest && *value <= highest)
        return COLLATE_OK;
    return FAIL(error, COLLATE_ERROR_ARGUMENT,
                "--%s: expected an integer from %" PRId64 " to %" PRId64 ", not \"%s\"", flag,
                lowest, highest, text);
}

bool command_has_batch_size(const collate_options *options) {
    return collate_options_get(options, "batch_size") ||
           collate_options_get(options, "global_batch_size") ||
           collate_options_get(options, "batch_seconds") ||
           collate_options_get(options, "batch_length");
}

short_text spell_bytes(double bytes) {
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB"};
    int unit = 0;
    for (; bytes >= 1024 && unit < 4; unit++)
        bytes /= 1024;
    short_text out;
    snprintf(out.text, sizeof out.text, "%.*f %s", unit > 0, bytes, units[unit]);
    return out;
}

short_text spell_seconds(double seconds) {
    short_text out;
    int whole = seconds < INT32_MAX ? (int)seconds : INT32_MAX;
    if (seconds < 60)
        snprintf(out.text, sizeof out.text, "%.1f s", seconds);
    else if (seconds < 3600)
        snprintf(out.text, sizeof out.text, "%d min %02d s", whole / 60, whole % 60);
    else
        snprintf(out.text, sizeof out.text, "%d h %02d min", whole / 3600, whole / 60 % 60);
    return out;
}
