#include "formats/table.h"

#include "formats/hdf5/source.h"
#include "formats/native/native.h"

const source_type *const source_types[] = {&native_source_type, &hdf5_source_type,
                                           &remote_source_type, NULL};
