/* libfluorod in a process of its own, which a test can kill. It does what lines on its standard
 * input say, as tests/e2e/client_process.py does with the Python package, and answers each with a
 * line. */
#include <fluorod.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    PATIENCE_MS = 30000,
    MAX_WORDS = 4,
};

static struct fluorod_sender *sender;
static struct fluorod_receiver *receiver;

static long number(const char *word)
{
    return strtol(word, NULL, 10);
}

static int open_sender(char **words)
{
    const int rc = fluorod_sender_open(&sender, (const char *const *)words, 1, 0);
    return rc == 0 && words[1] ? fluorod_sender_set_control(sender, words[1]) : rc;
}

/* The pixels follow the line. Without `commits`, it keeps the buffer with half of them in it. */
static int send_frame(char **words, int commits)
{
    struct fluorod_header header =
        fluorod_header_of(FLUOROD_UINT16, (int32_t)number(words[2]), (int32_t)number(words[1]));
    header.frame = number(words[0]);
    const size_t bytes = sizeof(uint16_t) * header.width * header.height;
    void *pixels = malloc(bytes), *lent = NULL;
    if (!pixels || fread(pixels, 1, bytes, stdin) != bytes)
        exit(1);
    const int rc = commits ? fluorod_sender_send(sender, &header, pixels, PATIENCE_MS)
                           : fluorod_sender_acquire(sender, bytes, &lent, PATIENCE_MS);
    if (lent)
        memcpy(lent, pixels, bytes / 2);
    free(pixels);
    return rc;
}

/* The header and the pixels follow the answer. Without `releases`, it keeps the result. */
static int receive(int releases)
{
    const struct fluorod_result *result;
    const int rc = fluorod_receiver_receive(receiver, &result, PATIENCE_MS);
    if (rc < 0)
        return rc;
    printf("ok %lld %lld %zu\n%s\n", (long long)fluorod_receiver_missed(receiver),
           (long long)fluorod_receiver_restarts(receiver), result->bytes, result->json);
    if (result->pixels)
        fwrite(result->pixels, 1, result->bytes, stdout);
    if (releases)
        fluorod_receiver_release(receiver, result);
    return 1;
}

static int close_both(void)
{
    const int rc = fluorod_sender_close(sender, PATIENCE_MS);
    fluorod_receiver_close(receiver);
    sender = NULL;
    receiver = NULL;
    return rc;
}

/* Returns 1 if it has answered already. */
static int obey(const char *verb, char **words)
{
    if (strcmp(verb, "sender") == 0)
        return open_sender(words);
    if (strcmp(verb, "receiver") == 0)
        return fluorod_receiver_open(&receiver, (const char *const *)words, 1, 0);
    if (strcmp(verb, "send") == 0 || strcmp(verb, "fill") == 0)
        return send_frame(words, *verb == 's');
    if (strcmp(verb, "receive") == 0 || strcmp(verb, "keep") == 0)
        return receive(*verb == 'r');
    if (strcmp(verb, "end") == 0)
        return fluorod_sender_end(sender, NULL, PATIENCE_MS);
    return close_both();
}

int main(void)
{
    for (char line[1024]; fgets(line, sizeof line, stdin);) {
        char *rest = line, *words[MAX_WORDS + 1] = {0};
        line[strcspn(line, "\n")] = '\0';
        for (int i = 0; i < MAX_WORDS; i++)
            words[i] = strsep(&rest, " ");
        const int rc = obey(words[0], words + 1);
        if (rc <= 0)
            printf("%s\n", rc < 0 ? fluorod_last_error() : "ok");
        fflush(stdout);
    }
    return close_both() < 0;
}
