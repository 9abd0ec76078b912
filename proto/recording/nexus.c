/* A recording as HDF5, in the manner of NeXus. */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/common.h"
#include "proto/recording/chunk.h"
#include "proto/recording/driver.h"
#include "proto/recording/nxmx.h"
#include "proto/recording/objects.h"
#include "proto/recording/table.h"
#include "proto/recording/writer.h"

/** reference: formats Recordings in HDF5
 *
 * [`fluorod-ctl record`](commands.md#record) writes HDF5 files by default. Groups carry their
 * `NX_class`, so NeXus viewers find the images through `default` and `signal`. Reading needs
 * libhdf5 1.10.1 or later.
 *
 * ```python
 * import h5py, hdf5plugin  # the second is needed only for bslz4
 *
 * with h5py.File("knee.h5") as file:
 *     results, means = file["entry/data/data"][()], file["entry/stats/mean"][()]
 * ```
 *
 * This is version 2 of the format. Later releases may add to it, and raise the version only if they
 * change something that is described here. Files of version 1 lack [NXmx](#nxmx) and sums, and open
 * as they are.
 *
 * | Path | Contents |
 * |---|---|
 * | `/` | The attributes `format` (`fluorod recording`), `format_version`, `creator` and `creator_version`, and `lost`, the number of frames that the recording lacks. |
 * | `/entry/data/data` | The results, as frames x height x width, with one chunk for each frame. If pixels can be without data, the attribute `invalid` gives their value. |
 * | `/entry/raw/data` | The raw frames, in the same form. |
 * | `/entry/frames/` | One dataset for each column in the next table, with one row for each frame. |
 * | `/entry/raw_frames/` | Only with both [sums](stages.md#sum) and their raw frames: the same for the raw frames, while `frames/` is for the sums. `ends/` then has `raw_position` too, and a count of the recording's frames includes both kinds. |
 * | `/entry/stats/NAME` | One dataset for each number or flag in the results' `stats`, as float64. It is NaN for a frame that lacks the figure. |
 * | `/entry/ends/` | One row for each end of a series: its `header`, and its `position`, which is the number of frames in the entry before it. |
 * | `/entry/settings/` | One row for each `generation` and mode that produced a frame: its `set`, its `chain`, its [`description`](#settings-in-a-recording), and the name of its `calibration`, which is empty if there was neither a reference nor a set. |
 * | `/entry/calibration/NAME` | The bytes of a calibration set. Read them with `numpy.load(io.BytesIO(dataset[()]))`, or save them for `fluorod-ctl sets import`. It is a link if an earlier entry has them. |
 * | `/entry/start_time`, `/entry/end_time` | When the first and the last frame arrived, in ISO 8601. The end time is missing if the daemon died. |
 * | `/entry/error` | The error that ended the recording, if one did. |
 *
 * | Column in `frames/` | Meaning |
 * |---|---|
 * | `frame`, `time_ns` | The sender's frame number and time, or -1 if it gave none. |
 * | `received_ns` | When the daemon received the frame, in nanoseconds since 1970. |
 * | `seq`, `generation`, `clipped`, `non_finite` | The same as in the [result's header](protocol.md). |
 * | `set`, `settings` | The name of its calibration set, or empty; and its row in `settings/`. Files of fluorod 0.1.0 lack these two, and have one row there for each `generation`. |
 * | `summed`, `last_frame` | How many frames the image holds, and the number of the last. |
 * | `lost` | How many frame numbers were skipped just before this frame. |
 * | `remembered` | What the stages knew of this source and mode: 0 for nothing, as after `forget`; 1 for at most the images that outlast a series; 2 for earlier frames of this series. |
 * | `header` | The result's whole header as JSON, including `series`, `meta`, `stats` and `timing`. |
 * | `raw_header` | Only with raw frames: the header with which to send this frame again. |
 *
 * When the shape or the type of the images changes, or their `detector`, the recording continues in
 * `/entry_2`,
 * `/entry_3` and so on. Each entry is complete in itself. A dataset is created with its first row,
 * so a recording without frames has only groups. If the daemon was killed, the columns may have a
 * few more rows than there are images.
 */

enum {
    /* Room on the disk for all that the library may add before the file is whole: a chunk and some
     * nodes for each column, or a new entry. */
    SPARE_BYTES = 192 << 10,
    NXMX_BYTES = 256 << 10, /* and for its description of the experiment, but the mask */
    SET_CHUNK_BYTES = 64 << 10,
};

