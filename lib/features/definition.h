/* From the options to the description of a transform, with its windows and filters. */
#pragma once

#include "backend/transform.h"
#include "base/settings.h"

/* Each of these fills in its part of `spec`, which starts as all zeros. Call definition_free
 * afterwards, even after a failure. `rate` is 0 if it is unknown. */

/* Also sets the width, and what of the finishing belongs to the kind of features. */
collate_status define_spectrogram(const settings *settings, int rate, transform_spec *spec,
                                  collate_error *error);
/* Needs the width. */
collate_status define_finishing(const settings *settings, transform_spec *spec,
                                collate_error *error);
collate_status define_resampling(const settings *settings, transform_spec *spec,
                                 collate_error *error);
void definition_free(transform_spec *spec);

/* An option that asks for something to be done to stored features, or NULL. */
const char *finishing_option(const settings *settings);
/* Refuses an option that would have no effect without the option `features`. */
collate_status check_unused_feature_options(const settings *settings, collate_error *error);
