/* Columns such as start and end. They may count seconds, milliseconds or samples, or only say where
 * a clip was once cut from. Where their names do not tell, the lengths of the files do. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/size.h"
#include "convert/formats/manifest.h"
#include "convert/names.h"
#include "convert/roles.h"
#include "convert/text_file.h"

#define START_NAMES                                                                                \
    "onset offset start begin segment_start seg_start time_start t_start audio_start utt_start"
#define END_NAMES "end stop segment_end seg_end time_end t_end audio_end utt_end"
#define DURATION_NAMES "duration dur"
#define ROUNDING_SECONDS 0.1
#define SHORTEST_SECONDS 0.02 /* of a usual segment. Anything shorter is in another unit */
#define LEAST_REACH 0.125

/* As the option time_unit lists them. */
typedef enum { SECONDS, MILLISECONDS, SAMPLES, NO_CUT, UNKNOWN_UNIT } time_unit;

static const char *const unit_names[] = {"seconds", "milliseconds", "samples"};

typedef struct {
    const char *name; /* NULL if the manifest has none */
    int rank;
    time_unit unit; /* that the name gives */
} time_column;

typedef struct {
    time_column start, end, duration;
} time_columns;

/* ---- Names ---- */

static time_unit unit_of_suffix(const char *suffix) {
    if (name_is_in(suffix, "s sec secs second seconds"))
        return SECONDS;
    if (name_is_in(suffix, "ms msec millis milliseconds"))
        return MILLISECONDS;
    return name_is_in(suffix, "sample samples") ? SAMPLES : UNKNOWN_UNIT;
}

static void cut_suffix(char *word, const char *suffix) {
    size_t length = strlen(word), size = strlen(suffix);
    if (length > size && strcasecmp(word + length - size, suffix) == 0)
        word[length - size - (word[length - size - 1] == '_')] = '\0';
}

/* "start_(s)" and "start[s]" become "start_s". */
static void open_brackets(char *word) {
    char *open = strpbrk(word, "(["), *close = open ? open + strlen(open) - 1 : NULL;
    if (!open || open == word || !strchr(")]", *close))
        return;
    *close = '\0';
    char *unit = open + !strchr("_ ", open[-1]);
    memmove(unit, open + 1, (size_t)(close - open));
    unit[-1] = '_';
}

/* Takes "start", "start_time", "startTime", "start_ms" and "wav.start" for one of `names`. */
static time_column read_name(const char *name, const char *names) {
    char word[32];
    if (strlen(name) >= sizeof word)
        return (time_column){0};
    char *own = word, *dot = strchr(memcpy(word, name, strlen(name) + 1), '.');
    if (dot) {
        *dot = '\0';
        own = name_is_in(word, PATH_NAMES) ? dot + 1 : dot;
    }
    open_brackets(own);
    char *suffix = strrchr(own, '_');
    time_unit unit = suffix ? unit_of_suffix(suffix + 1) : UNKNOWN_UNIT;
    if (unit != UNKNOWN_UNIT)
        *suffix = '\0';
    cut_suffix(own, "time");
    int rank = name_rank(own, names);
    return (time_column){rank >= 0 ? name : NULL, rank, unit};
}

bool time_column_is_start(const char *name) {
    return read_name(name, START_NAMES).name != NULL;
}

/* ---- Values ---- */

/* "1:02.5" or "00:01:02,500" */
static bool read_clock(const field *value, double *seconds) {
    if (field_is_blank(value) || value->dtype != COLLATE_TEXT)
        return false;
    const char *text = value->data;
    double minutes = 0;
    int parts = 0;
    for (size_t digits; (digits = strspn(text, "0123456789")) > 0 && text[digits] == ':'; parts++) {
        minutes = 60 * minutes + strtod(text, NULL);
        text += digits + 1;
    }
    if (parts < 1 || parts > 2 || !line_to_number(text, seconds))
        return false;
    *seconds += 60 * minutes;
    return true;
}

