/* A table of pixels as a spreadsheet saves it: cells, a header that names them, and rows. */
#ifndef FL_PROTO_FILES_SHEET_H
#define FL_PROTO_FILES_SHEET_H

#include "proto/files/words.h"

enum {
    FL_MAX_LINE_BYTES = 8192,
    FL_MAX_CELLS = 256,
};

struct fl_cells {
    char text[FL_MAX_LINE_BYTES];
    const char *at[FL_MAX_CELLS];
    int count;
};

struct fl_sheet {
    int columns;                     /* 0 while there is no header */
    int column_of[FL_MEANS_NOTHING]; /* -1 if there is none */
    char delimiter;
    char unknown[48]; /* a heading that may change what an entry means */
    int kind_column;  /* which may say "row" or "cluster"; -1 if there is none */
};

/* Returns the first of `set` outside double quotes, or the end. */
const char *fl_find_unquoted(const char *text, const char *set);

/* A space if the line has no other. */
char fl_delimiter_of(const char *line);
void fl_cells_split(struct fl_cells *cells, const char *line, char delimiter);

/* A header names both axes, or nothing but one. Any other line leaves `table` as it is. */
bool fl_sheet_read_header(struct fl_sheet *table, const char *line);
/* With `force`, other columns are ignored whatever they hold. */
int fl_sheet_read_row(const struct fl_sheet *table, struct fl_rects *rects, const char *line,
                      bool force, struct fl_error *error);

#endif