enum {
    FRAMES,
    STATS,
    ENDS,
    SETTINGS,
    RAW_FRAMES, /* only in an entry that has both sums and their frames */
    TABLES
};

static const char *const table_names[TABLES] = {"frames", "stats", "ends", "settings",
                                                "raw_frames"};
static const char *const track_names[FL_TRACKS] = {"data", "raw"};
static const char *const number_names[FL_RECORDED_NUMBERS] = {
    "frame",   "time_ns",    "received_ns", "seq",        "generation", "lost",
    "clipped", "non_finite", "summed",      "last_frame", "remembered"};

/* Frames that follow each other and have the same shapes, types and experiment. */
struct entry {
    hid_t group, calibrations, stacks[FL_TRACKS], stack_groups[FL_TRACKS];
    struct fl_table tables[TABLES];
    struct fl_recorded_image like[FL_TRACKS];
    bool is_split; /* each frame has an image in only one of the two tracks */
    hsize_t frames, images[FL_TRACKS];
    struct fl_nxmx nxmx;
    struct {
        int64_t id, row;
    } settings[FL_MAX_RECORDED_MODES]; /* that its table has */
    int64_t settings_rows;
    int64_t last_ns;
};

struct nexus {
    struct fl_writer writer;
    struct fl_recording_form form;
    struct fl_staged staged;
    hid_t file;
    struct entry entry;
    int64_t entries, frames, committed;
    int64_t lost; /* as the file says */
    struct stored_set {
        char name[FL_MAX_CALIBRATION_NAME];
        int64_t entry; /* that has its bytes */
    } sets[FL_MAX_RECORDED_MODES];
    struct fl_chunk chunks[FL_TRACKS]; /* of the frame in hand */
};

static bool has_track(const struct nexus *nexus, int track)
{
    return nexus->form.tracks >> track & 1;
}

static bool takes(const struct nexus *nexus, const struct fl_recorded_frame *recorded, int track)
{
    return has_track(nexus, track) && !(recorded->absent_tracks >> track & 1);
}

/* The one that `frames/`, `stats/` and NXmx describe. */
static enum fl_track main_track(const struct nexus *nexus)
{
    return has_track(nexus, FL_TRACK_RESULTS) ? FL_TRACK_RESULTS : FL_TRACK_RAW;
}

static bool splits(const struct nexus *nexus, const struct fl_recorded_frame *recorded)
{
    return nexus->form.tracks & recorded->absent_tracks;
}

/* What the library has half done must never be published. It meets no error of the disk. */
static int check_call(struct nexus *nexus, bool done, struct fl_error *error)
{
    if (!done && !nexus->staged.failure)
        nexus->staged.failure = ENOMEM;
    return fl_staged_check(&nexus->staged, error);
}

static int reserve(struct nexus *nexus, size_t bytes, struct fl_error *error)
{
    /* A string may take twice its length, since none is split between pages. */
    for (int i = 0; i < TABLES; i++)
        bytes += 2 * nexus->entry.tables[i].text_bytes;
    return fl_staged_reserve(&nexus->staged, bytes + SPARE_BYTES, error);
}

struct entry_name {
    char text[32];
};

static struct entry_name entry_name(int64_t number)
{
    struct entry_name name = {"entry"};
    if (number > 1)
        snprintf(name.text, sizeof name.text, "entry_%" PRId64, number);
    return name;
}

static bool begin_entry(struct nexus *nexus)
{
    struct entry *entry = &nexus->entry;
    *entry =
        (struct entry){fl_group_create(nexus->file, entry_name(++nexus->entries).text, "NXentry")};

    bool done = fl_field_put_text(entry->group, "program_name", "fluorod") &&
                fl_attribute_put_text(entry->group, "default", track_names[main_track(nexus)]);
    /* The images before their columns, here and below: the driver then publishes them last. */
    for (int track = 0; track < FL_TRACKS; track++) {
        if (!has_track(nexus, track))
            continue;
        entry->stack_groups[track] = fl_group_create(entry->group, track_names[track], "NXdata");
        done &= fl_attribute_put_text(entry->stack_groups[track], "signal", "data");
    }
    for (int i = 0; i < RAW_FRAMES; i++) {
        entry->tables[i].group = fl_group_create(entry->group, table_names[i], "NXcollection");
        done &= entry->tables[i].group >= 0;
    }
    entry->calibrations = fl_group_create(entry->group, "calibration", "NXcollection");
    return done && entry->calibrations >= 0;
}

