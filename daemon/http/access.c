/** reference: http Access
 * The page is read-only unless the daemon has `--http-control`. Then `fluorod-ctl page` prints an
 * address with a token, and a tab opened with it can change options, replace the chain, cue stages,
 * calibrate, save and use sets, and record. The token is new at each start, and is never logged.
 *
 * On loopback, the page is for [the users who may use the control socket](access.md). On any other
 * address, whoever can reach the port can watch, and `--http-control` needs `--insecure`. Nothing
 * is encrypted. To watch from another host, use `ssh -L 8080:127.0.0.1:8080` as such a user, or a
 * proxy with TLS that runs as one and passes `Host` on.
 *
 * So that no other site can use a visitor's browser, `Host` must be an IP address, `localhost`, the
 * machine's name, the host of `--http` or an `--http-name`, and an `Origin` must be that same host.
 * `/metrics` and `/healthz` are exempt from this, and open to every user.
 */
#include "daemon/http/access.h"

#include <arpa/inet.h>
#include <errno.h>
#include <string.h>
#include <strings.h>
#include <sys/random.h>
#include <unistd.h>

int fl_http_access_init(struct fl_http_access *access, const struct fl_config *config,
                        struct fl_error *error)
{
    *access = (struct fl_http_access){config};
    gethostname(access->machine, sizeof access->machine - 1);
    if (!config->http_control)
        return 0;

    uint8_t bytes[sizeof access->token / 2];
    if (getentropy(bytes, sizeof bytes) < 0)
        return fl_fail(error, -EIO, "cannot make a token: %s", strerror(errno));
    for (size_t i = 0; i < sizeof bytes; i++)
        snprintf(access->token + 2 * i, 3, "%02x", bytes[i]);
    return 0;
}

/* A foreign site can point a name of its own at this host, but it cannot own an address. */
static bool is_our_host(const struct fl_http_access *access, const char *text)
{
    struct fl_http_address address;
    if (!fl_http_address_parse(&address, text))
        return false;

    const char *host = address.host;
    const struct fl_words *names = &access->config->http_names;
    struct in6_addr bits;
    bool ours = inet_pton(AF_INET, host, &bits) == 1 || inet_pton(AF_INET6, host, &bits) == 1 ||
                strcasecmp(host, "localhost") == 0 || strcasecmp(host, access->machine) == 0 ||
                strcasecmp(host, access->config->http.host) == 0;
    for (size_t i = 0; i < names->count; i++)
        ours |= strcasecmp(host, names->each[i]) == 0;
    return ours;
}

/* https is what a browser says when there is a proxy. */
static bool is_origin_of(const char *origin, const char *host)
{
    return (strncmp(origin, "http://", 7) == 0 && strcasecmp(origin + 7, host) == 0) ||
           (strncmp(origin, "https://", 8) == 0 && strcasecmp(origin + 8, host) == 0);
}

/* In a time that does not tell how much of the token was right. */
bool fl_http_access_may_control(const struct fl_http_access *access,
                                const struct fl_exchange *exchange)
{
    static const char scheme[] = "Bearer ";
    const size_t skip = sizeof scheme - 1, length = sizeof access->token - 1;
    const char *authorization = fl_exchange_header(exchange, MHD_HTTP_HEADER_AUTHORIZATION);
    if (!access->token[0] || !authorization || strlen(authorization) != skip + length ||
        strncasecmp(authorization, scheme, skip) != 0)
        return false;
    int difference = 0;
    for (size_t i = 0; i < length; i++)
        difference |= authorization[skip + i] ^ access->token[i];
    return difference == 0;
}

static int check_user(const struct fl_http_access *access, const struct fl_exchange *exchange,
                      struct fl_error *why)
{
    const int fd = MHD_get_connection_info(exchange->connection, MHD_CONNECTION_INFO_CONNECTION_FD)
                       ->connect_fd;
    return access->users ? fl_users_check(access->users, fl_peer_owner(fd), why) : 0;
}

bool fl_http_access_admits(const struct fl_http_access *access, struct fl_exchange *exchange,
                           enum fl_http_right right)
{
    if (right == FL_HTTP_MONITOR)
        return true;
    const char *host = fl_exchange_header(exchange, MHD_HTTP_HEADER_HOST);
    const char *origin = fl_exchange_header(exchange, "Origin");
    struct fl_error why;

    if (check_user(access, exchange, &why) < 0)
        fl_exchange_refuse(exchange, MHD_HTTP_FORBIDDEN, "this program may not see the page: %s",
                           why.text);
    else if (!host || !is_our_host(access, host))
        fl_exchange_refuse(exchange, MHD_HTTP_FORBIDDEN,
                           "'%.100s' is not a name of this daemon; use its address, or start it "
                           "with --http-name",
                           host ? host : "");
    else if (origin && !is_origin_of(origin, host))
        fl_exchange_refuse(exchange, MHD_HTTP_FORBIDDEN,
                           "the request comes from '%.100s', expected the daemon's own page",
                           origin);
    else if (right == FL_HTTP_CONTROL && !access->config->http_control)
        fl_exchange_refuse(exchange, MHD_HTTP_FORBIDDEN,
                           "the page is read-only; start the daemon with --http-control");
    else if (right == FL_HTTP_CONTROL && !fl_http_access_may_control(access, exchange))
        fl_exchange_refuse(exchange, MHD_HTTP_FORBIDDEN,
                           "the token is missing or wrong; 'fluorod-ctl page' gives an address "
                           "that has it");
    return !exchange->answered;
}
