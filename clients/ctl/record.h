#ifndef FL_CLIENTS_CTL_RECORD_H
#define FL_CLIENTS_CTL_RECORD_H

#include "clients/ctl/table.h"

/* Adds what a status says of recordings to a table of two columns. */
void fl_recordings_show(struct fl_text_table *table, const json_t *status);

#endif
