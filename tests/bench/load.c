/* The benchmark's frame source and reader, on libfluorod. It prints its figures as JSON.
 *
 * The source stands in for a frame grabber's DMA: it fills each buffer once, and from then on only
 * stamps two corners with a value that follows from the frame's number. The references leave those
 * corners alone, so the reader can tell what the chain must make of every stamp. */
#include <errno.h>
#include <fcntl.h>
#include <fluorod.h>
#include <inttypes.h>
#include <math.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/common.h"
#include "base/flags.h"
#include "base/geometry.h"
#include "tests/bench/heap.h"

enum {
    STAMP_SIDE = 4, /* as in workload.py */
    HISTORY = 128,
    MAX_MODES = 2,
    MAX_ENDPOINTS = 8,
    MAX_BUFFERS = 1024,
    MAX_LATENCIES = 1 << 16,
    WARM_UP_FRAMES = 12,
    WARM_UP_MS = 150,
    LEAST_TIMED_FRAMES = 4,
    PATIENCE_MS = 15000,
};

struct endpoints {
    const char *texts[MAX_ENDPOINTS];
    size_t count;
};

struct options {
    struct endpoints inputs, outputs;
    const char *frames_path, *last_path;
    double size, seconds, count, rate_hz, weight;
    int modes;
    bool send, spin;
};

struct source {
    const struct options *options;
    char *frames;
    size_t frame_bytes, frame_count;
    atomic_bool enough; /* set by the reader */

    /* The source's thread only, until it has been joined. */
    const void *buffers[MAX_BUFFERS]; /* the n-th holds frame n of the rotation */
    size_t history[HISTORY];          /* which frame went out, by its number */
    int64_t sent;
};

struct window {
    int64_t first_ns, start_ns, end_ns, frames;
    int64_t latencies_ns[MAX_LATENCIES];
};

/* Any failure voids the measurement, so either thread just ends the process. */
static _Noreturn void die(const struct fl_error *error)
{
    fprintf(stderr, "fluorod-bench-load: %s\n", error->text);
    _exit(1);
}

#define DIE(...)                           \
    do {                                   \
        struct fl_error error;             \
        fl_error_set(&error, __VA_ARGS__); \
        die(&error);                       \
    } while (0)

static void must(int rc)
{
    if (rc < 0)
        DIE("%s", fluorod_last_error());
}

static const char *const mode_names[MAX_MODES] = {"0", "1"};

static int mode_of(const struct options *options, int64_t number)
{
    return options->modes ? (int)(number % options->modes) : 0;
}

static uint16_t stamp_of(int64_t number)
{
    return (uint16_t)(1000 + number * 7919 % 50000);
}

static void stamp(uint16_t *pixels, size_t side, uint16_t value)
{
    for (size_t y = 0; y < STAMP_SIDE; y++)
        for (size_t x = 0; x < STAMP_SIDE; x++)
            pixels[y * side + x] = pixels[side * side - 1 - (y * side + x)] = value;
}

/* Sees to it that the buffer holds one of the frames, and returns which. */
static size_t fill(struct source *source, void *pixels)
{
    size_t turn = 0;
    for (; source->buffers[turn]; turn++)
        if (source->buffers[turn] == pixels)
            return turn % source->frame_count;
    if (turn == MAX_BUFFERS - 1)
        DIE("more than %zu buffers are in use", turn);
    source->buffers[turn] = pixels;
    const size_t which = turn % source->frame_count;
    memcpy(pixels, source->frames + which * source->frame_bytes, source->frame_bytes);
    return which;
}

/* Returns when the next frame is due. A delay is not followed by a burst. */
static int64_t keep_pace(int64_t due_ns, double rate_hz)
{
    const int64_t now_ns = fl_now_ns();
    const struct timespec due = {due_ns / FL_NS_PER_S, due_ns % FL_NS_PER_S};
    while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &due, NULL) == EINTR)
        continue;
    return FL_MAX(due_ns, now_ns) + (int64_t)(FL_NS_PER_S / rate_hz);
}

