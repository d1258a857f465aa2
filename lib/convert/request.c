#include "convert/request.h"

#include "base/text.h"
#include "convert/text_file.h"

static collate_status parse_int(const char *option, const char *text, int lowest, int highest,
                                int *value, collate_error *error) {
    int64_t wide;
    if (!text_to_integer(text, &wide) || wide < lowest || wide > highest)
        return REFUSE(error, "--%s: expected an integer from %d to %d, not \"%s\"", option, lowest,
                      highest, text);
    *value = (int)wide;
    return COLLATE_OK;
}

static collate_status add_path_rule(request *self, const char *text, arena *memory,
                                    collate_error *error) {
    const char *equals = strchr(text, '=');
    if (!equals || equals == text)
        return REFUSE(error, "--replace-path: expected OLD=NEW, not \"%s\"", text);
    path_rule rule = {arena_text(memory, text, (size_t)(equals - text)), equals + 1};
    return buffer_append(&self->path_rules, &rule, sizeof rule, error);
}

static collate_status add_axis_rule(request *self, const char *text, arena *memory,
                                    collate_error *error) {
    const char *colon = strrchr(text, ':');
    axis_rule rule = {.field = colon ? arena_text(memory, text, (size_t)(colon - text)) : NULL};
    TRY(parse_int("time-axis", colon ? colon + 1 : text, -MOST_VALUE_DIMS, MOST_VALUE_DIMS - 1,
                  &rule.axis, error));
    return buffer_append(&self->axis_rules, &rule, sizeof rule, error);
}

static collate_status check_combination(const settings *given, collate_error *error) {
    if (given->subsampling > 1 && !given->ctc_filter)
        return REFUSE(error, "--subsampling only has a meaning with --ctc-filter");
    if (given->ctc_filter && given->features != UNSET)
        return REFUSE(error, "--ctc-filter goes by stored frames. Convert with --features first, "
                             "and then convert that dataset with --ctc-filter");
    if (given->world_size > 1 ? given->rank == UNSET || given->rank >= given->world_size
                              : given->rank > 0)
        return REFUSE(error, "--world-size needs a --rank below it, and --rank a --world-size");
    if (given->classes && given->tokens)
        return REFUSE(error, "--classes and --tokens would both make the label; give one");
    return COLLATE_OK;
}

collate_status request_read(request *self, const convert_call *call, arena *memory,
                            collate_error *error) {
    const settings *given = call->settings;
    TRY(check_combination(given, error));
    TRY(text_check_encoding(given->encoding, error));
    *self = (request){.output = call->folder,
                      .root = given->root,
                      .encoding = given->encoding,
                      .columns = given->columns,
                      .multi_label = given->multi_label,
                      .time_unit = given->time_unit,
                      .decimal_mark = given->decimal_mark,
                      .labels = given->labels,
                      .weights = given->weights_file,
                      .classes = given->classes,
                      .tokens = given->tokens,
                      .audio_field = given->audio_field,
                      .hdf5_group = given->hdf5_group,
                      .sample_rate = given->sample_rate == UNSET ? 0 : (int)given->sample_rate,
                      .channel = CHANNELS_AVERAGE,
                      .subsampling = (int)given->subsampling,
                      .skip_bad = given->skip_bad,
                      .ctc_filter = given->ctc_filter,
                      .has_one_audio_column =
                          given->audio_fields.given && given->audio_fields.count == 0,
                      .computes_feats = given->features != UNSET,
                      .computes_fft_mag = given->fft_mag};
    if (given->channel && strcmp(given->channel, "keep") == 0)
        self->channel = CHANNELS_KEEP;
    else if (given->channel)
        TRY(parse_int("channel", given->channel, 0, 1023, &self->channel, error));
    for (size_t i = 0; i < given->replace_path.count; i++)
        TRY(add_path_rule(self, given->replace_path.items[i].field, memory, error));
    for (size_t i = 0; i < given->time_axis.count; i++)
        TRY(add_axis_rule(self, given->time_axis.items[i].field, memory, error));
    return COLLATE_OK;
}
