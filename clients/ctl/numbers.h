/* A text file of numbers, such as the table of `window`. */
#ifndef FL_CLIENTS_CTL_NUMBERS_H
#define FL_CLIENTS_CTL_NUMBERS_H

#include "base/text.h"

/* Adds the file's numbers, with commas between them. Returns 0 or a negative errno. */
int fl_numbers_read(struct fl_text *list, const char *path, struct fl_error *error);

#endif