static void *send_frames(void *argument)
{
    struct source *source = argument;
    const struct options *options = source->options;
    const int32_t side = (int32_t)options->size;
    struct fluorod_header header = fluorod_header_of(FLUOROD_UINT16, side, side);
    struct fluorod_sender *sender;
    must(fluorod_sender_open(&sender, options->inputs.texts, options->inputs.count, 0));

    for (int64_t due_ns = 0; !header.meta; source->sent++) {
        size_t which = (size_t)source->sent % source->frame_count;
        void *pixels = source->frames + which * source->frame_bytes;
        if (!options->send) {
            must(fluorod_sender_acquire(sender, source->frame_bytes, &pixels, PATIENCE_MS));
            which = fill(source, pixels);
        }
        source->history[source->sent % HISTORY] = which;
        stamp(pixels, (size_t)side, stamp_of(source->sent));
        if (options->rate_hz > 0)
            due_ns = keep_pace(due_ns, options->rate_hz);

        if (options->count > 0 ? source->sent + 1 >= (int64_t)options->count : source->enough)
            header.meta = "\"last\"";
        if (options->modes)
            must(fluorod_sender_set_mode(sender, mode_names[mode_of(options, source->sent)]));
        header.frame = source->sent;
        header.time_ns = fl_now_ns();
        must(options->send ? fluorod_sender_send(sender, &header, pixels, PATIENCE_MS)
                           : fluorod_sender_commit(sender, &header, pixels, PATIENCE_MS));
    }
    must(fluorod_sender_end(sender, NULL, PATIENCE_MS));
    must(fluorod_sender_close(sender, PATIENCE_MS));
    return NULL;
}

static void check(const struct fluorod_result *result, int64_t number, size_t bytes,
                  double expected)
{
    if (result->header->frame != number || result->bytes != bytes)
        DIE("expected frame %" PRId64 " with %zu bytes, and got %s", number, bytes, result->json);
    const uint16_t *pixels = result->pixels;
    const uint16_t first = pixels[0], last = pixels[bytes / sizeof *pixels - 1];
    if (fabs(first - expected) > 1 || fabs(last - expected) > 1)
        DIE("frame %" PRId64 " has the stamps %d and %d, expected %.1f", number, first, last,
            expected);
}

static void save(const struct fluorod_result *result, const char *path)
{
    FILE *file = fopen(path, "wb");
    if (!file || fwrite(result->pixels, result->bytes, 1, file) != 1 || fclose(file) != 0)
        DIE("cannot write %s: %s", path, strerror(errno));
}

/* Counts a result that has just come, unless it belongs to the warm-up. */
static void count(struct window *window, const struct fluorod_header *header)
{
    const int64_t now_ns = fl_now_ns();
    if (window->start_ns) {
        window->latencies_ns[window->frames++ % MAX_LATENCIES] = now_ns - header->time_ns;
        window->end_ns = now_ns;
    } else if (!window->first_ns) {
        window->first_ns = now_ns;
    } else if (header->frame >= WARM_UP_FRAMES &&
               now_ns - window->first_ns >= WARM_UP_MS * FL_NS_PER_MS) {
        window->start_ns = now_ns;
    }
}

static double seconds_of(const struct window *window)
{
    return (double)(window->end_ns - window->start_ns) / FL_NS_PER_S;
}

/* Returns the number of results. */
static int64_t read_results(struct fluorod_receiver *receiver, struct source *source,
                            struct window *window)
{
    const struct options *options = source->options;
    double expected[MAX_MODES] = {stamp_of(0), stamp_of(1)};
    for (int64_t number = 0;; number++) {
        const struct fluorod_result *result;
        must(fluorod_receiver_receive(receiver, &result, PATIENCE_MS));
        if (!result->pixels)
            return number;
        if (!source->enough)
            count(window, result->header);
        if (options->count == 0 && window->frames >= LEAST_TIMED_FRAMES &&
            seconds_of(window) >= options->seconds)
            source->enough = true;

        double *filtered = &expected[mode_of(options, number)];
        *filtered += options->weight * (stamp_of(number) - *filtered);
        check(result, number, source->frame_bytes, *filtered);
        if (result->header->meta)
            save(result, options->last_path);
        fluorod_receiver_release(receiver, result);
    }
}

static int ascending(const void *a, const void *b)
{
    const int64_t left = *(const int64_t *)a, right = *(const int64_t *)b;
    return (left > right) - (left < right);
}