static bool flush(struct nexus *nexus)
{
    bool done = nexus->lost == nexus->writer.lost ||
                fl_attribute_change(nexus->file, "lost", H5T_NATIVE_INT64, &nexus->writer.lost);
    nexus->lost = nexus->writer.lost;
    for (int i = 0; i < TABLES; i++)
        done &= fl_table_flush(&nexus->entry.tables[i]);
    return done && fl_nxmx_flush(&nexus->entry.nxmx) && H5Fflush(nexus->file, H5F_SCOPE_LOCAL) >= 0;
}

static int publish(struct nexus *nexus, bool flushed, struct fl_error *error)
{
    int rc = check_call(nexus, flushed, error);
    if (rc == 0)
        rc = fl_staged_publish(&nexus->staged, error);
    if (rc == 0)
        nexus->committed = nexus->frames;
    return rc;
}

/* Its tables must have been flushed. */
static bool end_entry(struct entry *entry)
{
    const bool done = !entry->frames || fl_field_put_time(entry->group, "end_time", entry->last_ns);
    for (int i = 0; i < TABLES; i++)
        fl_table_close(&entry->tables[i]);
    for (int track = 0; track < FL_TRACKS; track++) {
        fl_hdf5_release(entry->stacks[track]);
        fl_hdf5_release(entry->stack_groups[track]);
    }
    fl_nxmx_close(&entry->nxmx);
    fl_hdf5_release(entry->calibrations);
    fl_hdf5_release(entry->group);
    return done;
}

static hid_t pixel_type(enum fl_dtype dtype)
{
    const hid_t types[FL_DTYPE_COUNT] = {
        [FL_UINT8] = H5T_NATIVE_UINT8,   [FL_UINT16] = H5T_NATIVE_UINT16,
        [FL_UINT32] = H5T_NATIVE_UINT32, [FL_INT16] = H5T_NATIVE_INT16,
        [FL_INT32] = H5T_NATIVE_INT32,   [FL_FLOAT32] = H5T_NATIVE_FLOAT,
    };
    return types[dtype];
}

static bool begin_stacks(struct nexus *nexus, const struct fl_recorded_frame *recorded)
{
    struct entry *entry = &nexus->entry;
    bool done =
        fl_field_put_time(entry->group, "start_time", recorded->numbers[FL_RECORDED_RECEIVED_NS]);
    for (int track = 0; track < FL_TRACKS; track++) {
        if (!has_track(nexus, track))
            continue;
        const struct fl_recorded_image *image = &recorded->images[track];
        const hsize_t chunk[] = {1, image->shape.height, image->shape.width};
        const hid_t creation = H5Pcreate(H5P_DATASET_CREATE);
        done &= fl_chunk_set_filters(creation, nexus->form.compression, image->dtype);
        entry->like[track] = (struct fl_recorded_image){image->shape, image->dtype};
        entry->stacks[track] = fl_dataset_create(entry->stack_groups[track], "data",
                                                 pixel_type(image->dtype), 3, chunk, creation);
        done &= fl_attribute_put_text(entry->stacks[track], "interpretation", "image");
    }
    entry->is_split = splits(nexus, recorded);
    if (entry->is_split)
        entry->tables[RAW_FRAMES].group =
            fl_group_create(entry->group, table_names[RAW_FRAMES], "NXcollection");

    char path[1 + sizeof(struct entry_name)];
    snprintf(path, sizeof path, "/%s", entry_name(nexus->entries).text);
    return done && fl_nxmx_begin(&entry->nxmx, entry->group, path, recorded, main_track(nexus),
                                 nexus->form.pixel_mm);
}

static bool fits_entry(const struct nexus *nexus, const struct fl_recorded_frame *recorded)
{
    if (!nexus->entry.frames)
        return true;
    bool fits = splits(nexus, recorded) == nexus->entry.is_split &&
                fl_nxmx_fits(&nexus->entry.nxmx, recorded, main_track(nexus));
    for (int track = 0; track < FL_TRACKS; track++) {
        const struct fl_recorded_image *image = &recorded->images[track],
                                       *like = &nexus->entry.like[track];
        fits &= !has_track(nexus, track) ||
                (fl_shape_equal(image->shape, like->shape) && image->dtype == like->dtype);
    }
    return fits;
}

