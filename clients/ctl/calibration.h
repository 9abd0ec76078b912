/* The references in use, as status and the commands that change them show them. */
#ifndef FL_CLIENTS_CTL_CALIBRATION_H
#define FL_CLIENTS_CTL_CALIBRATION_H

#include "clients/ctl/call.h"
#include "clients/ctl/table.h"

/* Adds rows to a table of two columns, from a reply's "calibration", "set" and "calibrating". */
void fl_calibration_show(struct fl_text_table *table, const json_t *reply);
void fl_change_print(const json_t *reply);

#endif
