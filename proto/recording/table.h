/* A group of one-dimensional datasets that grow together, a row at a time. Rows are gathered in
 * memory, since libhdf5 takes as long to write one value as hundreds.
 *
 * False means failure. Between fl_hdf5_enter() and fl_hdf5_leave(). */
#ifndef FL_PROTO_RECORDING_TABLE_H
#define FL_PROTO_RECORDING_TABLE_H

#include <stdbool.h>

#include "proto/files/libhdf5.h"

/* Starts zeroed, but for its group, which it takes. */
struct fl_table {
    hid_t group;
    struct fl_column *columns;
    hsize_t written, gathered; /* rows */
    size_t text_bytes;         /* in those gathered */
};

/* These fill in the next row. A column is made when it is first named. Where one of numbers gets no
 * value it has NaN; the others must get one in every row. */
bool fl_table_set_integer(struct fl_table *table, const char *name, int64_t value);
bool fl_table_set_number(struct fl_table *table, const char *name, double value);
bool fl_table_set_text(struct fl_table *table, const char *name, const char *text);
bool fl_table_end_row(struct fl_table *table);
/* The dataset of a column of numbers, which is made if need be, and stays the table's. */
hid_t fl_table_number_column(struct fl_table *table, const char *name);

bool fl_table_flush(struct fl_table *table);
/* Without flushing it. */
void fl_table_close(struct fl_table *table);

#endif
