/* The commands of docs/control.md. Each ends its request, at once or later. Control thread only. */
#ifndef FL_DAEMON_CONTROL_COMMANDS_H
#define FL_DAEMON_CONTROL_COMMANDS_H

#include "daemon/control/server.h"
#include "kernels/calibration.h"

struct fl_daemon;

/* Without `may_wait`, a command that would keep its request is refused. */
void fl_command_run(struct fl_request *request, bool may_wait);

void fl_command_status(struct fl_request *request);
void fl_command_timing(struct fl_request *request);
void fl_command_trace(struct fl_request *request);
void fl_command_stages(struct fl_request *request);
void fl_command_chain(struct fl_request *request);
void fl_command_set(struct fl_request *request);
void fl_command_cue(struct fl_request *request);
void fl_command_load(struct fl_request *request);
void fl_command_unload(struct fl_request *request);
void fl_command_drain(struct fl_request *request);
void fl_command_calibrate(struct fl_request *request);
void fl_command_cancel(struct fl_request *request);
void fl_command_sets(struct fl_request *request);
void fl_command_snapshot(struct fl_request *request);
void fl_command_page(struct fl_request *request);
void fl_command_record(struct fl_request *request);
void fl_command_reload(struct fl_request *request);

json_t *fl_status_json(struct fl_control *control);
json_t *fl_calibration_json(const struct fl_calibration *calibration);
json_t *fl_calibrating_json(const struct fl_control *control);
json_t *fl_set_json(const struct fl_daemon *daemon);

struct fl_json_member {
    const char *key;
    json_t *value;
};

/* Takes the values. Returns NULL if one is, or memory runs out. */
json_t *fl_json_object(const struct fl_json_member *members, size_t count);

/* Null for NaN. */
json_t *fl_json_number(double value);

/* These read a member of the request, and leave `value` alone if it is absent or null. They return
 * 0, or -EINVAL if it is not what they read. */
int fl_member_flag(const struct fl_request *request, const char *key, bool *value,
                   struct fl_error *error);
int fl_member_number(const struct fl_request *request, const char *key, double min, double max,
                     double *value, struct fl_error *error);
int fl_member_text(const struct fl_request *request, const char *key, const char **value,
                   struct fl_error *error);
/* This one must be there. Returns its index in `choices`, or -EINVAL. */
int fl_member_choice(const struct fl_request *request, const char *key, const char *const *choices,
                     struct fl_error *error);

#endif
