/* Sends a frame and shows what comes back: example INPUT OUTPUT, each ring://PATH for the ring. */
#include <fluorod.h>
#include <stdio.h>

int main(int argc, const char **argv)
{
    const struct fluorod_header header = fluorod_header_of(FLUOROD_UINT16, 640, 480);
    struct fluorod_receiver *receiver = NULL;
    struct fluorod_sender *sender = NULL;
    const struct fluorod_result *result = NULL;
    void *buffer = NULL;
    if (argc != 3)
        return 2;

    int failed = fluorod_receiver_open(&receiver, &argv[2], 1, 0) ||
                 fluorod_sender_open(&sender, &argv[1], 1, 0) ||
                 fluorod_sender_acquire(sender, sizeof(uint16_t[480][640]), &buffer, 5000);
    for (int i = 0; !failed && i < 640 * 480; i++)
        ((uint16_t *)buffer)[i] = i % 640; /* a frame grabber would write here */
    failed = failed || fluorod_sender_commit(sender, &header, buffer, 5000) ||
             fluorod_receiver_receive(receiver, &result, 5000);
    if (failed)
        fprintf(stderr, "%s\n", fluorod_last_error());
    else
        printf("%zu bytes: %s\n", result->bytes, result->json);

    fluorod_receiver_release(receiver, result);
    fluorod_receiver_close(receiver);
    return fluorod_sender_close(sender, 1000) || failed;
}
