#include "proto/recording/driver.h"

#include <stdlib.h>
#include <string.h>

#include "base/common.h"

#if H5_VERSION_GE(1, 13, 0)
#include <H5FDdevelop.h>
#endif

enum {
    NAME_HEAP_BYTES = FL_PAGE_BYTES - 64, /* with its prefix, a page */
    TREE_LEVEL_AT = 5,                    /* in a node */
    MAX_TREE_LEVEL = UINT8_MAX,
    /* The library lets a block grow in place if the file ends with it. */
    GAP_BYTES = 8,
};

/* The order of publishing. */
enum rank {
    RANK_SUPERBLOCK, /* has the end of the file, past which readers do not go */
    RANK_CONTENTS,   /* chunks, strings and names */
    /* From the root down: a node that splits gives up half of its children only when its parent
     * leads to their new place. */
    RANK_TREES,
    RANK_LINKS = RANK_TREES + MAX_TREE_LEVEL + 1,
    RANK_HEADERS, /* have the datasets' lengths */
};

struct handle {
    H5FD_t library;
    struct fl_staged *staged;
};

static struct fl_staged *staged_of(const H5FD_t *file)
{
    return ((const struct handle *)file)->staged;
}

static H5FD_t *open_file(const char *name, unsigned flags, hid_t access, haddr_t largest)
{
    (void)name, (void)flags, (void)largest;
    struct handle *handle = calloc(1, sizeof *handle);
    if (!handle)
        return NULL;
    handle->staged = *(struct fl_staged *const *)H5Pget_driver_info(access);
    return &handle->library;
}

static herr_t close_file(H5FD_t *file)
{
    free(file);
    return 0;
}

static haddr_t allocate(H5FD_t *file, H5FD_mem_t type, hid_t transfer, hsize_t bytes)
{
    (void)type, (void)transfer;
    struct fl_staged *staged = staged_of(file);
    uint64_t address = staged->end;
    if (bytes <= FL_PAGE_BYTES && address % FL_PAGE_BYTES + bytes > FL_PAGE_BYTES)
        address = FL_ROUND_UP(address, FL_PAGE_BYTES);
    staged->end = address + bytes + GAP_BYTES;
    return address;
}

static haddr_t get_end(const H5FD_t *file, H5FD_mem_t type)
{
    (void)type;
    return staged_of(file)->end;
}

static herr_t set_end(H5FD_t *file, H5FD_mem_t type, haddr_t end)
{
    (void)type;
    staged_of(file)->end = FL_MAX(staged_of(file)->end, end);
    return 0;
}

static herr_t read_block(H5FD_t *file, H5FD_mem_t type, hid_t transfer, haddr_t address,
                         size_t count, void *bytes)
{
    (void)type, (void)transfer;
    fl_staged_read(staged_of(file), address, bytes, count);
    return 0;
}

static int rank_of(H5FD_mem_t type, const uint8_t *bytes)
{
    switch (type) {
    case H5FD_MEM_SUPER:
        return RANK_SUPERBLOCK;
    case H5FD_MEM_BTREE:
        return memcmp(bytes, "TREE", 4) ? RANK_LINKS
                                        : RANK_TREES + MAX_TREE_LEVEL - bytes[TREE_LEVEL_AT];
    case H5FD_MEM_OHDR:
        return RANK_HEADERS;
    default:
        return RANK_CONTENTS;
    }
}

static herr_t write_block(H5FD_t *file, H5FD_mem_t type, hid_t transfer, haddr_t address,
                          size_t count, const void *bytes)
{
    (void)transfer;
    fl_staged_write(staged_of(file), address, bytes, count, rank_of(type, bytes));
    return 0;
}

static const H5FD_class_t driver = {
#if H5_VERSION_GE(1, 13, 2)
    .version = H5FD_CLASS_VERSION,
    .value = 256, /* the first of those for private use */
#endif
    .name = "fluorod",
    .maxaddr = INT64_MAX,
    .fc_degree = H5F_CLOSE_STRONG,
    .fapl_size = sizeof(void *),
    .open = open_file,
    .close = close_file,
    .alloc = allocate,
    .get_eoa = get_end,
    .set_eoa = set_end,
    .get_eof = get_end,
    .read = read_block,
    .write = write_block,
    .fl_map = H5FD_FLMAP_DICHOTOMY,
};

hid_t fl_driver_create_file(struct fl_staged *staged)
{
    static hid_t id = H5I_INVALID_HID;
    if (id < 0)
        id = H5FDregister(&driver);

    const hid_t creation = H5Pcreate(H5P_FILE_CREATE), access = H5Pcreate(H5P_FILE_ACCESS);
    /* 32 links or chunks to a node: those of one group appear together, and little is wasted. */
    const bool ready = H5Pset_sym_k(creation, 16, 16) >= 0 && H5Pset_istore_k(creation, 16) >= 0 &&
                       H5Pset_local_heap_size_hint(creation, NAME_HEAP_BYTES) >= 0 &&
                       H5Pset_file_space_strategy(creation, H5F_FSPACE_STRATEGY_NONE, 0, 1) >= 0 &&
                       H5Pset_libver_bounds(access, H5F_LIBVER_EARLIEST, H5F_LIBVER_V110) >= 0 &&
                       H5Pset_driver(access, id, &staged) >= 0;
    const hid_t file =
        ready ? H5Fcreate(staged->path, H5F_ACC_TRUNC, creation, access) : H5I_INVALID_HID;
    fl_hdf5_release(access);
    fl_hdf5_release(creation);
    return file;
}

hid_t fl_driver_create_group(hid_t parent, const char *name)
{
    const hid_t creation = H5Pcreate(H5P_GROUP_CREATE);
    const hid_t group = H5Pset_local_heap_size_hint(creation, NAME_HEAP_BYTES) < 0
                            ? H5I_INVALID_HID
                            : H5Gcreate2(parent, name, H5P_DEFAULT, creation, H5P_DEFAULT);
    fl_hdf5_release(creation);
    return group;
}