/* Once it is settled, or `now`. */
static int put_mask(struct nexus *nexus, bool now, struct fl_error *error)
{
    struct fl_chunk chunk;
    int rc = fl_nxmx_pack_mask(&nexus->entry.nxmx, now, &chunk)
                 ? 0
                 : fl_fail(error, -ENOMEM, "no memory to compress the pixel mask");
    if (rc == 0 && chunk.bytes)
        rc = reserve(nexus, chunk.bytes, error);
    if (rc == 0 && chunk.bytes)
        rc = check_call(nexus, fl_nxmx_put_mask(&nexus->entry.nxmx, &chunk), error);
    free(chunk.buffer);
    return rc;
}

/* So that no frame of the new entry is in the file before the last of the old one. */
static int change_entry(struct nexus *nexus, struct fl_error *error)
{
    FL_TRY(put_mask(nexus, true, error));
    FL_TRY(publish(nexus, flush(nexus), error));
    const bool ended = end_entry(&nexus->entry);
    return check_call(nexus, begin_entry(nexus) && ended, error);
}

/* A stream into a dataset of bytes, which spares a copy of the whole set. */
struct set_stream {
    struct nexus *nexus;
    hid_t dataset;
    off64_t length;
    int rc;
    struct fl_error *error;
};

static ssize_t write_set(void *cookie, const char *bytes, size_t count)
{
    struct set_stream *set = cookie;
    if (set->rc == 0)
        set->rc = reserve(set->nexus, count + count / 64, set->error);
    if (set->rc == 0)
        set->rc =
            check_call(set->nexus,
                       fl_dataset_append(set->dataset, set->length, count, H5T_NATIVE_UINT8, bytes),
                       set->error);
    set->length += (off64_t)count;
    return set->rc < 0 ? 0 : (ssize_t)count;
}

static int tell_set(void *cookie, off64_t *offset, int whence)
{
    const bool moves = *offset || whence != SEEK_CUR;
    *offset = ((const struct set_stream *)cookie)->length;
    return moves ? -1 : 0;
}

static int put_calibration(struct nexus *nexus, const char *name,
                           const struct fl_recorded_settings *settings, struct fl_error *error)
{
    struct set_stream set = {nexus, .error = error};
    set.dataset = fl_dataset_create(nexus->entry.calibrations, name, H5T_NATIVE_UINT8, 1,
                                    &(hsize_t){SET_CHUNK_BYTES}, H5Pcreate(H5P_DATASET_CREATE));
    FILE *stream = fopencookie(&set, "w", (cookie_io_functions_t){NULL, write_set, tell_set});
    bool done = stream && settings->calibration(stream, settings->context);
    done &= stream && fclose(stream) == 0;
    fl_hdf5_release(set.dataset);
    return set.rc < 0 ? set.rc : check_call(nexus, done, error);
}

/* Modes of two shapes in turn begin an entry with each frame, so a set is stored only once. */
static int provide_calibration(struct nexus *nexus, const struct fl_recorded_settings *settings,
                               struct fl_error *error)
{
    const char *name = settings->calibration_name;
    struct stored_set *stored = &nexus->sets[settings->place];
    if (!*name || H5Lexists(nexus->entry.calibrations, name, H5P_DEFAULT) > 0)
        return 0;
    if (strcmp(stored->name, name) != 0) {
        *stored = (struct stored_set){.entry = nexus->entries};
        snprintf(stored->name, sizeof stored->name, "%s", name);
        return put_calibration(nexus, name, settings, error);
    }
    char path[sizeof(struct entry_name) + sizeof "//calibration/" + FL_MAX_CALIBRATION_NAME];
    snprintf(path, sizeof path, "/%s/calibration/%s", entry_name(stored->entry).text, stored->name);
    return check_call(
        nexus, H5Lcreate_soft(path, nexus->entry.calibrations, name, H5P_DEFAULT, H5P_DEFAULT) >= 0,
        error);
}

static int put_settings(struct nexus *nexus, const struct fl_recorded_settings *settings,
                        struct fl_error *error)
{
    struct entry *entry = &nexus->entry;
    FL_TRY(provide_calibration(nexus, settings, error));
    FL_TRY(reserve(nexus, 4 * strlen(settings->description), error));
    entry->settings[settings->place].id = settings->id;
    entry->settings[settings->place].row = entry->settings_rows++;

