/* CURVE keys, in the certificates that CZMQ and pyzmq write: ZPL text with the lines
 * `public-key = "..."` and `secret-key = "..."`. No error quotes a file, which may hold a secret.
 */
#ifndef FL_PROTO_WIRE_CERTIFICATE_H
#define FL_PROTO_WIRE_CERTIFICATE_H

#include <stddef.h>

#include "base/error.h"

#define FL_PUBLIC_SUFFIX ".key"
#define FL_SECRET_SUFFIX ".key_secret"

struct fl_curve_key {
    char z85[41];
};

struct fl_keyring {
    size_t count;
    struct fl_curve_key *each; /* public ones, from malloc */
};

/* Adds the public keys of any number of certificates to `ring`, and sets `secret` if there is one.
 * Returns 0, -EINVAL or -ENOMEM. */
int fl_certificates_parse(struct fl_keyring *ring, struct fl_curve_key *secret, const char *text,
                          size_t size, struct fl_error *error);

/* A path may begin with ~/, which no shell expands within an endpoint. Errors name the file. */
int fl_secret_key_read(struct fl_curve_key *secret, const char *path, struct fl_error *error);
/* Adds those of a file, or of a directory's *.key files. Free the ring after a failure too. */
int fl_keyring_read(struct fl_keyring *ring, const char *path, struct fl_error *error);

#endif
