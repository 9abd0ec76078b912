/* Hands shots to a writer, with the settings that made them. For one thread, which may block. */
#ifndef FL_DAEMON_RECORD_SCRIBE_H
#define FL_DAEMON_RECORD_SCRIBE_H

#include "daemon/config/config.h"
#include "daemon/record/shot.h"

/* Starts zeroed, but for the first two. */
struct fl_scribe {
    const struct fl_config *config;
    struct fl_writer *writer;
    struct fl_settings *settings; /* of the last frame */
    char *description;
    int64_t calibrated_at;
};

int fl_scribe_add(struct fl_scribe *scribe, const struct fl_shot *shot, struct fl_error *error);
/* As the writer's `close`. */
int fl_scribe_close(struct fl_scribe *scribe, const char *trouble, int64_t *frames,
                    struct fl_error *error);

#endif
