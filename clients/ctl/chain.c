#include <limits.h>

#include "base/text.h"
#include "clients/ctl/call.h"
#include "clients/ctl/table.h"

/* The words are joined, so that a simple chain needs no quotes. */
static enum fl_exit run(struct fl_call *call)
{
    char chain[FL_MAX_CHAIN_TEXT + 1];
    struct fl_text text = fl_text_over(chain, sizeof chain);
    for (int i = 0; i < call->argument_count; i++)
        fl_text_add(&text, "%s%s", i ? " " : "", call->arguments[i]);
    if (text.cut || (call->argument_count &&
                     json_object_set_new(call->request, "chain", json_string(chain)) < 0))
        return fl_fail(&call->error, FL_EXIT_USAGE, "a chain is UTF-8 of at most %zu bytes",
                       sizeof chain - 1);
    return fl_call_send(call);
}

/* Only the chain, so that a script can keep it and set it again. */
static void print(const json_t *reply)
{
    struct fl_text_table table = fl_table_begin("l");
    fl_table_add_value(&table, json_object_get(reply, "chain"));
    fl_table_end(&table);
}

const struct fl_ctl_command fl_ctl_chain = {
    .name = "chain",
    .arguments = "[TEXT]",
    .details = "A bad chain is refused, and the old one stays. Quote it from the shell:\n\n"
               "  fluorod-ctl chain 'offset | gain | defect | median size=3'\n",
    .max_arguments = INT_MAX,
    .run = run,
    .print = print,
};
