#include "daemon/access/door.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/common.h"
#include "daemon/log.h"

#define REPORT_NS (10 * FL_NS_PER_S)

static bool allows_address(const struct fl_endpoint *endpoint, const char *address)
{
    bool allowed = endpoint->network_count == 0;
    for (int i = 0; i < endpoint->network_count; i++)
        allowed |= address && fl_network_has(&endpoint->networks[i], address);
    return allowed;
}

static bool allows_key(struct fl_door *door, const char *key)
{
    bool allowed = !door->secret;
    pthread_mutex_lock(&door->lock);
    for (size_t i = 0; key && !allowed && i < door->allowed.count; i++)
        allowed = strcmp(door->allowed.each[i].z85, key) == 0;
    pthread_mutex_unlock(&door->lock);
    return allowed;
}

bool fl_door_admits(struct fl_door *door, const char *address, const char *key)
{
    char reason[100] = "its address is not in allow-from";
    if (allows_address(door->endpoint, address)) {
        if (allows_key(door, key))
            return true;
        snprintf(reason, sizeof reason, "its key \"%.40s\" is not in allow-keys", key ? key : "");
    }
    fl_door_count_refusal(door, address, reason);
    return false;
}

void fl_door_count_refusal(struct fl_door *door, const char *address, const char *reason)
{
    const bool is_tcp = strncmp(door->endpoint->address, "tcp://", 6) == 0;
    pthread_mutex_lock(&door->lock);
    door->refused++;
    fl_error_set(&door->last_refusal, "refused %s on %s: %s",
                 is_tcp && address && *address ? address : "a peer", door->endpoint->address,
                 reason);
    pthread_mutex_unlock(&door->lock);
}

void fl_door_swap_keys(struct fl_door *door, struct fl_keyring *allowed)
{
    pthread_mutex_lock(&door->lock);
    const struct fl_keyring former = door->allowed;
    door->allowed = *allowed;
    *allowed = former;
    pthread_mutex_unlock(&door->lock);
}

struct fl_door_figures fl_door_figures(struct fl_door *door)
{
    pthread_mutex_lock(&door->lock);
    const struct fl_door_figures figures = {(int64_t)door->allowed.count, door->refused};
    pthread_mutex_unlock(&door->lock);
    return figures;
}

void fl_door_report(struct fl_door *door, bool now)
{
    const int64_t now_ns = fl_now_ns();
    pthread_mutex_lock(&door->lock);
    const bool due = now || !door->told || now_ns - door->told_ns >= REPORT_NS;
    const int64_t untold = due ? door->refused - door->told : 0;
    const struct fl_error last = door->last_refusal;
    if (untold) {
        door->told = door->refused;
        door->told_ns = now_ns;
    }
    pthread_mutex_unlock(&door->lock);

    if (untold == 1)
        fl_log(FL_LOG_WARNING, "%s", last.text);
    else if (untold > 1)
        fl_log(FL_LOG_WARNING, "%s (and %" PRId64 " more refusals since the last report)",
               last.text, untold - 1);
}
