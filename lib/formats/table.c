/* The formats that are read in place. */
#include "dataset/dataset.h"
#include "formats/hdf5/source.h"
#include "formats/native/native.h"

static const source_type *const table[] = {&native_source_type, &hdf5_source_type, NULL};

collate_status collate_dataset_open(const char *path, const collate_options *options,
                                    collate_dataset **dataset, collate_error *error) {
    REQUIRE(error, dataset);
    *dataset = NULL;
    REQUIRE(error, path);
    return dataset_open(table, path, settings_of(options), dataset, error);
}
