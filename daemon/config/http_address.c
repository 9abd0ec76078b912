#include "daemon/config/http_address.h"

#include <ctype.h>
#include <string.h>

#include "base/text.h"

bool fl_http_address_parse(struct fl_http_address *address, const char *text)
{
    const bool bracketed = *text == '[';
    const char *host = text + bracketed, *end = host;
    while (isalnum((unsigned char)*end) || (*end && strchr(bracketed ? ":.%" : ".-_", *end)))
        end++;
    const size_t length = end - host;
    if (!length || length >= sizeof address->host || (bracketed && *end++ != ']'))
        return false;

    int64_t port = -1;
    if (*end && (*end != ':' || !isdigit((unsigned char)end[1]) ||
                 !fl_parse_integer(end + 1, &port) || port > UINT16_MAX))
        return false;
    *address = (struct fl_http_address){.port = (int)port};
    memcpy(address->host, host, length);
    return true;
}
