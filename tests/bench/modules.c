/* A detector of several modules, each with a thread and a connection, and the reader of its
 * results. It prints its figures as JSON.
 *
 * A module fills each buffer once, as a frame grabber's DMA would, and from then on only stamps its
 * first pixel with a count of photons that follows from the module and the frame. */
#include <errno.h>
#include <fluorod.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/common.h"
#include "base/flags.h"
#include "base/geometry.h"
#include "tests/bench/heap.h"

enum {
    MOST_MODULES = 16,
    MOST_BUFFERS = 1024,
    PATIENCE_MS = 15000,
    /* Of the stamps, as in modules.py. */
    PEDESTAL = 1000,
    CODES_A_PHOTON = 500,
    MOST_PHOTONS = 29,
};

struct addresses {
    const char *texts[MOST_MODULES];
    int count;
};

struct setup {
    struct addresses inputs, outputs;
    const char *tiles_path, *last_path;
    int width, height, count;
    bool relayed;
};

/* A thread that sends a module, or reads results. */
struct party {
    const struct setup *setup;
    int index;
    pthread_t thread;
    uint16_t *tile;
    struct fluorod_receiver *receiver;
    int64_t start_ns, end_ns;
};

/* Any failure voids the measurement. */
static void require(bool holds, const char *complaint)
{
    if (holds)
        return;
    fprintf(stderr, "fluorod-bench-modules: %s\n", complaint);
    _exit(1);
}

static void must(int rc)
{
    require(rc >= 0, rc < 0 ? fluorod_last_error() : "");
}

static size_t tile_pixels(const struct setup *setup)
{
    return (size_t)setup->width * setup->height;
}

static int photons_of(int module, int64_t number)
{
    return (int)((number * 7 + module) % (MOST_PHOTONS + 1));
}

static bool is_new(const void *buffers[MOST_BUFFERS], const void *buffer)
{
    int index = 0;
    while (buffers[index] && buffers[index] != buffer)
        require(++index < MOST_BUFFERS, "too many buffers are in use");
    const bool was_unknown = !buffers[index];
    buffers[index] = buffer;
    return was_unknown;
}

static void *send_module(void *argument)
{
    const struct party *module = argument;
    const struct setup *setup = module->setup;
    const size_t bytes = tile_pixels(setup) * sizeof *module->tile;
    struct fluorod_header header = fluorod_header_of(FLUOROD_UINT16, setup->width, setup->height);
    const void *buffers[MOST_BUFFERS] = {0};
    struct fluorod_sender *sender;
    must(fluorod_sender_open(&sender, &setup->inputs.texts[module->index], 1, 0));
    must(fluorod_sender_set_tile(sender, module->index / 2, module->index % 2,
                                 setup->inputs.count / 2, 2));

    for (header.frame = 0; header.frame < setup->count; header.frame++) {
        void *pixels;
        must(fluorod_sender_acquire(sender, bytes, &pixels, PATIENCE_MS));
        if (is_new(buffers, pixels))
            memcpy(pixels, module->tile, bytes);
        *(uint16_t *)pixels = PEDESTAL + CODES_A_PHOTON * photons_of(module->index, header.frame);
        must(fluorod_sender_commit(sender, &header, pixels, PATIENCE_MS));
    }
    must(fluorod_sender_end(sender, NULL, PATIENCE_MS));
    must(fluorod_sender_close(sender, PATIENCE_MS));
    return NULL;
}

static bool has_stamps(const struct party *reader, const struct fluorod_result *result)
{
    const struct setup *setup = reader->setup;
    const uint16_t *pixels = result->pixels;
    const int64_t number = result->header->frame;
    if (setup->relayed)
        return pixels[0] == PEDESTAL + CODES_A_PHOTON * photons_of(reader->index, number);

    bool has_all = result->bytes == setup->inputs.count * tile_pixels(setup) * sizeof *pixels;
    for (int i = 0; has_all && i < setup->inputs.count; i++)
        has_all = pixels[i / 2 * tile_pixels(setup) * 2 + (size_t)i % 2 * setup->width] ==
                  photons_of(i, number);
    return has_all;
}

static void save(const struct fluorod_result *result, const char *path)
{
    FILE *file = fopen(path, "wb");
    require(file && fwrite(result->pixels, result->bytes, 1, file) == 1 && fclose(file) == 0,
            "cannot write the last result");
}

