/* This and auto_index.c are the only parts of this folder that are in libcollate.so. */
#include "convert/call.h"

#include "base/input_rules.h"
#include "base/log.h"

collate_status convert_report_to_log(void *context, const collate_progress *progress,
                                     collate_error *error) {
    (void)context, (void)error;
    const char *kind = progress->event == COLLATE_EVENT_NOTE       ? ""
                       : progress->event == COLLATE_EVENT_FILTERED ? "filtered: "
                       : progress->event == COLLATE_EVENT_SKIPPED  ? "skipped: "
                                                                   : NULL;
    if (kind)
        log_message(COLLATE_LOG_WARNING, "%s%s", kind, progress->text);
    return COLLATE_OK;
}

static bool bears_on_records(const collate_option *option) {
    return option->readers & COLLATE_FOR_CONVERTER &&
           !name_is_in(option->name, "rank world_size timeout overwrite append");
}

collate_status convert_run(convert_call *call, const collate_options *options,
                           collate_error *error) {
    const converter_table *converter;
    TRY(converter_load(&converter, error));
    call->options_stamp = options_checksum(options, bears_on_records);
    TRY(options_copy(options, &call->options, error));
    call->settings = settings_of(options);
    collate_error why = {0}; /* the converter also drafts its messages in it */
    collate_status status = converter->convert(call, &why);
    collate_options_destroy(call->options);
    if (status != COLLATE_OK && error)
        *error = why;
    return status;
}

collate_status collate_convert(const char *const *inputs, size_t count, const char *folder,
                               const collate_options *options, collate_progress_fn report,
                               void *context, collate_error *error) {
    if (count == 0)
        return REFUSE(error, "no input was given");
    REQUIRE(error, inputs);
    for (size_t i = 0; i < count; i++)
        REQUIRE(error, inputs[i]);
    REQUIRE(error, folder);
    if (settings_of(options)->transforms) /* as from a config file that is shared with a loader */
        log_message(
            COLLATE_LOG_WARNING,
            "the option transforms is applied when loading, and changes nothing that is stored");
    convert_call call = {inputs, count, folder, .report = report ? report : convert_report_to_log,
                         .context = context};
    return convert_run(&call, options, error);
}
