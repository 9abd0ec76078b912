/* The most that libzmq carries through a process: messages are passed on, unread and uncopied. */
#include <errno.h>
#include <stdio.h>
#include <zmq.h>

#include "base/error.h"
#include "base/text.h"
#include "proto/wire/endpoint.h"
#include "tests/bench/heap.h"

/* `io_threads` is a mask: each direction gets a thread of its own. */
static int listen_at(void **socket, void *context, int type, int queue, uint64_t io_threads,
                     const char *address, struct fl_error *error)
{
    *socket = zmq_socket(context, type);
    if (!*socket || zmq_setsockopt(*socket, ZMQ_RCVHWM, &queue, sizeof queue) < 0 ||
        zmq_setsockopt(*socket, ZMQ_SNDHWM, &queue, sizeof queue) < 0 ||
        zmq_setsockopt(*socket, ZMQ_AFFINITY, &io_threads, sizeof io_threads) < 0 ||
        zmq_bind(*socket, address) < 0)
        return fl_fail(error, -EIO, "cannot listen at %s: %s", address, zmq_strerror(errno));
    return 0;
}

int main(int argc, char **argv)
{
    int64_t queue;
    if (argc != 4 || !fl_parse_integer(argv[1], &queue) || queue < 1 || queue > FL_MAX_QUEUE) {
        fprintf(stderr, "Usage: fluorod-bench-relay QUEUE INPUT_ADDRESS OUTPUT_ADDRESS\n");
        return 2;
    }
    keep_freed_memory();
    void *context = zmq_ctx_new(), *input, *output;
    zmq_ctx_set(context, ZMQ_IO_THREADS, 2);

    struct fl_error error;
    if (listen_at(&input, context, ZMQ_PULL, (int)queue, 1, argv[2], &error) == 0 &&
        listen_at(&output, context, ZMQ_PUSH, (int)queue, 2, argv[3], &error) == 0) {
        puts("ready");
        fflush(stdout);
        zmq_proxy(input, output, NULL); /* runs until a signal ends the process */
        fl_error_set(&error, "cannot relay: %s", zmq_strerror(errno));
    }
    fprintf(stderr, "fluorod-bench-relay: %s\n", error.text);
    return 1;
}
