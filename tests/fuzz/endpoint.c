/* Endpoints and control addresses, which are only parsed. */
#include "proto/wire/address.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = fuzz_string("", data, size);
    struct fl_error error = {""};

    for (enum fl_direction direction = FL_INPUT; direction <= FL_OUTPUT; direction++) {
        struct fl_endpoint endpoint;
        const int rc = fl_endpoint_parse(&endpoint, text, direction, &error);
        fuzz_check_verdict(rc, &error);
        require(rc < 0 || (*endpoint.address && strstr(text, endpoint.address) &&
                           endpoint.queue >= 0 && endpoint.queue <= FL_MAX_QUEUE));
    }
    char address[FL_MAX_ENDPOINT_BYTES];
    const int rc = fl_control_address(address, text, &error);
    fuzz_check_verdict(rc, &error);
    require(rc < 0 || strncmp(address, "ipc://", 6) == 0 || strncmp(address, "tcp://", 6) == 0);
    free(text);
    return 0;
}
