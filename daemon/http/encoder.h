/* Makes the body of a preview's reply. One worker thread at a time. */
#ifndef FL_DAEMON_HTTP_ENCODER_H
#define FL_DAEMON_HTTP_ENCODER_H

#include "daemon/pipeline/sampler.h"

/* Keeps the calibration's marks from one preview to the next, since they take a while to find. */
struct fl_preview_encoder {
    uint8_t *marks;
    struct fl_shape shape;
    uint64_t serial; /* of the settings */
};

struct fl_gzipped {
    void *gzip; /* from malloc; NULL without memory */
    size_t length;
};

/* The sampler must be filled, and its preview fetched. */
struct fl_gzipped fl_preview_encode(struct fl_preview_encoder *encoder,
                                    const struct fl_sampler *sampler, int64_t number,
                                    double uptime_s);
void fl_preview_encoder_destroy(struct fl_preview_encoder *encoder);

#endif
