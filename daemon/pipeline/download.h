/* Brings down only the pixels that a sink wants, and compressed if it wants them so.
 *
 * The sinks' demand when a frame is submitted is only a forecast. Whatever else the frame has stays
 * on the device until it is delivered, and a sink that wants that after all waits for a copy. */
#ifndef FL_DAEMON_PIPELINE_DOWNLOAD_H
#define FL_DAEMON_PIPELINE_DOWNLOAD_H

#include "daemon/pipeline/footprint.h"
#include "daemon/pipeline/message.h"
#include "proto/codec/codec.h"

enum {
    /* A frame's images are its pictures, and then the frame itself as it came. */
    FL_IMAGE_RAW = FL_MAX_PICTURES,
    FL_IMAGES,
    FL_WRITTEN_CODECS = FL_CODEC_LZ4 + 1, /* with FL_CODEC_NONE */
};

/* Whose pixels are wanted: for each codec, a bit for each image. */
struct fl_demand {
    unsigned images[FL_WRITTEN_CODECS];
    bool on_device; /* a sink copies from the pictures there */
};

struct fl_downloader;

/* `most` is all that the sinks can ever demand compressed. Every result buffer has room for that,
 * so that none has to grow when a viewer comes or a recording starts. */
int fl_downloader_create(struct fl_downloader **out, struct fl_device *device,
                         enum fl_coding coding, struct fl_demand most, struct fl_ledger *ledger,
                         struct fl_error *error);
/* All frames must have left. */
void fl_downloader_destroy(struct fl_downloader *downloader);

/* The size of the result buffer for a frame of this plan. */
size_t fl_downloader_room(const struct fl_downloader *downloader, const struct fl_plan *plan);
/* After the sources and the sinks have added theirs. */
void fl_downloader_add_footprint(const struct fl_downloader *downloader,
                                 struct fl_footprint *footprint);

/* Since the start. Any thread. */
struct fl_download_counts {
    int64_t plain_bytes, compressed_bytes;
    int64_t encoded; /* images */
    int64_t late;    /* images that a sink had to wait for */
};
struct fl_download_counts fl_downloader_counts(const struct fl_downloader *downloader);

/* For the pump, between taking a frame's result buffer and submitting it. Returns 0 or -EIO. */
int fl_download_arrange(struct fl_downloader *downloader, struct fl_message *frame,
                        struct fl_demand demand, struct fl_error *error);

/* The rest is for the egress thread, once the frame is finished. */
struct fl_fetched {
    char *data; /* in the result buffer, unless it is the raw frame and plain */
    size_t bytes;
    enum fl_codec codec;
};

/* `codec` if the device has compressed the image so, and else FL_CODEC_NONE. */
enum fl_codec fl_download_codec(const struct fl_message *frame, int image, enum fl_codec codec);
/* Waits until the image is on the host, in the codec of fl_download_codec(). */
struct fl_fetched fl_download_fetch(const struct fl_message *frame, int image, enum fl_codec codec);
/* Where the device can copy a picture from: its own memory, unless no sink had demanded that. */
const char *fl_download_source(const struct fl_message *frame, int picture);
/* Waits until the device is done with the frame's buffers. */
void fl_download_finish(const struct fl_message *frame);

#endif
