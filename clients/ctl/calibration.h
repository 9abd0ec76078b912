/* The references in use, as status, load and unload show them. */
#ifndef FL_CLIENTS_CTL_CALIBRATION_H
#define FL_CLIENTS_CTL_CALIBRATION_H

#include "clients/ctl/table.h"

/* Adds rows to a table of two columns, from a reply's "calibration". */
void fl_calibration_show(struct fl_table *table, const json_t *calibration);

#endif
