#include "daemon/record/recorder.h"

#include <errno.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/thread.h"

enum {
    LIBRARY_BYTES = 32 << 20, /* libhdf5's caches, for each file */
};

struct fl_recorder {
    struct fl_sink sink;
    const struct fl_config *config;
    char directory[PATH_MAX];
    _Atomic unsigned kept;              /* the tracks that are copied for the last frames */
    _Atomic unsigned plain, compressed; /* and for the recording, in either way */
    _Atomic int picture;                /* that the recording had of its last frame */

    struct fl_monitor monitor;
    struct fl_recording *recording;
    int64_t since_ns;
    enum {
        AWAITING_FIRST, /* the first message that was received since then */
        TAKING_ALL,
        TAKING_OPEN_SUMS, /* and nothing after them, which would have their frames again */
    } phase;
    struct fl_entries memory;
};

static int check_directory(const char *path, bool may_be_missing, struct fl_error *error)
{
    char copy[PATH_MAX];
    snprintf(copy, sizeof copy, "%s", path);
    const char *nearest = copy;
    struct stat status;
    int rc;
    while ((rc = stat(nearest, &status)) < 0 && errno == ENOENT && may_be_missing &&
           nearest == copy)
        nearest = dirname(copy);

    if (rc == 0 && !S_ISDIR(status.st_mode))
        return fl_fail(error, -ENOTDIR, "%s is no directory", nearest);
    if (rc < 0 || eaccess(nearest, W_OK | X_OK) < 0)
        return fl_fail(error, -EACCES, "cannot write to %s: %s", nearest, strerror(errno));
    return 0;
}

/* Links stay as they are: one may be pointed at the next disk between two recordings. */
static int make_absolute(char out[PATH_MAX], const char *path, struct fl_error *error)
{
    char here[PATH_MAX] = "";
    if (*path != '/' && !getcwd(here, sizeof here))
        return fl_fail(error, -ENOENT, "the working directory is unknown: %s", strerror(errno));
    struct fl_text text = fl_text_over(out, PATH_MAX);
    fl_text_add(&text, "%s%s%s", here, *here ? "/" : "", path);
    while (text.length > 1 && out[text.length - 1] == '/')
        out[--text.length] = '\0';
    return text.cut ? fl_fail(error, -ENAMETOOLONG, "the path is too long") : 0;
}

const char *fl_recorder_directory(const struct fl_recorder *recorder)
{
    return recorder->directory;
}

static void add_footprint(struct fl_sink *sink, struct fl_footprint *footprint)
{
    const struct fl_recorder *recorder = (struct fl_recorder *)sink;
    const size_t entry_bytes = footprint->frame_bytes + footprint->result_bytes;
    /* Beside what waits, each file has a frame being compressed, and one is being copied. */
    const size_t file = 3 * entry_bytes + LIBRARY_BYTES;
    const size_t backlog = FL_MAX((size_t)recorder->config->record_backlog, entry_bytes);
    /* The memory fills again while what it had is being saved. */
    const size_t last = (size_t)recorder->config->record_last;
    footprint->recording += backlog + file + (last ? 2 * FL_MAX(last, entry_bytes) + file : 0);
}

/* The last frames are kept plain, since any kind of recording may be made of them. */
static void note_tracks(struct fl_recorder *recorder)
{
    const struct fl_config *config = recorder->config;
    const unsigned kept = config->record_last ? fl_tracks_of(config->record_last_keeps) : 0;
    const struct fl_recording_form form = recorder->recording
                                              ? fl_recording_order(recorder->recording)->form
                                              : (struct fl_recording_form){0};
    const unsigned compressed = form.compression == FL_COMPRESSION_BSLZ4 ? form.tracks & ~kept : 0;
    recorder->kept = kept;
    recorder->picture = 0;
    recorder->plain = form.tracks & ~compressed;
    recorder->compressed = compressed;
}

void fl_recorder_set_recording(struct fl_recorder *recorder, struct fl_recording *recording)
{
    fl_monitor_enter(&recorder->monitor);
    struct fl_recording *last = recorder->recording;
    recorder->recording = recording ? fl_recording_hold(recording) : NULL;
    recorder->since_ns = fl_now_ns();
    recorder->phase = AWAITING_FIRST;
    note_tracks(recorder);
    fl_monitor_leave(&recorder->monitor);
    fl_recording_release(last);
}

/* The newest frame stays however large it is, and so does the end after it. */
static bool is_least(const struct fl_entries *memory)
{
    return memory->first == memory->last ||
           (memory->frames == 1 && memory->first->next == memory->last &&
            memory->first->entry->settings);
}

static void remember(struct fl_recorder *recorder, struct fl_entry *entry)
{
    struct fl_entries *memory = &recorder->memory;
    fl_monitor_enter(&recorder->monitor);
    /* Or a recording would have a gap that nothing tells of. */
    if (!entry || !fl_entries_add(memory, entry))
        fl_entries_clear(memory);
    while (memory->bytes > (size_t)recorder->config->record_last && !is_least(memory))
        fl_entries_drop_first(memory);
    fl_monitor_leave(&recorder->monitor);
}

/* Returns the picture that stands for the results in the recording, or ends that and returns -1. */
static int picture_for(struct fl_recording *recording, const struct fl_delivery *delivery)
{
    const char *tap = fl_recording_order(recording)->tap;
    if (!*tap || !delivery->record)
        return 0;
    const struct fl_recipe *recipe = delivery->message->task.plan->program->recipe;
    if (recipe->recorded_tap.picture && strcmp(recipe->recorded_tap.name, tap) == 0)
        return recipe->recorded_tap.picture;
    struct fl_error error;
    fl_error_set(&error, "a frame's chain lacks the tap %s", tap);
    fl_recording_fail(recording, -EINVAL, &error);
    return -1;
}

