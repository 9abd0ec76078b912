/* Reads the members of a request's JSON. For the thread that has the request. */
#ifndef FL_DAEMON_CONTROL_MEMBERS_H
#define FL_DAEMON_CONTROL_MEMBERS_H

#include "daemon/control/server.h"

/* It is there, and not null. */
bool fl_member_is_given(const struct fl_request *request, const char *key);

/* These leave `value` alone unless the member is given. They return
 * 0, or -EINVAL if it is not what they read. */
int fl_member_flag(const struct fl_request *request, const char *key, bool *value,
                   struct fl_error *error);
int fl_member_number(const struct fl_request *request, const char *key, double min, double max,
                     double *value, struct fl_error *error);
/* A whole number from 1 on. */
int fl_member_count(const struct fl_request *request, const char *key, int64_t max, int64_t *value,
                    struct fl_error *error);
/* "timeout_ms", of up to a day. */
int fl_member_timeout(const struct fl_request *request, double min_ms, int64_t *timeout_ns,
                      struct fl_error *error);
int fl_member_text(const struct fl_request *request, const char *key, const char **value,
                   struct fl_error *error);

/* This one must be given. Returns its index in `choices`, or -EINVAL. */
int fl_member_choice(const struct fl_request *request, const char *key, const char *const *choices,
                     struct fl_error *error);

#endif
