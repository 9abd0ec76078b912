/* Measures raw frames on the device. A task that names a meter gets its frame's level in its tally.
 */
#ifndef FL_STREAMS_LEVEL_METER_H
#define FL_STREAMS_LEVEL_METER_H

#include "streams/plan.h"

struct fl_level_meter;

enum {
    FL_LEVEL_METER_JOBS = 2
};

/* For frames of the program's shape, above its dark. Returns 0 or an error of the device. */
int fl_level_meter_create(struct fl_level_meter **out, const struct fl_program *program,
                          struct fl_memory *memory, struct fl_error *error);
/* Its tasks must have finished. */
void fl_level_meter_destroy(struct fl_level_meter *meter);

/* `program` is the frame's own, since one frame may have markers that the next has not. */
void fl_level_meter_jobs(const struct fl_level_meter *meter, const struct fl_program *program,
                         const struct fl_frame_io *io, struct fl_job jobs[FL_LEVEL_METER_JOBS]);

#endif
