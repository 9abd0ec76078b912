/* Endpoints, control addresses and networks, which are only parsed. */
#include "proto/wire/address.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = fuzz_string("", data, size);
    struct fl_error error = {""};

    for (enum fl_direction direction = FL_INPUT; direction <= FL_CONTROL; direction++) {
        struct fl_endpoint endpoint;
        const int rc = fl_endpoint_parse(&endpoint, text, direction, &error);
        fuzz_check_verdict(rc, &error);
        require(rc < 0 || (*endpoint.address && strstr(text, endpoint.address) &&
                           endpoint.queue >= 0 && endpoint.queue <= FL_MAX_QUEUE));
        require(rc < 0 || endpoint.network_count <= FL_MAX_NETWORKS);
        for (int i = 0; rc == 0 && i < endpoint.network_count; i++)
            require(endpoint.networks[i].length >= 0 && endpoint.networks[i].length <= 128);
    }
    char address[FL_MAX_ENDPOINT_BYTES];
    const int rc = fl_control_address(address, text, &error);
    fuzz_check_verdict(rc, &error);
    require(rc < 0 || strncmp(address, "ipc://", 6) == 0 || strncmp(address, "tcp://", 6) == 0);

    /* An address is in the network that it names. */
    struct fl_network network;
    if (!strchr(text, '/') && fl_network_parse(&network, text, &error) == 0)
        require(fl_network_has(&network, text));
    free(text);
    return 0;
}