    struct fl_table *table = &entry->tables[SETTINGS];
    const bool done = fl_table_set_integer(table, "generation", settings->generation) &&
                      fl_table_set_text(table, "chain", settings->chain) &&
                      fl_table_set_text(table, "set", settings->set) &&
                      fl_table_set_text(table, "calibration", settings->calibration_name) &&
                      fl_table_set_text(table, "description", settings->description);
    return check_call(nexus, done && fl_table_end_row(table), error);
}

static bool put_chunk(hid_t stack, hsize_t index, const struct fl_chunk *chunk)
{
    const hsize_t place[] = {index, 0, 0};
    return fl_dataset_append(stack, index, 1, H5I_INVALID_HID, NULL) &&
           H5Dwrite_chunk(stack, H5P_DEFAULT, 0, place, chunk->bytes, chunk->data) >= 0;
}

/* With the entry's first image that can have pixels without data. */
static bool name_invalid(struct entry *entry, int track, const struct fl_recorded_image *image)
{
    if (!image->has_invalid || entry->like[track].has_invalid)
        return true;
    entry->like[track].has_invalid = true;
    const int64_t value = (int64_t)fl_dtype_ones(image->dtype);
    return fl_attribute_put(entry->stacks[track], "invalid", H5T_NATIVE_INT64, &value);
}

static bool put_row(struct nexus *nexus, struct fl_table *table,
                    const struct fl_recorded_frame *recorded,
                    const struct fl_recorded_settings *settings)
{
    bool done = true;
    for (int i = 0; done && i < FL_RECORDED_NUMBERS; i++)
        done = fl_table_set_integer(table, number_names[i], recorded->numbers[i]);
    return done &&
           fl_table_set_integer(table, "settings", nexus->entry.settings[settings->place].row) &&
           fl_table_set_text(table, "set", settings->set) &&
           fl_table_set_text(table, "header", recorded->images[FL_TRACK_RESULTS].header) &&
           (!takes(nexus, recorded, FL_TRACK_RAW) ||
            fl_table_set_text(table, "raw_header", recorded->images[FL_TRACK_RAW].header)) &&
           fl_table_end_row(table);
}

static bool put_frame(struct nexus *nexus, const struct fl_recorded_frame *recorded,
                      const struct fl_recorded_settings *settings)
{
    struct entry *entry = &nexus->entry;
    struct fl_table *stats = &entry->tables[STATS];
    bool done = true;
    for (int track = 0; done && track < FL_TRACKS; track++)
        done = !takes(nexus, recorded, track) ||
               (name_invalid(entry, track, &recorded->images[track]) &&
                put_chunk(entry->stacks[track], entry->images[track]++, &nexus->chunks[track]));
    entry->last_ns = recorded->numbers[FL_RECORDED_RECEIVED_NS];
    entry->frames++;
    nexus->frames++;
    if (!takes(nexus, recorded, main_track(nexus)))
        return done && put_row(nexus, &entry->tables[RAW_FRAMES], recorded, settings);

    for (int i = 0; done && i < recorded->figure_count; i++)
        done = fl_table_set_number(stats, recorded->figures[i].name, recorded->figures[i].value);
    return done && put_row(nexus, &entry->tables[FRAMES], recorded, settings) &&
           fl_table_end_row(stats) && fl_nxmx_add(&entry->nxmx, recorded, main_track(nexus));
}

static int add_frame(struct fl_writer *writer, const struct fl_recorded_frame *recorded,
                     const struct fl_recorded_settings *settings, struct fl_error *error)
{
    struct nexus *nexus = (struct nexus *)writer;
    size_t bytes = 2 * strlen(recorded->images[FL_TRACK_RESULTS].header);
    for (int track = 0; track < FL_TRACKS; track++) {
        if (!takes(nexus, recorded, track))
            continue;
        if (!fl_chunk_fill(&nexus->chunks[track], &recorded->images[track],
                           nexus->form.compression))
            return fl_fail(error, -ENOMEM, "no memory to compress a frame");
        bytes += nexus->chunks[track].bytes + 2 * strlen(recorded->images[track].header);
    }

    fl_hdf5_enter();
    int rc = reserve(nexus, bytes + (recorded->experiment.detector ? NXMX_BYTES : 0), error);
    if (rc == 0 && !fits_entry(nexus, recorded))
        rc = change_entry(nexus, error);
    if (rc == 0 && !nexus->entry.frames)
        rc = check_call(nexus, begin_stacks(nexus, recorded), error);
    if (rc == 0 && settings->id != nexus->entry.settings[settings->place].id)
        rc = put_settings(nexus, settings, error);
    if (rc == 0) /* again, since the settings may have used it up */
        rc = reserve(nexus, bytes, error);
    if (rc == 0)
        rc = check_call(nexus, put_frame(nexus, recorded, settings), error);
    if (rc == 0)
        rc = put_mask(nexus, false, error);
    fl_hdf5_leave();
    return rc;
}

