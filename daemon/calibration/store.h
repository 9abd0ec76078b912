/* The state directory: named sets in sets/, and the working copy of the calibration in use. It
 * belongs to one daemon. One thread at a time may change it. Any may read, as files are replaced
 * whole. */
#ifndef FL_DAEMON_CALIBRATION_STORE_H
#define FL_DAEMON_CALIBRATION_STORE_H

#include "daemon/calibration/set.h"

/** reference: calibration After a restart
 * Each daemon needs its own `--state-dir`. Named sets are `sets/NAME.npz` there. Beside them,
 * `current.npz` is the *working copy*, from which the calibration comes back after a restart.
 *
 * - The first `load`, `calibrate`, `sets save` or `sets use` makes it. From then on it follows
 *   every change of the calibration, and holds all references in use, those from flags too.
 * - A copy that is damaged or not used is reported. Before a new one is written, it becomes the set
 *   `unused-N`.
 *
 * So that two detectors' references are never mixed, a daemon starts either with the whole copy or
 * with its configured references alone. References are compared by their pixels, not by their
 * files' names.
 *
 * | The flags and the configuration file name | The daemon starts with |
 * |---|---|
 * | no reference | the copy |
 * | the same references as when the copy was written | the copy, with what was loaded or calibrated in their place since |
 * | references that the copy holds, and it was written with none configured | the copy |
 * | any others, or one that has been unloaded | those references alone |
 *
 * The set in use also brings back its saturation level, its markers and its chain. But each of
 * `--saturation`, `--invalid` and `--chain` wins if it has changed since the set was put in use.
 *
 * To go back to the configured references, run `fluorod-ctl unload all` and restart.
 *
 * Each file is written under a temporary name, flushed to the disk and renamed, so a kill or a full
 * disk leaves either the old one or the new one, whole. If only the working copy cannot be written,
 * the change is in force, and the reply warns that it will not come back.
 */

/* In place of a name, this stands for the working copy. */
#define FL_WORKING_COPY NULL

struct fl_store {
    char dir[PATH_MAX - 128]; /* empty if there is no place for it */
    bool locked;
    int lock; /* the open directory */
    enum {
        FL_COPY_NONE,
        FL_COPY_IN_USE,
        FL_COPY_UNUSED, /* not in force, and not to be overwritten */
    } copy;
};

/* `dir` may be NULL, for the default of the instance, which may be NULL too. Touches no file. */
int fl_store_init(struct fl_store *store, const char *dir, const char *instance,
                  struct fl_error *error);
/* Makes the directory and locks it. Fails only if another daemon has it: what else stands in the
 * way is told when something is to be written. */
int fl_store_claim(struct fl_store *store, struct fl_error *error);
void fl_store_close(struct fl_store *store);
/* Removes what interrupted writes have left, if the directory is locked. */
void fl_store_sweep(const struct fl_store *store);

/* Each returns -ENOENT if there is no such set. Names must have been checked. */
int fl_store_read(const struct fl_store *store, const char *name, struct fl_set *set,
                  struct fl_error *error);
int fl_store_peek(const struct fl_store *store, const char *name, struct fl_set *set,
                  struct fl_error *error);
/* `*bytes` is from malloc. */
int fl_store_read_bytes(const struct fl_store *store, const char *name, void **bytes, size_t *count,
                        struct fl_error *error);
int fl_store_delete(struct fl_store *store, const char *name, struct fl_error *error);

bool fl_store_has(const struct fl_store *store, const char *name);
int fl_store_write(struct fl_store *store, const char *name, const struct fl_set *set,
                   struct fl_error *error);

/* Whether it has the name of a working copy that was not in use. */
bool fl_set_was_put_aside(const char *name);

struct fl_stored_set {
    char name[FL_MAX_SET_NAME + 1];
    struct fl_set_stamp {
        int64_t inode, bytes, written_ns;
    } stamp; /* changes whenever the file does */
};

/* Returns how many sets there are, and gives them from malloc, in the order of their names. */
int fl_store_scan(const struct fl_store *store, struct fl_stored_set **sets,
                  struct fl_error *error);

/* Appends an object for each set to the array, in the order of their names. */
int fl_store_list(const struct fl_store *store, json_t *sets, struct fl_error *error);

#endif
