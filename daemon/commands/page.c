/** reference: commands page
 * The reply has the [page's](http.md) `address` without a path, its `token` (null without
 * `--http-control`), and the `url` to open, which has both.
 */
#include <errno.h>

#include "daemon/commands/context.h"

static void run(struct fl_request *request)
{
    const char *address = request->context->page_address, *token = request->context->page_token;
    if (!address)
        fl_request_fail(request, -ENOENT, "there is no page; start the daemon with --http");
    else
        fl_request_answer(request,
                          json_pack("{ss ss? ss+++}", "address", address, "token", token, "url",
                                    address, "/", token ? "#token=" : "", token ? token : ""));
}

const struct fl_command fl_command_page = {
    .name = "page",
    .summary = "Print the address of the live page, with its token if it has one",
    .run = run,
};
