#include "proto/wire/network.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <errno.h>
#include <string.h>

#include "base/text.h"

enum {
    IPV4_BITS = 32,
    IPV6_BITS = 128,
};

/* Returns the number of bits that the address was written with, or 0 if it is none. */
static int read_address(uint8_t bytes[16], const char *text, size_t length)
{
    if (length > 2 && text[0] == '[' && text[length - 1] == ']') {
        text++;
        length -= 2;
    }
    char bare[INET6_ADDRSTRLEN] = "";
    if (length < sizeof bare)
        memcpy(bare, text, length);
    if (inet_pton(AF_INET6, bare, bytes) == 1)
        return IPV6_BITS;

    static const uint8_t mapped[12] = {[10] = 0xff, 0xff};
    memcpy(bytes, mapped, sizeof mapped);
    return inet_pton(AF_INET, bare, bytes + sizeof mapped) == 1 ? IPV4_BITS : 0;
}

static bool begins_with(const uint8_t bytes[16], const struct fl_network *network)
{
    uint8_t prefix[16] = {0};
    for (int bit = 0; bit < network->length; bit++)
        prefix[bit / 8] |= bytes[bit / 8] & 0x80 >> bit % 8;
    return memcmp(prefix, network->bytes, sizeof prefix) == 0;
}

int fl_network_parse(struct fl_network *network, const char *text, struct fl_error *error)
{
    const char *slash = text + strcspn(text, "/");
    const int bits = read_address(network->bytes, text, slash - text);
    if (!bits)
        return fl_fail(error, -EINVAL,
                       "'%.60s' is no network, expected numbers like 10.1.2.3, 10.1.0.0/16 or "
                       "fd00::/8",
                       text);

    int64_t length = bits;
    if (*slash && (!isdigit((unsigned char)slash[1]) || !fl_parse_integer(slash + 1, &length) ||
                   length > bits))
        return fl_fail(error, -EINVAL, "the prefix of '%.60s' is not from /0 to /%d", text, bits);
    network->length = (int)length + IPV6_BITS - bits;

    if (!begins_with(network->bytes, network))
        return fl_fail(error, -EINVAL,
                       "'%.60s' may mean a host or its network: leave out the prefix, or set the "
                       "bits after it to 0",
                       text);
    return 0;
}

bool fl_network_has(const struct fl_network *network, const char *address)
{
    uint8_t bytes[16];
    return read_address(bytes, address, strcspn(address, "%")) && begins_with(bytes, network);
}

bool fl_host_is_loopback(const char *host)
{
    static const struct fl_network ipv4 = {{[10] = 0xff, 0xff, 127}, 104}, ipv6 = {{[15] = 1}, 128};
    if (strcmp(host, "localhost") == 0 || strcmp(host, "lo") == 0)
        return true;
    return !strchr(host, '%') && (fl_network_has(&ipv4, host) || fl_network_has(&ipv6, host));
}
