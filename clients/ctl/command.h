/* A command is a descriptor and one function. To add one, define it in a file of its own and name
 * it in the list in usage.c. */
#ifndef FL_CLIENTS_CTL_COMMAND_H
#define FL_CLIENTS_CTL_COMMAND_H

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

/* One run of the program. */
struct fl_call {
    const struct fl_command *command;
    const char *const *arguments; /* behind the command's name */
    int argument_count;
    struct {
        const char *name, *value;
    } flags[FL_MAX_FLAGS];
    int flag_count;

    char address[FL_MAX_ENDPOINT_BYTES]; /* with any options */
    struct fluorod_control *control;     /* NULL until it is connected */
    json_t *reply;                       /* the last one */
    struct fl_error error;
};

struct fl_command {
    const char *name, *arguments, *summary;
    const char *details; /* more lines for its own help, or NULL */
    /* Or NULL. They may precede their command, so commands that share a flag's name must agree on
     * whether it has a value. */
    const struct fl_flag *flags;
    int min_arguments, max_arguments;
    /* Leaves a reply in the call, or words its error. */
    enum fl_exit (*run)(struct fl_call *call);
    /* Prints a successful reply for people. */
    void (*print)(const json_t *reply);
};

extern const struct fl_command fl_command_status, fl_command_timing, fl_command_top,
    fl_command_trace, fl_command_chain, fl_command_stages, fl_command_drain, fl_command_load,
    fl_command_unload, fl_command_calibrate, fl_command_cancel, fl_command_sets,
    fl_command_snapshot, fl_command_set, fl_command_cue, fl_command_page, fl_command_keygen,
    fl_command_record, fl_command_reload;

/* Returns the flag's last value, "true" for a switch, or NULL if it was not given. */
const char *fl_call_flag(const struct fl_call *call, const char *name);

/* If the flag was given, these put it into a request under `key`: as true, or times `scale`. */
void fl_call_pass_switch(const struct fl_call *call, const char *name, json_t *header,
                         const char *key);
enum fl_exit fl_call_pass_number(struct fl_call *call, const char *name, json_t *header,
                                 const char *key, double scale);

/* Returns the index of the first argument among `choices`, or -1 and words the error. */
int fl_call_choice(struct fl_call *call, const char *noun, const char *const *choices);

/* Returns a binary part of the reply, or NULL and words the error unless it has that many bytes. */
const void *fl_call_part(struct fl_call *call, int index, size_t bytes);

/* Of a reply's [height, width]; 0 x 0 for anything else. */
struct fl_shape fl_shape_of(json_t *pair);

/* Connects, unless that is done. A command calls it to fail early, before slow work of its own. */
enum fl_exit fl_call_connect(struct fl_call *call);

/* Sends the request with "command" added, and releases its header. A refusal words the error. */
enum fl_exit fl_call_ask(struct fl_call *call, struct fl_control_request request);

/* The `run` of a command that takes nothing and changes nothing. */
enum fl_exit fl_call_query(struct fl_call *call);

#endif
