#include "formats/table.h"

#include "formats/hdf5/source.h"
#include "formats/native/native.h"

const source_type *const source_types[] = {&native_source_type, &hdf5_source_type, NULL};

collate_status collate_dataset_open(const char *path, const collate_options *options,
                                    collate_dataset **dataset, collate_error *error) {
    REQUIRE(error, dataset);
    *dataset = NULL;
    REQUIRE(error, path);
    return dataset_open(source_types, path, settings_of(options), dataset, error);
}
