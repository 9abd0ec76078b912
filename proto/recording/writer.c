#include "proto/recording/writer.h"

#include "base/common.h"

/** reference: formats Settings in a recording
 *
 * Both formats describe the settings of each generation and mode by a JSON object:
 *
 * | Member | Meaning |
 * |---|---|
 * | `generation`, `chain` | The number of the generation, and its chain. |
 * | `mode` | The frames' `mode`, or null. |
 * | `cues` | How often each stage has been cued. |
 * | `loaded` | The stages whose last cue was an `image load`. |
 * | `output_type`, `pedestal` | The daemon's flags of those names. |
 * | `saturation`, `invalid` | The levels in force, or null. `flags` has the two as they were configured, which a set may overrule. |
 * | `set` | The `name` of the calibration set, and whether it had been `modified`. |
 * | `calibration` | The same summary of the references as in `status`. |
 */

const char *const fl_contents_names[] = {"results", "raw", "both", NULL};
const char *const fl_recording_format_names[] = {"hdf5", "tiff", NULL};
const char *const fl_compression_names[] = {"none", "bslz4", "deflate", NULL};

int fl_writer_open(struct fl_writer **out, const char *path, const char *raw_path,
                   struct fl_recording_form form, struct fl_error *error)
{
    if (form.format == FL_RECORDING_TIFF)
        return fl_pages_open(out, path, raw_path, form, error);
    FL_TRY(fl_nexus_open(out, path, form, error));
    (*out)->parts = 1;
    return 0;
}
