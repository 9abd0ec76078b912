#include "daemon/input/connections.h"

int fl_input_connection_of(struct fl_input_connections *connections, const zmq_msg_t *message)
{
    const int fd = zmq_msg_get(message, ZMQ_SRCFD);
    if (fd < 0 || fd >= FL_SHARED_FDS)
        return fd;

    /* The messages of a connection share its properties, which last as long as any of them. */
    const uintptr_t identity = (uintptr_t)zmq_msg_gets(message, "Socket-Type");
    struct fl_fd_user *users = connections->of_fd[fd];
    int user = 0;
    for (int i = 1; i < FL_FD_USERS && users[user].identity != identity; i++)
        if (users[i].identity == identity || users[i].last_message < users[user].last_message)
            user = i;
    users[user] = (struct fl_fd_user){identity, ++connections->messages};
    return fd + user * FL_SHARED_FDS;
}
