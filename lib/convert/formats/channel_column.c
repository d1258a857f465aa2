/* A column that names each line's channel. It may just as well name a microphone or a broadcaster,
 * so it counts only where the files have several channels and its values can be among them. */
#include <math.h>
#include <string.h>

#include "convert/formats/manifest.h"

#define CHANNEL_NAMES "channel_selector channel channel_id channel_index"

enum { NO_CHANNEL = -1, LAST_CHANNEL = 1023 };

static const char *find_column(item_range rows) {
    for (int64_t i = 0; i < rows.count; i++) {
        const field *each = manifest_audio(rows.at[i]) ? rows.at[i]->fields : NULL;
        for (; each; each = each->next)
            if (name_is_in(each->name, CHANNEL_NAMES) && !field_is_blank(each))
                return each->name;
    }
    return NULL;
}

static int number_of(const field *value) {
    double number;
    bool is_channel = field_to_number(value, &number) && number >= 0 && number <= LAST_CHANNEL &&
                      number == rint(number);
    return is_channel ? (int)number : NO_CHANNEL;
}

/* From 0. The column's own numbers start at `first`. */
static int channel_of(const field *value, int first) {
    if (number_of(value) != NO_CHANNEL)
        return number_of(value) - first;
    if (!value || value->dtype != COLLATE_TEXT)
        return NO_CHANNEL;
    int rank = name_rank(value->data, "a b l r left right");
    return rank < 0 ? NO_CHANNEL : rank % 2;
}

static bool is_list(const field *value) {
    return value->ndim == 1 && value->dtype == COLLATE_INT64 && !value->load &&
           value->shape[0] > 0 && value->shape[0] <= LAST_CHANNEL;
}

static bool means_all(const field *value) {
    return value->dtype == COLLATE_TEXT && name_is_in(value->data, "average");
}

static void take_channels(conversion *run, item *row, const field *value, int first) {
    int count = is_list(value) ? (int)value->shape[0] : 1;
    int *channels = arena_zeros(&run->arena, (size_t)count * sizeof *channels);
    for (int i = 0; i < count; i++) {
        field one = *value;
        if (is_list(value))
            one = (field){.dtype = COLLATE_INT64, .data = (const int64_t *)value->data + i};
        channels[i] = channel_of(&one, is_list(value) ? 0 : first);
        if (channels[i] < 0)
            item_reject(run, row, "its \"%s\" is not a channel's number, or A or B", value->name);
    }
    for (const field *each = row->fields; each; each = each->next) {
        audio_source *source = audio_source_of(each);
        if (source) {
            source->channels = channels;
            source->channel_count = count;
        }
    }
}

/* Numbers start at 1 only if none is 0, and the highest would otherwise not exist. */
static int first_number(item_range rows, const char *column, int channels) {
    int highest = 0;
    for (int64_t i = 0; i < rows.count; i++) {
        int number = number_of(item_find(rows.at[i], column));
        if (number == 0)
            return 0;
        if (number > highest)
            highest = number;
    }
    return highest == channels;
}

void channel_column_settle(conversion *run, const char *path, item_range rows) {
    const char *column = find_column(rows);
    if (!column)
        return;
    measured_row measured[MEASURED_ROWS + 1];
    int count = manifest_measure(run, rows, column, NULL, measured), most = 0, fitting = 0;
    for (int i = 0; i < count; i++)
        if (measured[i].channels > most)
            most = measured[i].channels;
    int first = first_number(rows, column, most);
    bool are_counts = true; /* as where every stereo file has a 2 */
    for (int i = 0; i < count; i++) {
        const field *value = item_find(measured[i].row, column);
        int channel = channel_of(value, first);
        are_counts &= number_of(value) == measured[i].channels;
        fitting +=
            value && (is_list(value) || means_all(value) || (channel >= 0 && channel < most));
    }
    bool is_selector = name_rank(column, CHANNEL_NAMES) == 0;
    bool applies = run->request.channel == CHANNELS_AVERAGE &&
                   (is_selector || (most > 1 && !are_counts && 2 * fitting >= count));
    if (applies)
        note(run,
             "%s: each line takes the channel that \"%s\" names, counted from %d. --channel "
             "overrides that",
             path, column, first);
    else if (most > 1)
        note(run, "%s: \"%s\" is only a field, and picks no channel. --channel=N does", path,
             column);
    for (int64_t i = 0; i < rows.count; i++) {
        item *row = rows.at[i];
        const field *value = manifest_audio(row) ? item_find(row, column) : NULL;
        if (applies && value && !field_is_blank(value) && !means_all(value))
            take_channels(run, row, value, first);
        if (value && (is_selector || (applies && is_list(value)))) /* of no one type */
            item_remove(row, value);
    }
}
