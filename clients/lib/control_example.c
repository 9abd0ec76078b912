/* Sets the daemon's chain and prints the reply: control-example CHAIN [ADDRESS] */
#include <fluorod.h>
#include <stdio.h>

int main(int argc, char **argv)
{
    struct fluorod_control *control = NULL;
    const struct fluorod_reply *reply = NULL;
    char request[4096];
    if (argc < 2)
        return 2;
    snprintf(request, sizeof request, "{\"command\": \"chain\", \"chain\": \"%s\"}", argv[1]);

    const int failed = fluorod_control_open(&control, argv[2], 2000) ||
                       fluorod_control_request(control, request, NULL, &reply, 60000);
    if (failed)
        fprintf(stderr, "%s\n", fluorod_last_error());
    else
        puts(reply->json);
    fluorod_control_close(control);
    return failed;
}
