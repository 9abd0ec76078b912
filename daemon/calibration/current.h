/* The settings in force, and where their calibration came from. The control thread's, which lends
 * it to the change in hand. */
#ifndef FL_DAEMON_CALIBRATION_CURRENT_H
#define FL_DAEMON_CALIBRATION_CURRENT_H

#include "daemon/calibration/store.h"
#include "streams/plan.h"

struct fl_current {
    struct fl_settings *settings;
    struct fl_set_label label; /* of their calibration */
    struct fl_store store;
    struct fl_modes *modes; /* those settings again, and the saved sets' */

    /* What the configuration had when it was last read, for a reload to compare with. */
    struct fl_calibration configured;
    char *reloaded_chain; /* from malloc; NULL until a reload has changed it */
};

#endif
