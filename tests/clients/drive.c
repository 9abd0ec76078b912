/* Works libfluorod for tests/harness/library.py: a command a line in, a line of JSON out.
 *
 *   fluorod-drive receive FLAGS GAP_MS ENDPOINT...   takes "receive MS" and "account"
 *   fluorod-drive send ENDPOINT...                   takes "control ADDRESS", "end MS", "close MS",
 *                                                    "rejection MS"
 *                                                    and "send MS NUMBER WIDTH HEIGHT" + pixels */
#include <fluorod.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/driver.h"

static int next_integer(char **rest)
{
    return (int)strtol(*rest, rest, 10);
}

/* Leaves the object open. No test's sentence needs escaping. */
static void begin_reply(int rc)
{
    printf("{\"rc\":%d,\"error\":\"%s\"", rc, rc < 0 ? fluorod_last_error() : "");
}

static void end_reply(void)
{
    puts("}");
    fflush(stdout);
}

static void show_account(struct fluorod_receiver *receiver)
{
    printf(",\"disconnects\":%" PRId64, fluorod_receiver_disconnects(receiver));
    printf(",\"missed\":%" PRId64 ",\"late\":%" PRId64 ",\"restarts\":%" PRId64 ",\"lost\":[",
           fluorod_receiver_missed(receiver), fluorod_receiver_late(receiver),
           fluorod_receiver_restarts(receiver));
    const struct fluorod_gap *gap;
    for (size_t i = 0; (gap = fluorod_receiver_lost(receiver, i)); i++)
        printf("%s[\"%s\",%" PRId64 ",%" PRId64 "]", i ? "," : "", gap->series ? gap->series : "",
               gap->first, gap->count);
    putchar(']');
}

/* Returns a copy on the host, for the caller to free. */
static unsigned char *fetch(const struct fluorod_result *result, int gpu)
{
    unsigned char *bytes = calloc(result->bytes + 1, 1);
    void *context;
    if (!bytes)
        abort();
    if (gpu < 0 && result->pixels)
        memcpy(bytes, result->pixels, result->bytes);
    else if (result->pixels &&
             (fl_driver_load(NULL) || fl_driver.DevicePrimaryCtxRetain(&context, gpu) ||
              fl_driver.CtxPushCurrent(context) ||
              fl_driver.MemcpyAsync(bytes, result->pixels, result->bytes, NULL) ||
              fl_driver.CtxSynchronize() || fl_driver.CtxPopCurrent(&context)))
        abort();
    return bytes;
}

static void serve_receiver(struct fluorod_receiver *receiver)
{
    for (char line[256]; fgets(line, sizeof line, stdin); end_reply()) {
        char *rest = line + strcspn(line, " ");
        if (strncmp(line, "account", 7) == 0) {
            begin_reply(0);
            show_account(receiver);
            continue;
        }
        const struct fluorod_result *result;
        begin_reply(fluorod_receiver_receive(receiver, &result, next_integer(&rest)));
        if (!result)
            continue;
        printf(",\"header\":%s,\"pixels\":\"", result->json);
        unsigned char *bytes = fetch(result, fluorod_receiver_gpu(receiver));
        for (size_t i = 0; i < 2 * result->bytes; i++)
            putchar_unlocked("0123456789abcdef"[bytes[i / 2] >> (i % 2 ? 0 : 4) & 15]);
        putchar('"');
        free(bytes);
        fluorod_receiver_release(receiver, result);
    }
}

static int send_frame(struct fluorod_sender *sender, char *rest)
{
    const int timeout_ms = next_integer(&rest), number = next_integer(&rest);
    const int width = next_integer(&rest), height = next_integer(&rest);
    struct fluorod_header header = fluorod_header_of(FLUOROD_UINT16, width, height);
    header.frame = number;

    const size_t count = (size_t)width * (size_t)height;
    uint16_t *pixels = malloc(count * sizeof *pixels);
    if (!pixels || fread(pixels, sizeof *pixels, count, stdin) != count)
        abort();
    const int rc = fluorod_sender_send(sender, &header, pixels, timeout_ms);
    free(pixels);
    return rc;
}

static void show_rejection(struct fluorod_sender *sender, int timeout_ms)
{
    const struct fluorod_rejection *lost;
    begin_reply(fluorod_sender_rejection(sender, &lost, timeout_ms));
    if (lost)
        printf(",\"rejection\":[%" PRId64 ",%" PRId64 ",%s,\"%s\"]", lost->index, lost->frame,
               lost->dropped ? "true" : "false", lost->reason);
}

/* Closes the sender. */
static void serve_sender(struct fluorod_sender *sender)
{
    for (char line[256]; sender && fgets(line, sizeof line, stdin); end_reply()) {
        line[strcspn(line, "\n")] = '\0';
        char *rest = line + strcspn(line, " ");
        if (strncmp(line, "control ", 8) == 0) {
            begin_reply(fluorod_sender_add_control(sender, rest + 1));
        } else if (strncmp(line, "end ", 4) == 0) {
            begin_reply(fluorod_sender_end(sender, NULL, next_integer(&rest)));
        } else if (strncmp(line, "rejection ", 10) == 0) {
            show_rejection(sender, next_integer(&rest));
        } else if (strncmp(line, "close ", 6) == 0) {
            begin_reply(fluorod_sender_close(sender, next_integer(&rest)));
            sender = NULL;
        } else {
            begin_reply(send_frame(sender, rest));
        }
    }
    fluorod_sender_close(sender, 0);
}

int main(int argc, char **argv)
{
    const char *const *words = (const char *const *)argv;
    struct fluorod_receiver *receiver = NULL;
    struct fluorod_sender *sender = NULL;
    if (argc > 4 && strcmp(argv[1], "receive") == 0)
        begin_reply(fluorod_receiver_open(&receiver, words + 4, argc - 4, next_integer(&argv[2])));
    else if (argc > 2 && strcmp(argv[1], "send") == 0)
        begin_reply(fluorod_sender_open(&sender, words + 2, argc - 2, 0));
    else
        return 2;
    end_reply();

    if (receiver) {
        fluorod_receiver_set_gap_timeout(receiver, next_integer(&argv[3]));
        serve_receiver(receiver);
    } else if (sender) {
        serve_sender(sender);
    }
    fluorod_receiver_close(receiver);
    return 0;
}
