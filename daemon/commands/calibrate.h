/* `calibrate`: calibrate.c takes a dark or a flat from the stream, and defects.c finds defects in
 * those. */
#ifndef FL_DAEMON_COMMANDS_CALIBRATE_H
#define FL_DAEMON_COMMANDS_CALIBRATE_H

#include "daemon/control/change.h"
#include "kernels/calibration/defects.h"

/* What the request asks for. */
struct fl_calibrate_order {
    enum fl_reference_kind kind;
    int64_t frames;
    bool force, add, refresh;
    struct fl_defect_rules rules;
};

int fl_calibrate_read(const struct fl_request *request, struct fl_calibrate_order *order,
                      struct fl_error *error);

fl_edit fl_edit_defects;

#endif
