#include <stdio.h>

#include "clients/ctl/call.h"
#include "clients/ctl/table.h"

static void print(const json_t *reply)
{
    puts(fl_shown_member(reply, "url").text);
}

const struct fl_ctl_command fl_ctl_page = {
    .name = "page",
    .print = print,
};
