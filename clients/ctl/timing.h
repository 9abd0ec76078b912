/* What the commands that show timing and traces have in common. */
#ifndef FL_CLIENTS_CTL_TIMING_H
#define FL_CLIENTS_CTL_TIMING_H

#include <stdbool.h>

#include "clients/ctl/table.h"

enum {
    FL_TRACE_ROWS = 5,
    FL_TIMING_PARTS = 5,
};

/* The members of a traced frame that list spans, in the order of its way. */
extern const char *const fl_trace_rows[FL_TRACE_ROWS];
/* With "_us", the members of a timing that have percentiles. */
extern const char *const fl_timing_parts[FL_TIMING_PARTS];

/* The figures are those of the last frames, however long ago they came. */
bool fl_timing_is_stalled(const json_t *timing);
const json_t *fl_timing_part(const json_t *timing, int part);
/* As "socket 12 %, kernels 95 %". */
struct fl_shown fl_shown_busy(const json_t *bottleneck);

#endif
