#include "proto/files/libhdf5.h"

#include <errno.h>
#include <pthread.h>
#include <string.h>

#include "proto/codec/codec.h"

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

/* Only decodes: recordings write their chunks ready-made. Returns 0 for failure. */
static size_t unshuffle(unsigned flags, size_t count, const unsigned parameters[], size_t bytes,
                        size_t *capacity, void **chunk)
{
    if (!(flags & H5Z_FLAG_REVERSE) || count < 5 || parameters[4] != FL_HDF5_BITSHUFFLE_LZ4 ||
        parameters[2] < 1 || parameters[2] > FL_MAX_ELEMENT_BYTES || bytes < sizeof(uint64_t))
        return 0;
    uint64_t plain_bytes;
    memcpy(&plain_bytes, *chunk, sizeof plain_bytes);
    plain_bytes = __builtin_bswap64(plain_bytes);

    /* LZ4 cannot shrink anything to less than a 255th. */
    void *plain = plain_bytes / 255 <= bytes ? H5allocate_memory(plain_bytes, false) : NULL;
    const struct fl_packed packed = {FL_CODEC_BSLZ4, *chunk, bytes, plain_bytes, parameters[2]};
    struct fl_error damage;
    if (!plain || fl_decode(&packed, plain, &damage) < 0) {
        H5free_memory(plain);
        return 0;
    }
    H5free_memory(*chunk);
    *chunk = plain;
    return *capacity = plain_bytes;
}

void fl_hdf5_enter(void)
{
    static const H5Z_class2_t bitshuffle = {.version = H5Z_CLASS_T_VERS,
                                            .id = FL_HDF5_BITSHUFFLE,
                                            .encoder_present = true,
                                            .decoder_present = true,
                                            .name = "bitshuffle",
                                            .filter = unshuffle};
    static bool registered;

    pthread_mutex_lock(&mutex);
    H5Eset_auto2(H5E_DEFAULT, NULL, NULL); /* which holds for one thread */
    if (!registered)
        registered = H5Zregister(&bitshuffle) >= 0;
}

void fl_hdf5_leave(void)
{
    /* A thread that ends with errors on its stack leaks them, and the library then cannot close. */
    H5Eclear2(H5E_DEFAULT);
    pthread_mutex_unlock(&mutex);
}

void fl_hdf5_release(hid_t id)
{
    if (id > 0)
        H5Idec_ref(id);
}

static herr_t keep_deepest(unsigned index, const H5E_error2_t *entry, void *user)
{
    struct fl_error *cause = user;
    /* The search for a filter's plugin fails below the entry that names the filter. */
    if (entry->desc && (index == 0 || strstr(entry->desc, "required filter")))
        fl_error_set(cause, "%.200s", entry->desc);
    return 0;
}

int fl_hdf5_failed(const char *what, struct fl_error *error)
{
    struct fl_error cause = {"no cause given"};
    H5Ewalk2(H5E_DEFAULT, H5E_WALK_UPWARD, keep_deepest, &cause);
    return fl_fail(error, -EINVAL, "%s (%s)", what, cause.text);
}
