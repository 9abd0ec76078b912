/* The JSON part that leads a frame or an event. */
#ifndef FL_PROTO_WIRE_HEADER_H
#define FL_PROTO_WIRE_HEADER_H

#include "base/dtype.h"
#include "base/error.h"
#include "base/geometry.h"
#include "base/text.h"
#include "proto/codec/codec.h"
#include "proto/wire/json_text.h"
#include "proto/wire/tiling.h"

enum {
    FL_MAX_HEADER_BYTES = FL_MAX_JSON_BYTES,
    /* A result's header: a sender's, and what the daemon adds. */
    FL_MAX_RESULT_HEADER_BYTES = FL_MAX_HEADER_BYTES + 8 * 1024,
    FL_MAX_NAME_BYTES = 255,
    FL_MAX_DETECTOR_BYTES = 2048,
};

enum fl_message_kind {
    FL_MESSAGE_FRAME,
    FL_MESSAGE_END,
    FL_MESSAGE_PADDING, /* or anything else that is neither */
};

struct fl_optional_integer {
    int64_t value;
    bool present;
};

struct fl_optional_flag {
    bool value, present;
};

struct fl_optional_name {
    char value[FL_MAX_NAME_BYTES + 1]; /* UTF-8; empty if absent */
    bool present;
};

struct fl_optional_place {
    int32_t x, y; /* 0 if absent */
    bool present;
};

/* What a detector says about its raw values. */
struct fl_levels {
    bool ones_are_invalid;   /* a pixel of fl_dtype_ones() has no data */
    uint32_t saturated_from; /* 0 if it does not say */
    bool has_gain_bits;      /* they are a JUNGFRAU's words, and no counts */
};

enum fl_lack {
    FL_LACKS_NOTHING,
    FL_LACKS_PACKETS, /* that its sender lost */
    FL_LACKS_ROWS,    /* which look as if they were not read out */
    FL_LACKS_COUNTED, /* tiles or packets, of a frame that is counted as incomplete already */
};

/* What a detector's dialect says about its series, beyond our own keys. It is not written. */
struct fl_tracking {
    bool one_at_a_time; /* its series follow each other, and each counts its frames from 0 */
    bool starts;        /* this message begins one; it may also be the first frame */
    bool interrupted;   /* of an end: the sender gave none, but began the next */
    struct fl_optional_integer series_number; /* where they rise from one series to the next */
    struct fl_optional_integer announced;     /* the series has at least so many frames */
    /* What the detector's own counter, which its modules share, showed at this sender's frame 0. */
    struct fl_optional_integer base;
    enum fl_lack lack;
    int64_t packets; /* that the frame was made of; 0 if it does not say */
};

struct fl_header {
    enum fl_message_kind kind;

    enum fl_dtype dtype;
    bool swapped; /* the pixels are big-endian */
    struct fl_shape shape;
    enum fl_codec compression; /* read, but not written: each output has its own */
    struct fl_levels levels;
    struct fl_optional_name mode;    /* the saved set to correct it with */
    struct fl_optional_place origin; /* of a frame that is a part of the calibrated area */
    struct fl_optional_flag beam;    /* whether it was on, if the sender knows */
    struct fl_tracking tracking;
    struct fl_tile_place tiling;
    /* Of a frame that the daemon has put together: the tiles without data, in so many columns. */
    struct fl_tile_set absent_tiles;
    int32_t absent_columns; /* 0 if it has all */
    bool has_unknown_key;   /* as the messages of other dialects do */

    struct fl_optional_integer frame, time_ns;
    struct fl_optional_integer frames;  /* of an end: how many were sent */
    struct fl_optional_integer seq;     /* of a result */
    struct fl_optional_integer results; /* of an end that was passed on: results before it */
    struct fl_optional_name series, source;

    /* The sender's own spelling of `meta`, so that no number is rounded on its way through.
     * Borrowed from the parsed text; NULL if absent. It is repaired only when it is written. */
    const char *meta;
    size_t meta_length;
    /* Likewise: the object that describes the detector and the experiment. */
    const char *detector;
    size_t detector_length;
};

struct fl_header_reader;
struct fl_header_member;

/* A key of the header. A row with only `help` is a heading, and an empty one ends the table. */
struct fl_header_key {
    const char *name, *type, *help;
    /* NULL for a key that the daemon writes, and that struct fl_header has no place for. */
    void (*read)(struct fl_header_reader *reader, const struct fl_header_member *member,
                 void *field);
    size_t offset;
};

extern const struct fl_header_key fl_header_keys[];

/* Returns 0 or -EINVAL. After a failure `header` still has every member that could be read, so
 * that a rejected frame can be accounted for under its number. */
int fl_header_parse(struct fl_header *header, const char *text, size_t length,
                    struct fl_error *error);

size_t fl_header_pixel_bytes(const struct fl_header *header);

/* Adds the header as a JSON object, less the closing brace: the caller may add members.
 * Returns 0, or -EINVAL if a name is not UTF-8. */
int fl_header_open(struct fl_text *text, const struct fl_header *header);
/* Adds a member to it, if the name is present. Returns the same. */
int fl_header_add_name(struct fl_text *text, const char *key, const struct fl_optional_name *name);

/* Writes and parses a header for nothing, in a thread that is about to get a frame. After tens of
 * milliseconds of sleep, that code can take 50 us to come back into the core's caches. */
void fl_header_warm_up(void);

#endif
