/* Writes recordings, in the formats of docs/reference/formats.md. A writer is for one thread. */
#ifndef FL_PROTO_RECORDING_WRITER_H
#define FL_PROTO_RECORDING_WRITER_H

#include "base/affine.h"
#include "base/blob.h"
#include "proto/files/write.h"

enum {
    FL_HDF5_RECORDING_VERSION = 2,
    FL_TIFF_RECORDING_VERSION = 1,
    FL_MAX_FIGURES = 32,
    FL_MAX_RECORDED_MODES = 32, /* that may alternate without being described anew */
    FL_MAX_CALIBRATION_NAME = 96,
    FL_MAX_TIFF_PAGES = 1 << 20, /* that libtiff reads */
};

#define FL_MAX_TIFF_BYTES (INT64_C(1) << 32) /* without BigTIFF, which ImageJ does not read */

/* The images that a frame may be recorded with. A set of them has a bit for each. */
enum fl_track {
    FL_TRACK_RESULTS,
    FL_TRACK_RAW,
    FL_TRACKS,
};

/* As users name the sets of tracks and the two enums below. Each list ends with NULL. */
extern const char *const fl_contents_names[], *const fl_recording_format_names[],
                                                  *const fl_compression_names[];

static inline unsigned fl_tracks_of(int contents)
{
    return contents + 1U;
}

enum fl_recording_format {
    FL_RECORDING_HDF5,
    FL_RECORDING_TIFF,
};

enum fl_compression {
    FL_COMPRESSION_NONE,
    FL_COMPRESSION_BSLZ4, /* not in TIFF */
    FL_COMPRESSION_DEFLATE,
};

struct fl_recording_form {
    enum fl_recording_format format;
    enum fl_compression compression;
    unsigned tracks;
    /* A TIFF recording goes on in a next file before it has more. */
    int64_t part_frames, part_bytes;
    double pixel_mm; /* of the recorded images; 0 unless the user has said */
};

struct fl_recorded_image {
    struct fl_shape shape;
    enum fl_dtype dtype;
    const void *pixels;
    const char *header;     /* JSON, as on the wire */
    bool has_invalid;       /* pixels of fl_dtype_ones() have no data */
    size_t bslz4_bytes;     /* if not 0, `pixels` is compressed already, as the recording is */
    struct fl_affine view;  /* in the raw frame */
    struct fl_blob *masked; /* by the chain: a byte a pixel; or NULL */
};

static inline size_t fl_recorded_image_bytes(const struct fl_recorded_image *image)
{
    return fl_shape_pixels(image->shape) * fl_dtype_size(image->dtype);
}

enum fl_recorded_number {
    FL_RECORDED_FRAME,       /* -1 without one */
    FL_RECORDED_TIME_NS,     /* likewise */
    FL_RECORDED_RECEIVED_NS, /* since 1970 */
    FL_RECORDED_SEQ,
    FL_RECORDED_GENERATION,
    FL_RECORDED_LOST,
    FL_RECORDED_CLIPPED,
    FL_RECORDED_NON_FINITE,
    FL_RECORDED_SUMMED,     /* 1 for a single frame */
    FL_RECORDED_LAST_FRAME, /* of those */
    FL_RECORDED_REMEMBERED, /* an enum fl_remembered */
    FL_RECORDED_NUMBERS,
};

/* What the stages knew of a frame's source and mode when it came. Files hold these numbers. */
enum fl_remembered {
    FL_REMEMBERED_NOTHING = 0,
    FL_REMEMBERED_IMAGES = 1, /* at most those that outlast a series */
    FL_REMEMBERED_SERIES = 2,
};

struct fl_figure {
    char name[24];
    double value;
};

/* What NXmx is made of, beside the images. The texts may be NULL. */
struct fl_experiment {
    const char *detector; /* JSON, as in the header */
    const char *series, *source;
    struct fl_blob *mask;   /* that the detector announced: 32 bits a raw pixel; or NULL */
    double highest_count;   /* that is valid in one frame; 0 unless the images are counts */
    int64_t frames_to_come; /* in the series, as far as that is known */
    int sum_frames;         /* that a whole result holds; 0 if frames are not summed */
    bool is_incomplete;
};

/* All that is recorded of one frame. The result has its header even if its pixels are not wanted.
 */
struct fl_recorded_frame {
    struct fl_recorded_image images[FL_TRACKS];
    int64_t numbers[FL_RECORDED_NUMBERS];
    const struct fl_figure *figures;
    int figure_count;
    /* Where frames are summed, each lacks its result, and their sum lacks a raw frame. The shapes
     * and types of both are given all the same. */
    unsigned absent_tracks;
    struct fl_experiment experiment;
};

/* What made a frame. */
struct fl_recorded_settings {
    int64_t id; /* from 1, and the same whenever these come back */
    int place;  /* below FL_MAX_RECORDED_MODES. Settings that another id has replaced there are over
                 */
    int64_t generation;
    const char *set; /* its name; or empty */
    const char *chain;
    const char *description;      /* a JSON object */
    const char *calibration_name; /* the same for the same set in a recording; empty for none */
    fl_encoder *calibration;      /* writes the set's file */
    const void *context;
};

/* Calls return 0 or a negative errno. After a failure the writer can only be closed. */
struct fl_writer {
    int (*add_frame)(struct fl_writer *writer, const struct fl_recorded_frame *recorded,
                     const struct fl_recorded_settings *settings, struct fl_error *error);
    int (*add_end)(struct fl_writer *writer, const char *header, struct fl_error *error);
    /* From then on, the file has all that was added even if the process is killed. */
    int (*commit)(struct fl_writer *writer, struct fl_error *error);
    /* Commits what it can, and frees the writer. `trouble` is what cut the recording short, or
     * NULL. Returns the number of frames that the file has through `frames`, after a failure too.
     */
    int (*close)(struct fl_writer *writer, const char *trouble, int64_t *frames,
                 struct fl_error *error);

    int64_t lost; /* frames that the recording lacks. The caller sets it, and a commit writes it. */
    int64_t parts; /* the files that each track has been begun in */
};

/* Makes a new file, and leaves none after a failure. A TIFF file holds one track, so with both the
 * raw one goes to `raw_path`, which differs from `path` only in its ending. */
int fl_writer_open(struct fl_writer **out, const char *path, const char *raw_path,
                   struct fl_recording_form form, struct fl_error *error);

/* What that chooses from. */
int fl_nexus_open(struct fl_writer **out, const char *path, struct fl_recording_form form,
                  struct fl_error *error);
int fl_pages_open(struct fl_writer **out, const char *path, const char *raw_path,
                  struct fl_recording_form form, struct fl_error *error);

#endif
