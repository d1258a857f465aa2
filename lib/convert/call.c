/* collate_convert, the only part of this folder that is in libcollate.so. */
#include "base/log.h"
#include "convert/plugin.h"

static collate_status report_to_log(void *context, const collate_progress *progress,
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

collate_status collate_convert(const char *const *inputs, size_t count, const char *folder,
                               const collate_options *options, collate_progress_fn report,
                               void *context, collate_error *error) {
    if (count == 0)
        return REFUSE(error, "no input was given");
    REQUIRE(error, inputs);
    for (size_t i = 0; i < count; i++)
        REQUIRE(error, inputs[i]);
    REQUIRE(error, folder);
    const converter_table *converter;
    TRY(converter_load(&converter, error));
    if (settings_of(options)->transforms) /* as from a config file that is shared with a loader */
        log_message(
            COLLATE_LOG_WARNING,
            "the option transforms is applied when loading, and changes nothing that is stored");
    report = report ? report : report_to_log;
    collate_options *copy;
    TRY(options_copy(options, &copy, error));
    convert_call call = {inputs, count, folder, copy, settings_of(options), report, context};
    collate_error why = {0}; /* the converter also drafts its messages in it */
    collate_status status = converter->convert(&call, &why);
    collate_options_destroy(copy);
    if (status != COLLATE_OK && error)
        *error = why;
    return status;
}
