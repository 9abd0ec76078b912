/* The settings for every frame that may come: those in force, and those of each saved set, which a
 * frame asks for by its `mode`. A table is made in full on one thread, and is then immutable and
 * counted, so that all modes change between the same two frames. */
#ifndef FL_DAEMON_PIPELINE_MODES_H
#define FL_DAEMON_PIPELINE_MODES_H

#include "daemon/calibration/store.h"
#include "daemon/config/config.h"
#include "daemon/pipeline/spec.h"

struct fl_mode {
    struct fl_set_label label;
    struct fl_settings *settings; /* NULL if the set cannot be used */
    struct fl_plan *plan;         /* made ahead; or NULL */
    struct fl_error trouble;      /* why it has no settings or no plan; or empty */

    /* Only of a saved set. */
    struct fl_set_stamp file;
    struct fl_shape shape;
    struct fl_frame_spec spec; /* of its last frame, or as the set has it */
    bool knows_frames;         /* by that */
    bool has_chain;            /* of its own. Otherwise it follows the one in force */
    bool on_disk;              /* its references are not in `settings`, but have to be read */
    bool is_due;               /* fl_mode_prepare() has not seen these settings */
};

struct fl_modes {
    _Atomic int holders;
    int64_t generation;
    struct fl_mode in_force; /* for frames without a `mode` */
    int count;
    struct fl_mode saved[];
};

/* What modes are made with. All of it outlasts them. */
struct fl_mode_context {
    const struct fl_config *config;
    const struct fl_store *store;
    struct fl_memory *memory;
};

/* The first table, with every set that fits --set-memory prepared. Takes its own holds. */
int fl_modes_create(struct fl_modes **out, struct fl_settings *settings,
                    const struct fl_set_label *label, struct fl_plan *plan,
                    const struct fl_mode_context *context, struct fl_error *error);

/* These two make a table for the caller to edit. The second has the sets that are in the store now,
 * and returns 1 if one of the old ones was replaced or is gone. */
int fl_modes_copy(struct fl_modes **out, const struct fl_modes *old, struct fl_error *error);
int fl_modes_scan(struct fl_modes **out, const struct fl_modes *old,
                  const struct fl_mode_context *context, struct fl_error *error);

struct fl_modes *fl_modes_hold(struct fl_modes *modes);
void fl_modes_release(struct fl_modes *modes);

/* The saved set of this name, or for NULL the settings in force. Returns NULL, with a reason, if
 * there is none that can be used. */
const struct fl_mode *fl_modes_find(const struct fl_modes *modes, const char *name,
                                    struct fl_error *error);

/* What the saved sets take that are prepared, on the host and on the device. */
size_t fl_modes_bytes(const struct fl_modes *modes);
/* The most host memory that the references of saved sets come to. */
size_t fl_modes_host_budget(const struct fl_modes *modes, const struct fl_config *config);

/* Takes over the caller's hold on the settings. The mode is then due. */
void fl_mode_replace(struct fl_mode *mode, struct fl_settings *settings);

/* Reads a due mode's references and makes its plan, unless that would take the table past
 * --set-memory. `last` is of the last frame of any mode. Returns 0, or the `trouble` that it notes.
 */
int fl_mode_prepare(struct fl_modes *modes, struct fl_mode *mode, struct fl_frame_spec last,
                    const struct fl_mode_context *context);

/* Returns 0 if the mode's calibration is for such frames, else -EINVAL. */
int fl_mode_check(const struct fl_mode *mode, struct fl_frame_spec spec, struct fl_error *error);

/* These give the mode's settings without its references, and with those of its file. */
int fl_mode_strip(struct fl_settings **out, const struct fl_mode *mode, struct fl_error *error);
int fl_mode_load(struct fl_settings **out, const struct fl_mode *mode, const struct fl_store *store,
                 struct fl_error *error);

#endif