static bool read_time(const field *value, double *time) {
    return field_to_number(value, time) || read_clock(value, time);
}

static const field *field_of(const item *row, time_column column) {
    const field *value = column.name ? item_find(row, column.name) : NULL;
    return field_is_blank(value) ? NULL : value;
}

/* A column of dates, say, has no value that is a time. */
static void consider(time_column *best, const field *value, const char *names, bool is_certain) {
    time_column own = read_name(value->name, names);
    double time;
    if (!own.name || (best->name && own.rank >= best->rank) ||
        !(is_certain || read_time(value, &time)))
        return;
    *best = own;
    if (read_clock(value, &time))
        best->unit = SECONDS;
}

/* A name is settled by its first value that is a time, or at once if it is no name of times. */
static bool is_unsettled(string_set *settled, const field *value) {
    if (string_set_find(settled, value->name) >= 0)
        return false;
    double time;
    if (read_time(value, &time) ||
        !read_name(value->name, START_NAMES " " END_NAMES " " DURATION_NAMES).name)
        must_have_memory(string_set_add(settled, value->name, NULL, NULL));
    return true;
}

static time_columns find_columns(item_range rows) {
    string_set settled = {0};
    time_columns found = {0};
    time_column offset = {0};
    for (int64_t i = 0; i < rows.count; i++) {
        const field *each = manifest_audio(rows.at[i]) ? rows.at[i]->fields : NULL;
        for (; each; each = each->next) {
            if (field_is_blank(each) || !is_unsettled(&settled, each))
                continue;
            consider(&found.start, each, START_NAMES, strcmp(each->name, "offset") == 0);
            consider(&found.end, each, END_NAMES, false);
            consider(&found.duration, each, DURATION_NAMES, strcmp(each->name, "duration") == 0);
            consider(&offset, each, "offset", false);
        }
    }
    string_set_free(&settled);
    /* Lists of sound events give the end as "offset". */
    if (found.start.name && found.start.rank == 0 && offset.name)
        found.end = offset;
    /* Beside NeMo's pair, an end can only tell of some other recording. */
    if (found.start.name && strcmp(found.start.name, "offset") == 0 && found.duration.name)
        found.end = (time_column){0};
    return found;
}

typedef struct {
    double start, until;
    audio_extent extent;
    const field *unreadable;
} stretch;

/* An end of -1, a duration of 0, and SpeechBrain's start and stop of 0 mean the file's end. */
static stretch read_stretch(const item *row, const time_columns *columns) {
    const field *start = field_of(row, columns->start), *end = field_of(row, columns->end);
    const field *until = end ? end : field_of(row, columns->duration);
    stretch own = {.extent = end ? UNTIL_TIME : UNTIL_DURATION};
    if (start && !read_time(start, &own.start))
        own.unreadable = start;
    else if (until && !read_time(until, &own.until))
        own.unreadable = until;
    if (end ? own.until == -1 || (own.until == 0 && own.start == 0) : own.until == 0)
        return (stretch){own.start, 0, UNTIL_END, own.unreadable};
    if (!start && !end)
        own.extent = UNTIL_ROUGH_DURATION;
    return own;
}

static double end_of(stretch own) {
    return own.extent == UNTIL_TIME ? own.until : own.start + own.until;
}

static bool is_whole(stretch own) {
    return own.start == rint(own.start) && own.until == rint(own.until);
}

/* ---- Finding the unit ---- */

/* Counts of the measured rows, if the times are in one unit. */
typedef struct {
    int rows, long_enough;
    int inside;       /* of their files */
    int as_long;      /* as their files */
    int cut_before;   /* as long, though they start later */
    int as_described; /* as long as a column of seconds says */
    double reach;     /* the furthest end, as a share of its file */
} evidence;

