/* The references in use, as status and the commands that change them show them. */
#ifndef FL_CLIENTS_CTL_CALIBRATION_H
#define FL_CLIENTS_CTL_CALIBRATION_H

#include "clients/ctl/call.h"
#include "clients/ctl/table.h"
#include "proto/files/reference.h"

/* The images come first, in the order of their roles. */
#define FL_REFERENCE_NAMES \
    [FL_ROLE_DARK] = "dark", [FL_ROLE_FLAT] = "flat", [FL_ROLE_GAIN] = "gain", "defects", "mask"

/* Adds rows to a table of two columns, from a reply's "calibration", "set" and "calibrating". */
void fl_calibration_show(struct fl_text_table *table, const json_t *reply);
void fl_change_print(const json_t *reply);

#endif
