/* The command line of every program: a table of flags, from which parsing and --help follow. */
#ifndef FL_BASE_FLAGS_H
#define FL_BASE_FLAGS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>

#include "base/error.h"

struct fl_flag;

/* Reads `text` into `field`. Returns 0 or a negative errno, which is -EINVAL for a wrong value. The
 * error's sentence goes after the flag's name. */
typedef int fl_flag_setter(const struct fl_flag *flag, void *field, const char *text,
                           struct fl_error *error);

enum fl_flag_trait {
    FL_FLAG_REPEATS = 1,
    /* The rest are for a program whose flags are also the keys of a file. */
    FL_FLAG_NOT_IN_FILE = 2,
    FL_FLAG_ONLY_IN_FILE = 4,
    FL_FLAG_IS_PATH = 8,      /* there, it is relative to the file */
    FL_FLAG_IS_ENDPOINT = 16, /* there, its allow-keys is */
    FL_FLAG_RELOADS = 32,     /* a new value needs no restart */
};

/* A row with only `help` is a heading. An empty one ends the table. */
struct fl_flag {
    const char *name;  /* without the dashes */
    const char *value; /* what the help calls it; NULL for a switch */
    const char *help;
    fl_flag_setter *set; /* a switch that has one may be written --NAME=false */
    size_t offset;       /* of the field */
    const char *initial;
    double min, max;
    const char *const *choices; /* up to NULL */
    unsigned traits;
};

/* Visits the rows that are flags. `table` may be NULL. */
#define FL_EACH_FLAG(flag, table)                                                  \
    for (const struct fl_flag *(flag) = (table); (flag) && (flag)->help; (flag)++) \
        if ((flag)->name)

fl_flag_setter fl_flag_set_switch; /* a bool, from true, yes, on or 1, or their opposites */
fl_flag_setter fl_flag_set_int, fl_flag_set_int64, fl_flag_set_double; /* from `min` to `max` */
fl_flag_setter fl_flag_set_bytes;  /* likewise an int64_t, which may have a unit */
fl_flag_setter fl_flag_set_choice; /* an int or an enum: the index among `choices` */
fl_flag_setter fl_flag_set_text; /* a pointer to the text, of 1 to `max` bytes if there is a max */

/* Words the error of a setter, and returns -EINVAL. */
int fl_flag_refuse(struct fl_error *error, const char *text, const char *expected, ...)
    FL_PRINTF(3);

/* Takes a flag and its value, which is "true" for a bare switch; or, if `flag` is NULL, an
 * argument. Returns as a setter does. */
typedef int fl_flag_handler(void *context, const struct fl_flag *flag, const char *text,
                            struct fl_error *error);

/* Hands each word of the command line to `take`, in order. `tables` ends with NULL, and the first
 * row of a name counts. -h is --help, and after -- all words are arguments. It goes on after a
 * mistake, so that the caller may still heed a later flag, and returns the first one. One thread
 * at a time, since getopt has global state. */
int fl_flags_parse(const struct fl_flag *const *tables, int argc, char **argv,
                   fl_flag_handler *take, void *context, struct fl_error *error);

/* Prints the table's part of --help. */
void fl_flags_print(const struct fl_flag *table, FILE *stream);

/* All that a program without arguments needs: sets the fields of `target` to the initial values
 * and then to those of the flags. Exits with 0 after --help, which begins with `usage`, or after
 * --version, and with 2 after a mistake. */
void fl_flags_read(const char *usage, const struct fl_flag *table, void *target, int argc,
                   char **argv);

/* The same for a program with arguments. Moves those to the start of `argv`, and counts them. */
int fl_flags_read_with_arguments(const char *usage, const struct fl_flag *table, void *target,
                                 int argc, char **argv);

/* Tells of a mistake on the command line, and exits with 2. */
_Noreturn void fl_flags_fail(const char *mistake);

#endif
