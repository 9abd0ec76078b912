/* One run of the program, and the handlers of commands.
 *
 * A command of the daemon's needs no code here: its flags, arguments and help follow from its
 * description, and its reply is printed as it is. One that needs more, such as to read a file, has
 * a handler, which is listed in commands.c. */
#ifndef FL_CLIENTS_CTL_CALL_H
#define FL_CLIENTS_CTL_CALL_H

#include "base/flags.h"
#include "base/geometry.h"
#include "clients/lib/control.h"

enum fl_exit {
    FL_EXIT_SUCCESS,
    FL_EXIT_FAILURE,
    FL_EXIT_USAGE,
};

enum {
    FL_MAX_FLAGS = 32,
    FL_CONNECT_TIMEOUT_MS = 1200,
    FL_QUERY_TIMEOUT_MS = 5000,
    FL_CHANGE_TIMEOUT_MS = 60000, /* the daemon builds a plan, and uploads references */
    /* For a request that the daemon gives up by itself. A hang-up still ends the wait. */
    FL_NO_TIMEOUT_MS = FLUOROD_FOREVER,
};

struct fl_call {
    const struct fl_ctl_command *command;
    const char *const *arguments; /* after the command's name */
    int argument_count;
    struct {
        const char *name, *value;
    } flags[FL_MAX_FLAGS];
    int flag_count;
    json_t *request; /* the members that they give */

    char address[FL_MAX_ENDPOINT_BYTES]; /* with any options */
    struct fluorod_control *control;     /* NULL until it is connected */
    json_t *reply;                       /* the last one */
    struct fl_error error;
};

/* A handler gives the name, and any of the rest that it wants otherwise than described. */
struct fl_ctl_command {
    const char *name;
    const char *summary; /* in a handler, only of a command that the daemon does not have */
    const char *details; /* more lines for its own help */
    /* With their counts. The first ones still go to the members that are described as arguments. */
    const char *arguments;
    int min_arguments, max_arguments;
    const struct fl_flag *flags; /* in a handler, those beside the members' */
    /* Leaves a reply in the call, or sets its error. */
    enum fl_exit (*run)(struct fl_call *call);
    /* Prints a successful reply for people. */
    void (*print)(const json_t *reply);

    /* From the description. */
    const json_t *members;
    int64_t timeout_ms; /* for the reply */
};

/* Returns the flag's last value, "true" for a switch, or NULL if it was not given. */
const char *fl_call_flag(const struct fl_call *call, const char *name);

/* Sets the error for a flag that does not go with the first argument. */
enum fl_exit fl_call_refuse_flag(struct fl_call *call, const char *name);

/* Returns a binary part of the reply, or NULL and sets the error unless it has that many bytes. */
const void *fl_call_part(struct fl_call *call, int index, size_t bytes);

/* Of a reply's [height, width]; 0 x 0 for anything else. */
struct fl_shape fl_shape_of(json_t *pair);

/* Connects, unless that is done. A command calls it to fail early, before slow work of its own. */
enum fl_exit fl_call_connect(struct fl_call *call);

/* Sends the request with "command" added, and releases its header. A refusal sets the error. */
enum fl_exit fl_call_ask(struct fl_call *call, struct fl_control_request request);

/* Sends the call's own request. It is the `run` of a command whose handler has none. */
enum fl_exit fl_call_send(struct fl_call *call);
/* Likewise, with a binary part. */
enum fl_exit fl_call_send_part(struct fl_call *call, const void *part, size_t bytes);

#endif
