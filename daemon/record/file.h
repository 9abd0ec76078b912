/* A recording's open file: hands entries to the format's writer, with the settings that made them.
 * For one thread, which may block. */
#ifndef FL_DAEMON_RECORD_FILE_H
#define FL_DAEMON_RECORD_FILE_H

#include "daemon/config/config.h"
#include "daemon/record/entry.h"

/* Starts zeroed, but for the first two. */
struct fl_recording_file {
    const struct fl_config *config;
    struct fl_writer *writer;
    int64_t ids; /* given so far */
    struct fl_recorded_mode {
        int64_t id, generation;
        struct fl_settings *settings; /* of its last frame; NULL for a place that is free */
        char name[FL_MAX_SET_NAME + 1];
        char calibration[FL_MAX_CALIBRATION_NAME];
        char *description;
    } modes[FL_MAX_RECORDED_MODES];
};

int fl_recording_file_add(struct fl_recording_file *file, const struct fl_entry *entry,
                          struct fl_error *error);
/* As the writer's `close`. */
int fl_recording_file_close(struct fl_recording_file *file, const char *trouble, int64_t *frames,
                            struct fl_error *error);

#endif
