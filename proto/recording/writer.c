#include "proto/recording/writer.h"

const char *const fl_contents_names[] = {"results", "raw", "both", NULL};
const char *const fl_recording_format_names[] = {"hdf5", "tiff", NULL};
const char *const fl_compression_names[] = {"none", "bslz4", "deflate", NULL};

int fl_writer_open(struct fl_writer **out, const char *path, const char *raw_path,
                   struct fl_recording_form form, struct fl_error *error)
{
    return form.format == FL_RECORDING_HDF5 ? fl_nexus_open(out, path, form, error)
                                            : fl_pages_open(out, path, raw_path, form, error);
}
