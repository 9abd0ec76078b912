#include <stdio.h>

#include "clients/ctl/command.h"
#include "clients/ctl/table.h"

static void print(const json_t *reply)
{
    puts(fl_shown_member(reply, "url").text);
}

const struct fl_command fl_command_page = {
    .name = "page",
    .arguments = "",
    .summary = "Print the address of the live page, with its token if it has one",
    .run = fl_call_query,
    .print = print,
};
