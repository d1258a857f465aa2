#include "convert/formats/manifest.h"

#include <math.h>
#include <string.h>

#include "base/convert.h"
#include "base/size.h"
#include "convert/audio.h"
#include "convert/finder.h"
#include "convert/text_file.h"

audio_source *manifest_audio(const item *row) {
    audio_source *source = row->problem ? NULL : audio_source_of(row->fields);
    return source && source->column ? source : NULL;
}

bool field_is_blank(const field *value) {
    return !value || value->form == FORM_ABSENT ||
           (value->dtype == COLLATE_TEXT && !value->load && !*(const char *)value->data);
}

bool field_to_number(const field *value, double *number) {
    if (field_is_blank(value) || value->load || value->ndim > 0)
        return false;
    if (value->dtype == COLLATE_TEXT)
        return line_to_number(value->data, number);
    *number = element_as_double(element_load(value->data, value->dtype, 0), value->dtype);
    return isfinite(*number);
}

/* The segments of a long recording follow each other, and it is measured once. */
static bool measure(conversion *run, const item *row, measured_row *measured, int count) {
    const audio_source *source = manifest_audio(row);
    for (int i = 0; i < count; i++) {
        if (strcmp(manifest_audio(measured[i].row)->path.text, source->path.text) == 0) {
            measured[count] = measured[i];
            measured[count].row = row;
            return true;
        }
    }
    measured_row *own = &measured[count];
    own->row = row;
    collate_error ignored; /* the record's own turn reports it */
    return audio_measure(run, source, &own->rate, &own->channels, &own->frames, &ignored) ==
           COLLATE_OK;
}

int manifest_measure(conversion *run, item_range rows, const char *column, const item *extra,
                     measured_row measured[MEASURED_ROWS + 1]) {
    int count = 0;
    int64_t step = size_max(size_ceil_div(rows.count, MEASURED_ROWS), 1);
    for (int64_t i = 0; i < rows.count; i++) {
        const item *row = rows.at[i];
        if (!manifest_audio(row) || field_is_blank(item_find(row, column)) ||
            !measure(run, row, measured, count))
            continue;
        count++;
        if (row == extra)
            extra = NULL;
        i += step - 1 - i % step;
    }
    return count + (extra && measure(run, extra, measured, count));
}

/* NeMo's mark is true, 1, or the reason as text. */
static void filter_marked(conversion *run, item *row) {
    const field *mark = item_find(row, "_skipme");
    if (!mark)
        return;
    item_remove(row, mark);
    bool is_text = mark->dtype == COLLATE_TEXT && !field_is_blank(mark);
    double number;
    if (field_to_number(mark, &number)) {
        if (number != 0)
            item_filter(row, "its _skipme is set");
    } else if (is_text && !name_is_in(mark->data, "false")) {
        item_filter(
            row, arena_format(&run->arena, "its _skipme is \"%.200s\"", (const char *)mark->data));
    }
}

collate_status manifest_settle(conversion *run, const char *path, int64_t first,
                               collate_error *error) {
    item_range rows = items_from(run, first);
    for (int64_t i = 0; i < rows.count; i++)
        filter_marked(run, rows.at[i]);
    TRY(audio_columns_settle(run, path, rows, error));
    TRY(finder_resolve(run, rows, error));
    TRY(time_columns_settle(run, path, rows, error));
    channel_column_settle(run, path, rows);
    for (int64_t i = 0; i < rows.count; i++)
        if (manifest_audio(rows.at[i]))
            item_name_after_segment(run, rows.at[i], manifest_audio(rows.at[i]));
    return COLLATE_OK;
}
