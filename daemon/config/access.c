#include "daemon/config/access.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#include "daemon/log.h"

enum reach {
    PERMITTED_USERS, /* by a key, by the permissions of a file, or by who they are */
    THIS_HOST,
    THE_NETWORK,
};

static enum reach reach_of(const struct fl_endpoint *endpoint)
{
    const char *address = endpoint->address;
    if (*endpoint->allow_keys || strncmp(address, "tcp://", 6) != 0)
        return PERMITTED_USERS;

    char host[FL_MAX_ENDPOINT_BYTES];
    snprintf(host, sizeof host, "%.*s", (int)(strrchr(address, ':') - address - 6), address + 6);
    if (!fl_host_is_loopback(host))
        return THE_NETWORK;
    return endpoint->network_count ? THIS_HOST : PERMITTED_USERS;
}

static bool token_leaves_host(const struct fl_config *config)
{
    return config->http_control && !fl_host_is_loopback(config->http.host);
}

static int check_keys(const struct fl_config *config, struct fl_error *error)
{
    const struct fl_endpoint *endpoints[FL_MAX_SOCKETS];
    bool key_is_used = false;
    for (int i = fl_config_endpoints(config, endpoints); i--;) {
        const struct fl_endpoint *endpoint = endpoints[i];
        if (*endpoint->key)
            return fl_fail(error, -EINVAL,
                           "%s has key= and daemon-key=, which are for clients; the daemon takes "
                           "--key and allow-keys=",
                           endpoint->address);
        if (*endpoint->allow_keys && !config->key)
            return fl_fail(error, -EINVAL,
                           "%s has allow-keys=, which needs the daemon's own --key; 'fluorod-ctl "
                           "keygen' makes one",
                           endpoint->address);
        key_is_used |= *endpoint->allow_keys != '\0';
    }
    if (config->key && !key_is_used)
        return fl_fail(error, -EINVAL,
                       "--key alone guards nothing; add allow-keys=PATH to the endpoints that "
                       "are to use it");
    return 0;
}

int fl_access_check(const struct fl_config *config, struct fl_error *error)
{
    if (reach_of(&config->control) == THE_NETWORK && !config->insecure)
        return fl_fail(error, -EINVAL,
                       "control on %s is not on loopback, so it needs CURVE: add allow-keys=PATH "
                       "to it and give --key, or accept the risk with --insecure",
                       config->control.address);
    if (token_leaves_host(config) && !config->insecure)
        return fl_fail(error, -EINVAL,
                       "--http-control on %s would send its token over the network in clear: "
                       "listen on loopback behind a tunnel or a proxy, or accept the risk with "
                       "--insecure",
                       config->http.host);
    return check_keys(config, error);
}

void fl_access_warn(const struct fl_config *config)
{
    const enum reach reach = reach_of(&config->control);
    if (reach != PERMITTED_USERS)
        fl_log(FL_LOG_WARNING, "%s can control the daemon at %s, without a key",
               reach == THIS_HOST ? "every user of this host" : "whoever reaches it",
               config->control.text);
    if (token_leaves_host(config))
        fl_log(FL_LOG_WARNING, "the page's token crosses the network in clear");

    struct stat status;
    if (config->key && stat(config->key, &status) == 0 && status.st_mode & (S_IROTH | S_IWOTH))
        fl_log(FL_LOG_WARNING, "the secret key %s is open to every user; chmod o= it", config->key);
}