/* Inside the monitor. */
static bool is_for_recording(const struct fl_recorder *recorder, const struct fl_delivery *delivery)
{
    const bool is_of_its_time = delivery->message->received_ns >= recorder->since_ns;
    if (delivery->is_interim || recorder->phase == AWAITING_FIRST)
        return is_of_its_time;
    return recorder->phase == TAKING_ALL;
}

static bool put(struct fl_sink *sink, const struct fl_delivery *delivery)
{
    struct fl_recorder *recorder = (struct fl_recorder *)sink;
    const unsigned present = ~fl_delivery_absent_tracks(delivery);
    const unsigned kept = delivery->is_interim ? 0 : recorder->kept & present;
    if (!kept && !recorder->plain && !recorder->compressed)
        return true;
    struct fl_recording *recording = NULL;

    fl_monitor_enter(&recorder->monitor);
    if (recorder->recording && is_for_recording(recorder, delivery)) {
        recording = fl_recording_hold(recorder->recording);
        recorder->phase = delivery->is_interim ? TAKING_OPEN_SUMS : TAKING_ALL;
    }
    const unsigned compressed = recorder->compressed;
    fl_monitor_leave(&recorder->monitor);

    const unsigned tracks = recording ? fl_recording_order(recording)->form.tracks & present : 0;
    const int picture = tracks ? picture_for(recording, delivery) : 0;
    if (picture > 0)
        recorder->picture = picture;

    /* One copy serves both, unless the recording is of a tap. */
    const unsigned shared = kept | (picture ? 0 : tracks);
    struct fl_entry *entry = shared ? fl_entry_create(delivery, shared, compressed, 0) : NULL;
    if (kept)
        remember(recorder, entry);
    if (picture > 0) {
        fl_entry_release(entry);
        entry = fl_entry_create(delivery, tracks, compressed, picture);
    }
    if (tracks && picture >= 0)
        fl_recording_put(recording, entry);
    fl_entry_release(entry);
    fl_recording_release(recording);
    return true;
}

static bool is_frame_of(const struct fl_entry *entry, unsigned tracks)
{
    return entry->settings && tracks & ~entry->recorded.absent_tracks;
}

bool fl_recorder_last_frames(struct fl_recorder *recorder, int64_t frames, unsigned tracks,
                             struct fl_entries *entries)
{
    bool whole = true;
    fl_monitor_enter(&recorder->monitor);
    int64_t left = 0;
    for (const struct fl_entry_link *link = recorder->memory.first; link; link = link->next)
        left += is_frame_of(link->entry, tracks);
    for (struct fl_entry_link *link = recorder->memory.first; whole && link; link = link->next) {
        const bool is_frame = is_frame_of(link->entry, tracks);
        if (is_frame ? left <= frames : entries->first && !link->entry->settings)
            whole = fl_entries_add(entries, link->entry);
        left -= is_frame;
    }
    fl_monitor_leave(&recorder->monitor);
    return whole;
}

struct fl_entries fl_recorder_memory(struct fl_recorder *recorder)
{
    fl_monitor_enter(&recorder->monitor);
    const struct fl_entries memory = recorder->memory;
    fl_monitor_leave(&recorder->monitor);
    return memory;
}

static unsigned images_of(unsigned tracks, int picture)
{
    return (tracks >> FL_TRACK_RESULTS & 1) << picture | (tracks >> FL_TRACK_RAW & 1)
                                                             << FL_IMAGE_RAW;
}

static void add_demand(struct fl_sink *sink, int64_t seq, struct fl_demand *demand)
{
    (void)seq;
    const struct fl_recorder *recorder = (struct fl_recorder *)sink;
    demand->images[FL_CODEC_NONE] |=
        images_of(recorder->kept, 0) | images_of(recorder->plain, recorder->picture);
    demand->images[FL_CODEC_BSLZ4] |= images_of(recorder->compressed, recorder->picture);
}

int fl_recorder_create(struct fl_recorder **out, const struct fl_config *config,
                       struct fl_sinks *sinks, struct fl_error *error)
{
    if (!config->record_dir)
        return 0;
    struct fl_recorder *recorder = *out = calloc(1, sizeof *recorder);
    if (!recorder)
        return fl_fail(error, -ENOMEM, "no memory for the recorder");
    recorder->sink = (struct fl_sink){put, NULL, add_demand, add_footprint, .is_storage = true};
    recorder->sink.most.images[FL_CODEC_BSLZ4] = images_of(~0U, 0);
    fl_sinks_add(sinks, &recorder->sink);
    recorder->config = config;
    note_tracks(recorder);
    fl_monitor_init(&recorder->monitor, false);

    int rc = config->check ? 0 : fl_make_directories(config->record_dir, 0770, error);
    if (rc == 0)
        rc = check_directory(config->record_dir, config->check, error);
    if (rc == 0)
        rc = make_absolute(recorder->directory, config->record_dir, error);
    return rc < 0 ? fl_fail_in(error, rc, "--record-dir") : 0;
}

void fl_recorder_destroy(struct fl_recorder *recorder)
{
    if (!recorder)
        return;
    fl_entries_clear(&recorder->memory);
    fl_monitor_destroy(&recorder->monitor);
    free(recorder);
}