static evidence weigh(const time_columns *columns, const measured_row *measured, int count,
                      time_unit unit) {
    evidence sum = {0};
    for (const measured_row *each = measured; each < measured + count; each++) {
        stretch own = read_stretch(each->row, columns);
        if (own.unreadable || own.extent == UNTIL_END)
            continue;
        double scale = (double[]){1, 1000, each->rate}[unit], described;
        double start = own.start / scale, length = end_of(own) / scale - start;
        double whole = (double)each->frames / each->rate;
        bool is_as_long = fabs(length - whole) <= ROUNDING_SECONDS;
        sum.rows++;
        sum.reach = fmax(sum.reach, (start + length) / whole);
        sum.long_enough += length >= SHORTEST_SECONDS;
        sum.inside += start < whole && start + length <= whole + ALLOWED_OVERSHOOT;
        sum.as_long += is_as_long;
        sum.cut_before += is_as_long && start + length > whole + ROUNDING_SECONDS;
        sum.as_described += unit != SECONDS && own.extent == UNTIL_TIME &&
                            field_to_number(field_of(each->row, columns->duration), &described) &&
                            fabs(described - length) <= SHORTEST_SECONDS;
    }
    return sum;
}

static bool is_nearly_all(int count, int all) {
    return 10 * count >= 9 * all;
}

/* Some clips come out shorter than asked, where their recording ended first. */
static bool were_cut_before(const evidence *seen) {
    return seen->cut_before > 0 &&
           (is_nearly_all(seen->as_long, seen->rows) || 2 * seen->cut_before > seen->rows);
}

typedef struct {
    const item *latest; /* the row that ends last, which says most about the unit */
    bool has_fraction, has_late_start;
    const char *grouped; /* such as 16,000 */
    bool has_decimal_comma;
} overview;

static void look_at_comma(overview *all, const field *value) {
    const char *text = value && value->form == FORM_CELL ? value->data : "";
    size_t digits = strspn(text, "0123456789");
    if (text[digits] != ',')
        return;
    if (digits <= 3 && *text != '0' && strlen(text) == digits + 4)
        all->grouped = text;
    else
        all->has_decimal_comma = true;
}

static overview look_over(item_range rows, const time_columns *columns) {
    overview all = {0};
    double latest = 0;
    for (int64_t i = 0; i < rows.count; i++) {
        if (!manifest_audio(rows.at[i]))
            continue;
        stretch own = read_stretch(rows.at[i], columns);
        if (own.unreadable || own.extent == UNTIL_ROUGH_DURATION)
            continue;
        look_at_comma(&all, field_of(rows.at[i], columns->start));
        look_at_comma(&all, field_of(rows.at[i], columns->end));
        all.has_fraction |= !is_whole(own);
        all.has_late_start |= own.start != 0;
        if (own.extent != UNTIL_END && end_of(own) > latest) {
            latest = end_of(own);
            all.latest = rows.at[i];
        }
    }
    return all;
}

/* The units that fit about as many rows as any does, as bits. A few rows may just be bad. */
static unsigned fitting_units(const evidence seen[NO_CUT]) {
    int most = 0;
    for (int unit = 0; unit < NO_CUT; unit++)
        if (2 * seen[unit].long_enough >= seen[unit].rows && seen[unit].inside > most)
            most = seen[unit].inside;
    unsigned fitting = 0;
    for (int unit = 0; unit < NO_CUT; unit++) {
        const evidence *own = &seen[unit];
        if (own->rows == 0 || 2 * own->long_enough < own->rows || 2 * own->inside < own->rows ||
            !is_nearly_all(own->inside, most))
            continue;
        if (own->as_described == own->rows)
            return 1U << unit;
        fitting |= 1U << unit;
    }
    return fitting;
}

static collate_status refuse_unit(conversion *run, const char *names, unsigned fitting,
                                  collate_error *error) {
    if (!fitting)
        return FAIL(error, COLLATE_ERROR_DATA,
                    "%s do not fit the files as seconds, milliseconds or samples. Give their unit, "
                    "as in --time-unit=seconds, or --time-unit=none to read whole files",
                    names);
    const char *flags = "";
    for (int unit = 0; unit < NO_CUT; unit++)
        if (fitting & 1U << unit)
            flags = arena_format(&run->arena, "%s--time-unit=%s, ", flags, unit_names[unit]);
    return FAIL(error, COLLATE_ERROR_DATA,
                "the unit of %s is unclear. Give %sor --time-unit=none to read whole files", names,
                flags);
}

