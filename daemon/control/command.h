/* A command's descriptor is the only description of it. Dispatch, the checking of members, the HTTP
 * API, fluorod-ctl's command line and help, its manual page and the reference all follow from it.
 */
#ifndef FL_DAEMON_CONTROL_COMMAND_H
#define FL_DAEMON_CONTROL_COMMAND_H

#include <stddef.h>
#include <stdint.h>

#include "daemon/control/request.h"

enum {
    FL_MAX_COMMANDS = 64
};

/* With the type of the field that takes the value, and what that holds if the member is absent. */
enum fl_member_type {
    FL_MEMBER_BOOLEAN, /* bool; false */
    FL_MEMBER_INTEGER, /* int64_t; `initial` */
    FL_MEMBER_NUMBER,  /* double; `initial` */
    FL_MEMBER_TEXT,    /* const char *; NULL */
    FL_MEMBER_CHOICE,  /* int, an index into `choices`; -1 */
    FL_MEMBER_LIST, /* const json_t *, an array; NULL. The help names its elements, and the command
                       checks them */
};

/* A member of a request's JSON object. */
struct fl_member {
    const char *name;
    enum fl_member_type type;
    size_t offset; /* in the command's struct */
    const char *help;
    bool required;
    double initial;  /* 0 is not shown as a default */
    double min, max; /* any number, if both are 0 */
    const char *const *choices;

    /* How fluorod-ctl takes it: as a flag such as "--reset" or "--frames N", as an argument such as
     * "STAGE", or not at all. By default it is the flag of its name. One whose name ends in _ms is
     * given in seconds there. */
    const char *usage;
    const char *only; /* the words, such as "start last", that its flag must go with; or NULL */
};

#define FL_NO_USAGE ""

/* Opens the entry for a field of the command's struct, from which the member has its name and type:
 *     {FL_MEMBER(struct members, frames), "how many to take", .initial = 64, .min = 1, .max = 99}
 */
/* clang-format off */
#define FL_MEMBER(members, field)            \
    #field,                                  \
    _Generic(((members *)0)->field,          \
             bool: FL_MEMBER_BOOLEAN,        \
             int64_t: FL_MEMBER_INTEGER,     \
             double: FL_MEMBER_NUMBER,       \
             const char *: FL_MEMBER_TEXT,   \
             int: FL_MEMBER_CHOICE,          \
             const json_t *: FL_MEMBER_LIST), \
    offsetof(members, field)
/* clang-format on */

/* The rest of the entry for a double `timeout_ms`, of up to a day. */
#define FL_TIMEOUT(initial_ms, min_ms) \
    .initial = (initial_ms), .min = (min_ms), .max = 86400000, .usage = "--timeout SECONDS"

struct fl_command {
    const char *name, *summary;
    const struct fl_member *members; /* up to one without a name; or NULL */
    /* Of the struct at `request->members`. Fields that are no members start as 0, and are the
     * command's for as long as the request lives. */
    size_t members_size;
    bool waits; /* it may keep its request after `run` has returned */

    /* GET /api/NAME answers with the reply to these members, such as "{}". Only for a command that
     * changes nothing and does not wait. NULL for no such route. */
    const char *http_get;
    bool http_post;                  /* POST /api/command takes it from a page that has the token */
    const char *const *http_actions; /* but only with one of these as `action`; or NULL */

    /* Ends the request, at once or later. Control thread; must not block. */
    void (*run)(struct fl_request *request);
};

/* Checks the request's members, and stores them in `members`. Others are ignored. Returns 0 or
 * -EINVAL. */
int fl_command_parse(const struct fl_command *command, const json_t *request, void *members,
                     struct fl_error *error);

/* The command that a request names, of a NULL-terminated list; or NULL and the error. */
const struct fl_command *fl_command_find(const struct fl_command *const *commands,
                                         const json_t *request, bool by_http_post,
                                         struct fl_error *error);

json_t *fl_command_describe(const struct fl_command *command);

#endif
