/* The sink that copies frames for the recording in progress, and for the memory of the last frames.
 * With neither, a frame costs it one look at a flag. It waits while the recording's backlog is
 * full. */
#ifndef FL_DAEMON_RECORD_RECORDER_H
#define FL_DAEMON_RECORD_RECORDER_H

#include "daemon/record/recording.h"

struct fl_recorder;

/* Makes the record directory if need be; with --check, only sees that it could. Adds itself to the
 * sinks. Leaves `*out` NULL without --record-dir. */
int fl_recorder_create(struct fl_recorder **out, const struct fl_config *config,
                       struct fl_sinks *sinks, struct fl_error *error);
void fl_recorder_destroy(struct fl_recorder *recorder);

/* Absolute. */
const char *fl_recorder_directory(const struct fl_recorder *recorder);

/* Gives `recording` all that is received from now on, in place of the last one. It may be NULL.
 * Takes its own hold. */
void fl_recorder_set_recording(struct fl_recorder *recorder, struct fl_recording *recording);

/* Adds to `entries` up to that many of the last frames with any of these tracks, and the ends among
 * them. Returns false without memory. */
bool fl_recorder_last_frames(struct fl_recorder *recorder, int64_t frames, unsigned tracks,
                             struct fl_entries *entries);
/* Only its counts may be read. */
struct fl_entries fl_recorder_memory(struct fl_recorder *recorder);

#endif
