/* Reads a message of any dialect. Nothing is kept from one message to the next. */
#ifndef FL_PROTO_DIALECTS_READ_H
#define FL_PROTO_DIALECTS_READ_H

#include "proto/dialects/dialect.h"
#include "proto/dialects/low_depth.h"

enum {
    FL_MAX_PARTS = 16, /* that are kept of a message */
    FL_MAX_META_BYTES = 60 * 1024,
    FL_READER_ROOM_BYTES = FL_MAX_META_BYTES + FL_MAX_DETECTOR_BYTES,
    FL_MAX_CHANNELS = 4,
};

struct fl_parts {
    size_t count; /* may be more than are kept */
    struct fl_part each[FL_MAX_PARTS];
    int channel; /* of a message that is read once for each: the one that is next */
};

/* What a message means. It points into the parts, and into the reader. */
struct fl_reading {
    const struct fl_dialect *dialect;
    size_t next_part; /* where another message starts, as simulators join them; else 0 */
    int channel;      /* that is read, of all; else 0 */
    bool has_next_channel;
    struct fl_header header;

    /* Of a frame. */
    struct fl_packed pixels;
    struct fl_low_depth low_depth;
    bool upside_down;

    /* Of a start. */
    struct fl_shape mask_shape; /* 0 x 0 for none */
    struct fl_packed mask;      /* 32 bits a pixel; 0 for a good one */
    bool mask_is_unreadable;
    bool mask_is_off; /* the detector says that it does not apply it */
};

enum fl_tile_use {
    FL_JOIN_TILES,
    /* No other port is read, so a dialect that has one tile to a port gives that as a frame. */
    FL_JOIN_TILES_OF_ONE_PORT,
    FL_KEEP_TILES_APART,
};

struct fl_dialect_reader {
    const struct fl_dialect *dialect; /* NULL to tell by each message */
    const char *channel;              /* empty for the first, or "all" */
    size_t max_frame_bytes;
    char *room; /* of FL_READER_ROOM_BYTES, which our own dialect does not need */
    enum fl_tile_use tiles;
};

/* Returns 0, or the fault: -EINVAL for the header, -EPROTO for the number of parts, -EFBIG for a
 * frame past the limit, -EMSGSIZE for plain pixels of the wrong length. `reading` then has what
 * could be read. The pixels are not looked at, but to tell two framings apart and to find padding.
 */
int fl_dialect_read(const struct fl_dialect_reader *reader, const struct fl_parts *parts,
                    struct fl_reading *reading, struct fl_error *error);

/* Gives the `source` of a port's tile that is taken as a frame. */
void fl_name_after_tile(struct fl_optional_name *source, int64_t row, int64_t column);

/* Leaves the channel, or the parts of the message, after one that was read. Returns false if there
 * is none. */
bool fl_parts_advance(struct fl_parts *parts, const struct fl_reading *reading);

#endif
