/* Sets the daemon's chain and prints the reply: control-example CHAIN [ADDRESS] */
#include <fluorod.h>
#include <stdio.h>
#include <stdlib.h>

/* Returns the request, to be freed, or NULL. A chain may hold quotes and line ends. */
static char *chain_request(const char *chain)
{
    char *request = NULL;
    size_t length;
    FILE *text = open_memstream(&request, &length);
    if (!text)
        return NULL;
    fputs("{\"command\": \"chain\", \"chain\": \"", text);
    for (const unsigned char *at = (const unsigned char *)chain; *at; at++)
        if (*at < ' ' || *at == '"' || *at == '\\')
            fprintf(text, "\\u%04x", *at);
        else
            fputc(*at, text);
    fputs("\"}", text);
    fclose(text);
    return request;
}

int main(int argc, char **argv)
{
    struct fluorod_control *control = NULL;
    const struct fluorod_reply *reply = NULL;
    char *request = argc > 1 ? chain_request(argv[1]) : NULL;
    if (!request) {
        fputs("usage: control-example CHAIN [ADDRESS]\n", stderr);
        return 2;
    }

    const int failed = fluorod_control_open(&control, argv[2], 2000) ||
                       fluorod_control_request(control, request, NULL, &reply, 60000);
    if (failed)
        fprintf(stderr, "%s\n", fluorod_last_error());
    else
        puts(reply->json);
    fluorod_control_close(control);
    free(request);
    return failed;
}
