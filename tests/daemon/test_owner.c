/* Both sources of a TCP peer's user. On a kernel with sock_diag, the daemon never needs /proc. */
#include <netdb.h>
#include <stdio.h>
#include <sys/fsuid.h>
#include <unistd.h>

#include "daemon/access/owner.h"
#include "tests/proto/unit.h"

typedef bool source(struct fl_tcp_end from, struct fl_tcp_end to, uid_t *owner);

/* Listens if the port is 0, and else connects. Returns -1 if the host lacks that family. */
static int open_socket(const char *host, int port)
{
    char service[12];
    snprintf(service, sizeof service, "%d", port);
    const struct addrinfo hints = {AI_NUMERICHOST, .ai_socktype = SOCK_STREAM};
    struct addrinfo *place;
    assert_int_equal(getaddrinfo(host, service, &hints, &place), 0);
    int fd = socket(place->ai_family, SOCK_STREAM, 0);
    if (fd >= 0 && (port ? connect(fd, place->ai_addr, place->ai_addrlen)
                         : bind(fd, place->ai_addr, place->ai_addrlen) || listen(fd, 1))) {
        close(fd);
        fd = -1;
    }
    freeaddrinfo(place);
    return fd;
}

static void check(source *find, const char *bound, const char *reached)
{
    struct fl_tcp_end own, peer;
    const int listener = open_socket(bound, 0);
    assert_true(fl_tcp_own_end(listener, &own));
    const uid_t user = geteuid() ? geteuid() : 4242;
    setfsuid(user);
    const int client = open_socket(reached, own.port);
    setfsuid(geteuid());
    const int fd = accept(listener, NULL, NULL);
    assert_true(fl_tcp_peer_end(fd, &peer));

    uid_t owner = 1;
    assert_true(find(peer, own, &owner));
    assert_int_equal(owner, user);
    assert_true(find(own, peer, &owner));
    assert_int_equal(owner, geteuid());

    /* The listener is no connection's owner, and nobody is that of a closed socket. */
    assert_false(find(own, (struct fl_tcp_end){peer.address, 1}, &owner));
    close(client);
    assert_true(!find(peer, own, &owner) || owner == FL_UNKNOWN_USER);
    close(fd);
    close(listener);
}

static void check_each_family(source *find)
{
    check(find, "127.0.0.1", "127.0.0.1");
    check(find, "127.3.2.1", "127.3.2.1");
    const int ipv6 = open_socket("::1", 0);
    if (ipv6 < 0)
        return;
    close(ipv6);
    check(find, "::1", "::1");
    check(find, "127.0.0.1", "::ffff:127.0.0.1");
}

static void proc_tells_the_user_of_an_open_socket(void **state)
{
    check_each_family(fl_tcp_owner_by_proc);
}

static void sock_diag_tells_the_same(void **state)
{
    /* A kernel need not have it. */
    struct fl_tcp_end own, peer;
    uid_t owner;
    const int listener = open_socket("127.0.0.1", 0);
    assert_true(fl_tcp_own_end(listener, &own));
    const int client = open_socket("127.0.0.1", own.port);
    assert_true(fl_tcp_own_end(client, &peer));
    const bool offered = fl_tcp_owner_by_diag(peer, own, &owner);
    close(client);
    close(listener);
    if (!offered)
        skip();
    check_each_family(fl_tcp_owner_by_diag);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(proc_tells_the_user_of_an_open_socket),
        cmocka_unit_test(sock_diag_tells_the_same),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
