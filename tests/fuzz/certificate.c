/* Certificates of CURVE keys, and lists of them. */
#include "proto/wire/certificate.h"

#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct fl_keyring ring = {0};
    struct fl_curve_key secret;
    struct fl_error error = {""};
    const int rc = fl_certificates_parse(&ring, &secret, (const char *)data, size, &error);
    fuzz_check_verdict(rc, &error);

    const size_t length = sizeof secret.z85 - 1;
    for (size_t i = 0; i < ring.count; i++)
        require(strlen(ring.each[i].z85) == length && memmem(data, size, ring.each[i].z85, length));
    require(!*secret.z85 ||
            (memmem(data, size, secret.z85, length) && !strstr(error.text, secret.z85)));
    free(ring.each);
    return 0;
}
