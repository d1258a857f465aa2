#include <inttypes.h>
#include <stdio.h>

#include "base/text.h"
#include "base/url.h"
#include "common/json.h"
#include "inspect/inspect.h"

static void report(void *list, const char *message) {
    if (list)
        json_array_append_new(list, json_lenient_string(message));
    else
        puts(message);
}

static collate_status verify(const inspection *inspection, json_t *damage, collate_error *error) {
    collate_dataset *dataset;
    collate_status status =
        collate_dataset_open(inspection->path, inspection->options, &dataset, error);
    if (status != COLLATE_OK) {
        if (damage && !(status == COLLATE_ERROR_IO && is_url(inspection->path))) /* an outage */
            report(damage, error->message);
        return status;
    }
    status = collate_dataset_verify(dataset, report, damage, error);
    const collate_summary *summary = collate_dataset_summary(dataset);
    if (status == COLLATE_OK && !damage)
        printf("%s: no damage in %" PRId64 " records (%s)\n", text_escaped(inspection->path).text,
               summary->records, spell_bytes((double)summary->bytes).text);
    collate_dataset_close(dataset);
    return status;
}

collate_status inspect_verify(const inspection *inspection, collate_error *error) {
    if (!inspection->json)
        return verify(inspection, NULL, error);
    json_t *damage = json_array();
    if (!damage)
        return FAIL_MEMORY(error);
    collate_status status = verify(inspection, damage, error);
    TRY(json_print(json_pack("{sb so}", "ok", status == COLLATE_OK, "damage", damage),
                   JSON_INDENT(2), error));
    putchar('\n');
    return status;
}