/* The first quarter of the frames is the warm-up. */
static void *read_results(void *argument)
{
    struct party *reader = argument;
    const struct setup *setup = reader->setup;
    for (int number = 0; number <= setup->count; number++) {
        const struct fluorod_result *result;
        must(fluorod_receiver_receive(reader->receiver, &result, PATIENCE_MS));
        require(number == setup->count ? !result->pixels
                                       : result->pixels && result->header->frame == number &&
                                             has_stamps(reader, result),
                result->json);
        if (number == setup->count / 4)
            reader->start_ns = fl_now_ns();
        if (number == setup->count - 1)
            reader->end_ns = fl_now_ns();
        if (number == setup->count - 1 && !setup->relayed)
            save(result, setup->last_path);
        fluorod_receiver_release(reader->receiver, result);
    }
    return NULL;
}

static int add_address(const struct fl_flag *flag, void *field, const char *text,
                       struct fl_error *error)
{
    struct addresses *addresses = field;
    if (addresses->count == MOST_MODULES)
        return fl_fail(error, -EINVAL, "there can be at most %d", MOST_MODULES);
    return fl_flag_set_text(flag, &addresses->texts[addresses->count++], text, error);
}

#define AT(member) offsetof(struct setup, member)

static const struct fl_flag flags[] = {
    {"input", "ENDPOINT", "one for each module, of which there are two a row", add_address,
     AT(inputs), .traits = FL_FLAG_REPEATS},
    {"output", "ENDPOINT", "of the daemon", add_address, AT(outputs), .traits = FL_FLAG_REPEATS},
    {"relayed", NULL, "each output has one module's tiles, as they were sent", fl_flag_set_switch,
     AT(relayed)},
    {"width", "N", "of a module", fl_flag_set_int, AT(width), "1024", 1, FL_MAX_SIDE},
    {"height", "N", "of a module", fl_flag_set_int, AT(height), "512", 1, FL_MAX_SIDE},
    {"tiles", "FILE", "a raw uint16 tile for each module", fl_flag_set_text, AT(tiles_path)},
    {"last", "FILE", "where the last result goes", fl_flag_set_text, AT(last_path)},
    {"count", "N", "of frames", fl_flag_set_int, AT(count), "100", 8, 1e9},
    {0},
};

static void start(struct party *party, void *(*run)(void *))
{
    require(pthread_create(&party->thread, NULL, run, party) == 0, "cannot start a thread");
}

int main(int argc, char **argv)
{
    struct setup setup = {0};
    fl_flags_read("Usage: fluorod-bench-modules OPTION...", flags, &setup, argc, argv);
    if (!setup.tiles_path || !setup.last_path || !setup.inputs.count || !setup.outputs.count)
        fl_flags_fail("expected --input, --output, --tiles and --last");
    keep_freed_memory();

    const size_t pixels = setup.inputs.count * tile_pixels(&setup);
    uint16_t *tiles = malloc(pixels * sizeof *tiles);
    FILE *file = fopen(setup.tiles_path, "rb");
    require(tiles && file && fread(tiles, sizeof *tiles, pixels, file) == pixels,
            "cannot read the tiles");
    fclose(file);

    struct party readers[MOST_MODULES], modules[MOST_MODULES];
    const int reader_count = setup.relayed ? setup.outputs.count : 1;
    for (int i = 0; i < reader_count; i++) {
        readers[i] = (struct party){&setup, i};
        must(fluorod_receiver_open(&readers[i].receiver, &setup.outputs.texts[i],
                                   setup.relayed ? 1 : setup.outputs.count, 0));
        start(&readers[i], read_results);
    }
    for (int i = 0; i < setup.inputs.count; i++) {
        modules[i] = (struct party){&setup, i, .tile = tiles + i * tile_pixels(&setup)};
        start(&modules[i], send_module);
    }

    /* A frame is there when its slowest module is. */
    int64_t start_ns = 0, end_ns = 0;
    for (int i = 0; i < setup.inputs.count; i++)
        pthread_join(modules[i].thread, NULL);
    for (int i = 0; i < reader_count; i++) {
        pthread_join(readers[i].thread, NULL);
        fluorod_receiver_close(readers[i].receiver);
        start_ns = FL_MAX(start_ns, readers[i].start_ns);
        end_ns = FL_MAX(end_ns, readers[i].end_ns);
    }
    const int frames = setup.count - 1 - setup.count / 4;
    printf("{\"frames\": %d, \"frames_per_s\": %.2f}\n", frames,
           (double)frames * FL_NS_PER_S / (double)(end_ns - start_ns));
    free(tiles);
    return 0;
}
