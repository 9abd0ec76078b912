/* Reads the members of a request's JSON. For the thread that has the request. */
#ifndef FL_DAEMON_CONTROL_MEMBERS_H
#define FL_DAEMON_CONTROL_MEMBERS_H

#include "daemon/control/server.h"

/* These leave `value` alone if the member is absent or null. They return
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