static void print_figures(struct window *window, const struct source *source)
{
    static const struct {
        const char *name;
        size_t percent;
    } ranks[] = {{"p50_us", 50}, {"p99_us", 99}, {"max_us", 100}};
    const size_t kept = (size_t)FL_MIN(window->frames, MAX_LATENCIES);
    qsort(window->latencies_ns, kept, sizeof *window->latencies_ns, ascending);

    printf("{\"frames\": %" PRId64 ", \"frames_per_s\": %.2f", window->frames,
           (double)window->frames / seconds_of(window));
    for (size_t i = 0; i < FL_COUNT(ranks); i++) {
        const size_t rank = FL_DIVIDE_UP(kept * ranks[i].percent, 100);
        printf(", \"%s\": %.1f", ranks[i].name, (double)window->latencies_ns[rank - 1] / 1e3);
    }
    printf(", \"history\": [");
    for (int64_t number = FL_MAX(source->sent - HISTORY, 0); number < source->sent; number++)
        if (mode_of(source->options, number) == mode_of(source->options, source->sent - 1))
            printf("%zu%s", source->history[number % HISTORY],
                   number + 1 < source->sent ? "," : "");
    printf("]}\n");
}

static void map_frames(struct source *source)
{
    const char *path = source->options->frames_path;
    const size_t side = (size_t)source->options->size;
    struct stat status;
    const int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0 || fstat(file, &status) < 0)
        DIE("cannot read %s: %s", path, strerror(errno));

    source->frame_bytes = side * side * sizeof(uint16_t);
    source->frame_count = (size_t)status.st_size / source->frame_bytes;
    source->frames =
        mmap(NULL, status.st_size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_POPULATE, file, 0);
    if (source->frame_count == 0 || source->frames == MAP_FAILED)
        DIE("%s holds no frame of %zu bytes", path, source->frame_bytes);
    close(file);
}

static int add_endpoint(const struct fl_flag *flag, void *field, const char *text,
                        struct fl_error *error)
{
    struct endpoints *endpoints = field;
    if (endpoints->count == MAX_ENDPOINTS)
        return fl_fail(error, -EINVAL, "there can be at most %d", MAX_ENDPOINTS);
    return fl_flag_set_text(flag, &endpoints->texts[endpoints->count++], text, error);
}

#define AT(member) offsetof(struct options, member)

static const struct fl_flag flags[] = {
    {"input", "ENDPOINT", "of the daemon", add_endpoint, AT(inputs), .traits = FL_FLAG_REPEATS},
    {"output", "ENDPOINT", "of the daemon", add_endpoint, AT(outputs), .traits = FL_FLAG_REPEATS},
    {"size", "N", "frames have N x N pixels", fl_flag_set_double, AT(size), NULL, 2 * STAMP_SIDE,
     FL_MAX_SIDE},
    {"frames", "FILE", "raw uint16 frames, which take turns", fl_flag_set_text, AT(frames_path)},
    {"last", "FILE", "where the last result goes", fl_flag_set_text, AT(last_path)},
    {"seconds", "S", "of the timed window", fl_flag_set_double, AT(seconds), "1", 0, 1e6},
    {"count", "N", "send exactly so many frames instead", fl_flag_set_double, AT(count), NULL, 0,
     1e15},
    {"rate", "HZ", "keep this pace, and do not send as fast as frames are taken",
     fl_flag_set_double, AT(rate_hz), NULL, 0, 1e9},
    {"weight", "W", "of the chain's recursive filter; 1 if there is none", fl_flag_set_double,
     AT(weight), "0.25", 0, 1},
    {"modes", "N", "name the modes 0 to N - 1 in turn", fl_flag_set_int, AT(modes), "0", 0,
     MAX_MODES},
    {"send", NULL, "send frames from buffers of its own", fl_flag_set_switch, AT(send)},
    {"spin", NULL, "wait on the ring by spinning", fl_flag_set_switch, AT(spin)},
    {0},
};

int main(int argc, char **argv)
{
    struct options options = {0};
    struct source source = {.options = &options};
    static struct window window;
    fl_flags_read("Usage: fluorod-bench-load OPTION...", flags, &options, argc, argv);
    if (!options.frames_path || !options.last_path || options.size == 0)
        fl_flags_fail("expected --frames, --last and --size");
    keep_freed_memory();
    map_frames(&source);

    struct fluorod_receiver *receiver;
    must(fluorod_receiver_open(&receiver, options.outputs.texts, options.outputs.count,
                               options.spin ? FLUOROD_SPIN : 0));
    pthread_t thread;
    if (pthread_create(&thread, NULL, send_frames, &source) != 0)
        DIE("cannot start a thread");
    const int64_t results = read_results(receiver, &source, &window);
    pthread_join(thread, NULL);
    fluorod_receiver_close(receiver);

    if (results != source.sent)
        DIE("%" PRId64 " frames went in, and %" PRId64 " came out", source.sent, results);
    if (window.frames < 1)
        DIE("all frames had come before the warm-up was over");
    print_figures(&window, &source);
    return 0;
}
