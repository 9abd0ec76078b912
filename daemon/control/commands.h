/* The commands of docs/control.md. Each ends its request, at once or later. Control thread only. */
#ifndef FL_DAEMON_CONTROL_COMMANDS_H
#define FL_DAEMON_CONTROL_COMMANDS_H

#include "daemon/control/members.h"
#include "daemon/json.h"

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
json_t *fl_calibrating_json(const struct fl_control *control);
json_t *fl_set_json(const struct fl_daemon *daemon);

#endif