/* `*unit` is what the names say, if anything. */
static collate_status infer_unit(conversion *run, const char *path, item_range rows,
                                 const time_columns *columns, time_unit *unit,
                                 collate_error *error) {
    overview all = look_over(rows, columns);
    if (all.grouped && !all.has_decimal_comma)
        return FAIL(error, COLLATE_ERROR_DATA,
                    "the comma of the time %s may mark decimals or thousands. For decimals, give "
                    "--time-unit=seconds. Write thousands without it",
                    all.grouped);
    if (!all.latest && all.has_late_start)
        return FAIL(error, COLLATE_ERROR_DATA,
                    "\"%s\" has no end or duration to go with it. Give --time-unit=none to read "
                    "whole files, or a unit, as in --time-unit=seconds, to read from there on",
                    columns->start.name);
    const char *until = columns->end.name ? columns->end.name : columns->duration.name;
    measured_row measured[MEASURED_ROWS + 1];
    int count = all.latest ? manifest_measure(run, rows, until, all.latest, measured) : 0;
    if (count == 0) { /* there is nothing to cut */
        *unit = SECONDS;
        return COLLATE_OK;
    }
    const char *names = arena_format(&run->arena, "\"%s\" and \"%s\"", columns->start.name, until);
    evidence seen[NO_CUT] = {0};
    for (time_unit each = SECONDS; each < NO_CUT; each++) {
        if (*unit == UNKNOWN_UNIT ? each == SAMPLES && all.has_fraction : each != *unit)
            continue;
        seen[each] = weigh(columns, measured, count, each);
        if (were_cut_before(&seen[each])) {
            note(run,
                 "%s: the files are as long as %s say, so they were cut before and are read whole",
                 path, names);
            *unit = NO_CUT;
            return COLLATE_OK;
        }
    }
    unsigned fitting = fitting_units(seen);
    if (all.has_fraction && fitting & 1U << SECONDS)
        fitting = 1U << SECONDS;
    /* Any small numbers fit as milliseconds: hundredths, video frames, or seconds of another file.
     */
    const evidence *own = &seen[MILLISECONDS];
    bool is_crammed = fitting == 1U << MILLISECONDS && *unit == UNKNOWN_UNIT &&
                      own->reach < LEAST_REACH && own->as_described < own->rows;
    if (__builtin_popcount(fitting) != 1 || is_crammed)
        return refuse_unit(run, names, fitting, error);
    *unit = (time_unit)__builtin_ctz(fitting);
    note(run, "%s: the audio is cut by %s, in %s. --time-unit says otherwise", path, names,
         unit_names[*unit]);
    return COLLATE_OK;
}

static collate_status choose_unit(conversion *run, const char *path, item_range rows,
                                  const time_columns *columns, time_unit *unit,
                                  collate_error *error) {
    time_column start = columns->start,
                until = columns->end.name ? columns->end : columns->duration;
    time_unit named = until.name ? until.unit : UNKNOWN_UNIT;
    *unit = run->request.time_unit == UNSET ? UNKNOWN_UNIT : (time_unit)run->request.time_unit;
    if (*unit != NO_CUT && start.name && start.unit != UNKNOWN_UNIT) {
        if (named != UNKNOWN_UNIT && named != start.unit)
            return FAIL(error, COLLATE_ERROR_DATA,
                        "\"%s\" and \"%s\" have different units. Write both in one, or give "
                        "--time-unit=none to read whole files",
                        start.name, until.name);
        named = start.unit;
    }
    if (*unit != UNKNOWN_UNIT)
        return COLLATE_OK;
    *unit = named;
    /* NeMo's names, for which seconds are the rule. */
    if (!start.name || (strcmp(start.name, "offset") == 0 && !columns->end.name)) {
        *unit = named == UNKNOWN_UNIT ? SECONDS : named;
        return COLLATE_OK;
    }
    return infer_unit(run, path, rows, columns, unit, error);
}