static int add_end(struct fl_writer *writer, const char *header, struct fl_error *error)
{
    struct nexus *nexus = (struct nexus *)writer;
    struct entry *entry = &nexus->entry;
    struct fl_table *ends = &entry->tables[ENDS];
    entry->nxmx.has_ended = true;
    fl_hdf5_enter();
    int rc = reserve(nexus, 2 * strlen(header), error);
    if (rc == 0)
        rc = check_call(
            nexus,
            fl_table_set_integer(ends, "position", (int64_t)entry->images[main_track(nexus)]) &&
                (!entry->is_split || fl_table_set_integer(ends, "raw_position",
                                                          (int64_t)entry->images[FL_TRACK_RAW])) &&
                fl_table_set_text(ends, "header", header) && fl_table_end_row(ends),
            error);
    fl_hdf5_leave();
    return rc;
}

static int commit(struct fl_writer *writer, struct fl_error *error)
{
    struct nexus *nexus = (struct nexus *)writer;
    fl_hdf5_enter();
    const bool flushed = flush(nexus);
    fl_hdf5_leave();
    return publish(nexus, flushed, error);
}

static bool close_file(struct nexus *nexus, const char *trouble)
{
    fl_hdf5_enter();
    bool done = !trouble || fl_field_put_text(nexus->entry.group, "error", trouble);
    done &= end_entry(&nexus->entry);
    done &= H5Fclose(nexus->file) >= 0;
    fl_hdf5_leave();
    return done;
}

static int close_writer(struct fl_writer *writer, const char *trouble, int64_t *frames,
                        struct fl_error *error)
{
    struct nexus *nexus = (struct nexus *)writer;
    fl_hdf5_enter();
    const int masked = put_mask(nexus, true, error);
    fl_hdf5_leave();
    /* A failure stays, so the last call tells of it. `end_time` appears after all frames. */
    commit(writer, NULL);
    publish(nexus, close_file(nexus, trouble), NULL);
    const int rc = fl_staged_close(&nexus->staged, error);
    *frames = nexus->committed;
    for (int track = 0; track < FL_TRACKS; track++)
        free(nexus->chunks[track].buffer);
    free(nexus);
    return rc < 0 ? rc : masked;
}

static bool begin_file(struct nexus *nexus)
{
    const int32_t version = FL_HDF5_RECORDING_VERSION;
    const hid_t file = nexus->file = fl_driver_create_file(&nexus->staged);
    return fl_attribute_put_text(file, "NX_class", "NXroot") &&
           fl_attribute_put_text(file, "default", "entry") &&
           fl_attribute_put_text(file, "creator", "fluorod") &&
           fl_attribute_put_text(file, "creator_version", FL_VERSION) &&
           fl_attribute_put_text(file, "format", "fluorod recording") &&
           fl_attribute_put(file, "format_version", H5T_NATIVE_INT32, &version) &&
           fl_attribute_put(file, "lost", H5T_NATIVE_INT64, &nexus->lost) && begin_entry(nexus) &&
           flush(nexus);
}

int fl_nexus_open(struct fl_writer **out, const char *path, struct fl_recording_form form,
                  struct fl_error *error)
{
    struct nexus *nexus = malloc(sizeof *nexus);
    if (!nexus)
        return fl_fail(error, -ENOMEM, "no memory for the recording");
    *nexus = (struct nexus){{add_frame, add_end, commit, close_writer}, form};
    int rc = fl_staged_create(&nexus->staged, path, error);
    if (rc < 0) {
        free(nexus);
        return rc;
    }

    fl_hdf5_enter();
    const bool begun = begin_file(nexus);
    fl_hdf5_leave();
    rc = reserve(nexus, 0, error);
    if (rc == 0)
        rc = publish(nexus, begun, error);
    if (rc < 0) {
        close_file(nexus, NULL);
        fl_staged_remove(&nexus->staged);
        free(nexus);
        return rc;
    }
    *out = &nexus->writer;
    return 0;
}
