/* fluorod-ctl: status, timing and control of a running daemon. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "clients/ctl/table.h"
#include "clients/ctl/usage.h"

/* In ASCII, since JSON lets some of a terminal's control codes pass unescaped. */
static void print_json(const json_t *value)
{
    /* Fifteen digits show 0.1 as it was sent; use them unless they change a number. */
    char *text = json_dumps(value, JSON_ENSURE_ASCII | JSON_REAL_PRECISION(15));
    json_t *read_back = text ? json_loads(text, JSON_ALLOW_NUL, NULL) : NULL;
    json_dumpf(value, stdout,
               JSON_ENSURE_ASCII | JSON_REAL_PRECISION(json_equal(value, read_back) ? 15 : 17));
    putchar('\n');
    json_decref(read_back);
    free(text);
}

static void report_failure(struct fl_call *call, enum fl_exit status)
{
    fprintf(stderr, "fluorod-ctl: %s\n", call->error.text);
    if (!fl_call_flag(call, "json"))
        return;

    /* A refusal keeps its other members. The error may have gained a file's name. */
    json_t *failure = call->reply ? json_incref(call->reply) : json_object();
    json_object_set_new(failure, "ok", json_false());
    json_object_set_new(failure, "error", json_string(call->error.text));
    if (status == FL_EXIT_USAGE)
        json_object_set_new(failure, "usage", json_true());
    print_json(failure);
    json_decref(failure);
}

static enum fl_exit run(struct fl_call *call)
{
    if (fl_call_flag(call, "help")) {
        fl_usage_print(call->command);
        return FL_EXIT_SUCCESS;
    }
    if (fl_call_flag(call, "version")) {
        printf("fluorod-ctl " FL_VERSION "\n");
        return FL_EXIT_SUCCESS;
    }

    const enum fl_exit status = call->command->run(call);
    if (status == FL_EXIT_SUCCESS)
        (fl_call_flag(call, "json") ? print_json : call->command->print)(call->reply);

    const json_t *warnings = json_object_get(call->reply, "warnings");
    for (size_t i = 0; i < json_array_size(warnings); i++)
        fprintf(stderr, "fluorod-ctl: warning: %s\n", fl_shown(json_array_get(warnings, i)).text);
    return status;
}

int main(int argc, char **argv)
{
    struct fl_call call = {0};
    enum fl_exit status = fl_usage_parse(&call, argc, argv);
    if (status == FL_EXIT_SUCCESS)
        status = run(&call);
    if (status != FL_EXIT_SUCCESS)
        report_failure(&call, status);
    json_decref(call.request);
    json_decref(call.reply);
    fluorod_control_close(call.control);

    if (fflush(stdout) != 0 || ferror(stdout)) {
        fprintf(stderr, "fluorod-ctl: cannot write the output: %s\n", strerror(errno));
        return FL_EXIT_FAILURE;
    }
    return status;
}