/* ---- Starts under other names ---- */

static bool may_be_start(const field *value, const item *other) {
    double own, others;
    return (strcasestr(value->name, "start") || strcasestr(value->name, "begin") ||
            name_is_in(value->name, "from")) &&
           read_time(value, &own) && read_time(item_find(other, value->name), &others) &&
           own != others;
}

/* Lines of one file that differ in such a column would each get all of the file. */
static collate_status check_no_other_start(item_range rows, collate_error *error) {
    for (int64_t i = 1; i < rows.count; i++) {
        const audio_source *own = manifest_audio(rows.at[i]),
                           *last = manifest_audio(rows.at[i - 1]);
        if (!own || !last || strcmp(own->path.text, last->path.text) != 0)
            continue;
        for (const field *each = rows.at[i]->fields; each; each = each->next)
            if (may_be_start(each, rows.at[i - 1]))
                return FAIL(error, COLLATE_ERROR_DATA,
                            "lines with one file differ in \"%s\". To cut by it, call it \"start\" "
                            "and its partner \"end\", as --columns can in a table. To read whole "
                            "files, give --time-unit=none",
                            each->name);
    }
    return COLLATE_OK;
}

/* ---- Cutting ---- */

/* A segment is the same in every file, but for one that is said not to run along time. */
static void cut_row(conversion *run, item *row, stretch own, time_unit unit) {
    if (own.unreadable) {
        bool is_text = own.unreadable->dtype == COLLATE_TEXT;
        item_reject(run, row, "its %s is \"%.80s\", and not a number of %s", own.unreadable->name,
                    is_text ? (const char *)own.unreadable->data : "?", unit_names[unit]);
    } else if (own.extent == UNTIL_TIME && own.until <= own.start) {
        item_reject(run, row, "the segment does not end after its start");
    } else if (unit == SAMPLES && !is_whole(own)) {
        item_reject(run, row, "its times are not whole numbers of samples");
    }
    double scale = unit == MILLISECONDS ? 1000 : 1;
    for (const field *each = row->fields; each; each = each->next) {
        audio_source *source = audio_source_of(each);
        const role *said = source ? roles_find(run, each->name) : NULL;
        if (!source || (said && said->has_rate && said->rate == 0))
            continue;
        source->start = own.start / scale;
        source->until = own.until / scale;
        source->extent = own.extent;
        source->in_samples = unit == SAMPLES;
    }
}

collate_status time_columns_settle(conversion *run, const char *path, item_range rows,
                                   collate_error *error) {
    time_columns columns = find_columns(rows);
    if (!columns.start.name && columns.end.name) {
        note(run, "%s: \"%s\" has no start to go with it, and cuts nothing", path,
             columns.end.name);
        columns.end.name = NULL;
    }
    if (!columns.start.name && columns.duration.name &&
        strcmp(columns.duration.name, "duration") != 0)
        columns.duration.name = NULL;
    if (!columns.start.name && run->request.time_unit != NO_CUT)
        TRY(check_no_other_start(rows, error));
    time_unit unit;
    TRY(choose_unit(run, path, rows, &columns, &unit, error));
    for (int64_t i = 0; i < rows.count; i++) {
        item *row = rows.at[i];
        const audio_source *source = manifest_audio(row);
        if (!source)
            continue;
        /* A duration alone only describes the file, unless the reader says that it may cut. */
        bool may_cut = columns.start.name || source->extent == UNTIL_ROUGH_DURATION;
        if (unit != NO_CUT && field_of(row, columns.end) && !field_of(row, columns.start))
            item_reject(run, row, "it has an end, but no \"%s\"", columns.start.name);
        cut_row(run, row, may_cut && unit != NO_CUT ? read_stretch(row, &columns) : (stretch){0},
                unit);
    }
    return COLLATE_OK;
}
