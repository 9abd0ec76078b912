/* What the daemon's queues and pools may hold, and what that comes to in memory. Control thread. */
#ifndef FL_DAEMON_BUDGET_H
#define FL_DAEMON_BUDGET_H

#include "daemon/pipeline/modes.h"
#include "daemon/pipeline/sink.h"
#include "daemon/pipeline/source.h"

struct fl_budget {
    const struct fl_config *config;
    const struct fl_device *device;
    struct fl_ledger *ledger;
    struct fl_modes *const *modes; /* where those in force are kept */
    const struct fl_sources *sources;
    const struct fl_sinks *sinks;
    const struct fl_downloader *downloader;
    size_t resident_at_start;
};

/* Of a frame of the largest calibration, in use or saved, or else of 2048 x 2048, in 16 bits. */
size_t fl_budget_expected_bytes(const struct fl_budget *budget);

/* libzmq counts messages, not bytes, and before the first has come. So the count is for the frames
 * that are expected at start. */
int fl_budget_queue(const struct fl_budget *budget, const struct fl_endpoint *endpoint);

/* Of the largest frame that has come, or else of the one expected. */
size_t fl_budget_frame_bytes(const struct fl_budget *budget);

/* The most host memory that the daemon takes, with the largest frames that it has seen or expects,
 * and the peers that it has, at least one on each socket. */
size_t fl_budget_bytes(const struct fl_budget *budget);
void fl_budget_log(const struct fl_budget *budget);

size_t fl_resident_bytes(void);

#endif
