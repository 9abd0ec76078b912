#include "proto/recording/nxmx.h"

#include <math.h>
#include <string.h>

#include "base/common.h"
#include "proto/recording/objects.h"

/** reference: formats NXmx
 *
 * If the frames have a [`detector`](protocol.md#what-a-detector-announces), as those of a DECTRIS
 * stream do, an HDF5 recording describes the experiment in the groups below. Given the wavelength,
 * the distance, the beam's centre and the pixel size, the entry has the `definition` NXmx, and
 * crystallography software opens it. Each series then has an entry of its own.
 *
 * | Path in the entry | Contents |
 * |---|---|
 * | `instrument/beam` | `incident_wavelength` and `incident_energy`. |
 * | `instrument/detector` | `distance`, `beam_center_x` and `_y`, `x_` and `y_pixel_size`, `saturation_value`, `count_time`, `frame_time`, the sensor, and what else was announced. |
 * | `instrument/detector/module`, `transformations` | The same geometry as a chain of transformations, with `two_theta` if that is not 0. |
 * | `instrument/detector/pixel_mask` | 0 for a good pixel. |
 * | `sample/transformations` | The goniometer. An axis that turns has an angle for each image, which goes by the frame's number and so stays right after a loss. |
 * | `sample/name`, `instrument/name`, `source/name` | The announced `sample`, `instrument` and `facility`, or `unknown`. |
 *
 * All of it describes the results, or the raw frames if only those are recorded. So the geometry
 * and the mask follow `crop`, `bin`, `flip` and `rotate`, and the times, angles and saturation
 * follow `sum`. After a stage that moves pixels in another way, the entry has no geometry.
 *
 * The mask is the detector's own, with bit 8 added where the chain masks a pixel. A DECTRIS
 * detector sends its mask only if `header_detail` is `all`. Without it, and after `bin`, the mask
 * has the pixels that are without data in each of the first four complete images: bit 0 in a line
 * across the image, and bit 1 elsewhere. It is then written only after those images.
 *
 * A pixel that lacks data in only some images, as when a module dies, lies outside the range from
 * `underload_value`, which is 0, to `saturation_value`. Images with negative values, such as keV,
 * have no `underload_value`, so there only the attribute `invalid` tells.
 *
 * `saturation_value` is the detector's, or the highest count below a lower `--saturation`. After
 * [`sum`](stages.md#sum) it is that times the frames of a sum, and a pixel that was saturated in
 * any of them lies above it. A sender of your own gives `saturated_from` in its headers for that.
 *
 * No detector says which way an axis points. Unless it has a `vector`, `chi` is along the beam and
 * any other along the rows, (-1, 0, 0). `phi` sits on `chi`, that on `kappa`, and that on `omega`.
 * The frames of several sources share an entry, which describes the first, so record one channel
 * for crystallography.
 */

#define HC_EV_ANGSTROM 12398.419843320026

/* What the fields are made of. */
struct facts {
    const json_t *said;
    const struct fl_recorded_frame *recorded;
    const struct fl_recorded_image *image;
    int64_t frames; /* in an image */
    const char *path;
};

/* NaN if it is none. */
static double number(const json_t *object, const char *key)
{
    const json_t *value = json_object_get(object, key);
    return json_is_number(value) ? json_number_value(value) : NAN;
}

static bool put_known(hid_t group, const char *name, double value, const char *units)
{
    return !isfinite(value) || fl_field_put_number(group, name, value, units);
}

static bool put_count(hid_t group, const char *name, double value)
{
    return !(fabs(value) < 0x1p62) ||
           fl_field_put_array(group, name, H5T_NATIVE_INT64, &(int64_t){(int64_t)value}, 0);
}

static bool put_name(hid_t group, const char *name, const json_t *value)
{
    return fl_field_put_text(group, name,
                             json_is_string(value) ? json_string_value(value) : "unknown");
}

static double wavelength_of(const json_t *said)
{
    const double given = number(said, "wavelength_angstrom");
    return isnan(given) ? HC_EV_ANGSTROM / number(said, "energy_ev") : given;
}

/* The detector in NeXus's frame, in metres: z along the beam, y up, and x to the left as the beam
 * goes. Whatever is not known is NaN. */
struct geometry {
    double distance, corner[3], fast[3], slow[3];
    struct fl_spot pixel, centre; /* the size of the image's pixels, and the beam in those */
};

static struct geometry geometry_of(const struct facts *facts)
{
    const struct fl_affine view = facts->image->view;
    const double area = fl_affine_area(view) != 0 ? fl_affine_area(view) : NAN;
    const struct fl_spot size = {number(facts->said, "pixel_size_x_m"),
                                 number(facts->said, "pixel_size_y_m")};
    const struct fl_spot beam = {number(facts->said, "beam_center_x") - view.origin.x,
                                 number(facts->said, "beam_center_y") - view.origin.y};
    const struct fl_spot fast = {-view.along.x * size.x, -view.along.y * size.y},
                         slow = {-view.down.x * size.x, -view.down.y * size.y};
    const bool is_sized = !isnan(area) && size.x > 0 && size.y > 0;
    const struct fl_spot pixel = {is_sized ? hypot(fast.x, fast.y) : NAN,
                                  is_sized ? hypot(slow.x, slow.y) : NAN};
    return (struct geometry){
        number(facts->said, "distance_m"),
        {beam.x * size.x, beam.y * size.y, 0},
        {fast.x / pixel.x + 0.0, fast.y / pixel.x + 0.0, 0},
        {slow.x / pixel.y + 0.0, slow.y / pixel.y + 0.0, 0},
        pixel,
        {(beam.x * view.down.y - beam.y * view.down.x) / area,
         (beam.y * view.along.x - beam.x * view.along.y) / area},
    };
}

static bool is_whole(const struct geometry *geometry)
{
    return isfinite(geometry->distance + geometry->pixel.x + geometry->pixel.y +
                    geometry->centre.x + geometry->centre.y);
}

/* `offset` may be NULL, for none. */
static bool put_translation(hid_t group, const char *name, double metres, const double vector[3],
                            const double *offset, const char *depends_on)
{
    const hid_t field = fl_field_create_number(group, name, metres, "m");
    const bool done = fl_transformation_describe(field, "translation", vector, depends_on) &&
                      fl_attribute_put_array(field, "offset", H5T_NATIVE_DOUBLE,
                                             offset ? offset : (double[3]){0}, 3) &&
                      fl_attribute_put_text(field, "offset_units", "m");
    fl_hdf5_release(field);
    return done;
}

static bool put_position(hid_t detector, const struct facts *facts, const struct geometry *geometry,
                         const char *path)
{
    const hid_t group = fl_group_create(detector, "transformations", "NXtransformations");
    const double two_theta =
        number(json_object_get(json_object_get(facts->said, "goniometer"), "two_theta"), "start");
    char arm[128] = ".";
    bool done = true;
    if (isfinite(two_theta) && two_theta != 0) {
        const hid_t field = fl_field_create_number(group, "two_theta", two_theta, "deg");
        done = fl_transformation_describe(field, "rotation", (double[]){-1, 0, 0}, ".");
        fl_hdf5_release(field);
        snprintf(arm, sizeof arm, "%s/instrument/detector/transformations/two_theta", facts->path);
    }
    done =
        done &&
        put_translation(group, "translation", geometry->distance, (double[]){0, 0, 1}, NULL, arm) &&
        fl_field_put_text(detector, "depends_on", path);
    fl_hdf5_release(group);
    return done;
}

static bool put_module(hid_t detector, const struct facts *facts, const struct geometry *geometry)
{
    char position[128], corner[128];
    snprintf(position, sizeof position, "%s/instrument/detector/transformations/translation",
             facts->path);
    snprintf(corner, sizeof corner, "%s/instrument/detector/module/module_offset", facts->path);
    const int32_t origin[2] = {0}, size[] = {facts->image->shape.height, facts->image->shape.width};

    const hid_t module = fl_group_create(detector, "module", "NXdetector_module");
    const bool done = put_position(detector, facts, geometry, position) &&
                      fl_field_put_array(module, "data_origin", H5T_NATIVE_INT32, origin, 2) &&
                      fl_field_put_array(module, "data_size", H5T_NATIVE_INT32, size, 2) &&
                      put_translation(module, "module_offset", 0, (double[]){1, 0, 0},
                                      geometry->corner, position) &&
                      put_translation(module, "fast_pixel_direction", geometry->pixel.x,
                                      geometry->fast, NULL, corner) &&
                      put_translation(module, "slow_pixel_direction", geometry->pixel.y,
                                      geometry->slow, NULL, corner);
    fl_hdf5_release(module);
    return done;
}

/* In an unsigned type, the marker of a pixel without data lies above the saturation, and so does
 * the value next to it, to which counts are clipped. */
static bool put_range(hid_t detector, const struct facts *facts)
{
    const struct fl_recorded_image *image = facts->image;
    const struct fl_experiment *experiment = &facts->recorded->experiment;
    double highest = number(facts->said, "saturation_value");
    if (experiment->highest_count > 0)
        highest = fmin(highest, experiment->highest_count);
    highest *= (double)facts->frames;
    if (image->dtype != FL_FLOAT32)
        highest = fmin(highest, fl_dtype_max(image->dtype) - 1 - image->has_invalid);
    return put_count(detector, "saturation_value", highest) &&
           put_count(detector, "bit_depth_image", 8.0 * (double)fl_dtype_size(image->dtype)) &&
           put_count(detector, "bit_depth_readout", number(facts->said, "bit_depth_readout"));
}

static bool put_settings(hid_t detector, const struct facts *facts)
{
    static const char *const flags[] = {"pixel_mask_applied", "flatfield_applied",
                                        "countrate_correction_applied"};
    static const char *const texts[] = {"description", "serial_number"};
    const json_t *said = facts->said, *thresholds = json_object_get(said, "threshold_ev");
    const double frames = (double)facts->frames;
    const char *channel = facts->recorded->experiment.source;
    const double threshold = json_is_object(thresholds) ? number(thresholds, channel ? channel : "")
                                                        : number(said, "threshold_ev");
    bool done =
        put_known(detector, "count_time", frames * number(said, "count_time_s"), "s") &&
        put_known(detector, "frame_time", frames * number(said, "frame_time_s"), "s") &&
        put_known(detector, "threshold_energy", threshold, "eV") &&
        put_name(detector, "sensor_material", json_object_get(said, "sensor_material")) &&
        fl_field_put_number(detector, "sensor_thickness", number(said, "sensor_thickness_m"), "m");
    for (size_t i = 0; done && i < FL_COUNT(flags); i++) {
        const json_t *flag = json_object_get(said, flags[i]);
        done = !json_is_boolean(flag) || fl_field_put_array(detector, flags[i], H5T_NATIVE_INT8,
                                                            &(int8_t){json_is_true(flag)}, 0);
    }
    for (size_t i = 0; done && i < FL_COUNT(texts); i++) {
        const json_t *text = json_object_get(said, texts[i]);
        done = !json_is_string(text) || put_name(detector, texts[i], text);
    }
    return done && put_range(detector, facts);
}

static bool put_geometry(hid_t detector, const struct facts *facts, const struct geometry *geometry)
{
    return put_known(detector, "x_pixel_size", geometry->pixel.x, "m") &&
           put_known(detector, "y_pixel_size", geometry->pixel.y, "m") &&
           put_known(detector, "beam_center_x", geometry->centre.x, "pixel") &&
           put_known(detector, "beam_center_y", geometry->centre.y, "pixel") &&
           put_known(detector, "distance", geometry->distance, "m") &&
           (!is_whole(geometry) || put_module(detector, facts, geometry));
}

static bool put_surroundings(struct fl_nxmx *nxmx, hid_t entry, hid_t instrument,
                             const struct facts *facts)
{
    const json_t *said = facts->said;
    const hid_t beam = fl_group_create(instrument, "beam", "NXbeam"),
                sample = fl_group_create(entry, "sample", "NXsample"),
                source = fl_group_create(entry, "source", "NXsource");
    char path[64];
    snprintf(path, sizeof path, "%s/sample", facts->path);
    const bool done = put_known(beam, "incident_wavelength", wavelength_of(said), "angstrom") &&
                      put_known(beam, "incident_energy", number(said, "energy_ev"), "eV") &&
                      put_name(instrument, "name", json_object_get(said, "instrument")) &&
                      put_name(source, "name", json_object_get(said, "facility")) &&
                      put_name(sample, "name", json_object_get(said, "sample")) &&
                      fl_goniometer_begin(&nxmx->goniometer, sample, path,
                                          json_object_get(said, "goniometer"), facts->frames);
    fl_hdf5_release(source);
    fl_hdf5_release(sample);
    fl_hdf5_release(beam);
    return done;
}

static bool put_definition(hid_t entry, const struct facts *facts)
{
    const double frame_s = number(facts->said, "frame_time_s");
    const double left_s = frame_s * (double)facts->recorded->experiment.frames_to_come;
    const int64_t left_ns = left_s > 0 && left_s < 1e8 ? (int64_t)(left_s * 1e9) : 0;
    return fl_field_put_text(entry, "definition", "NXmx") &&
           fl_field_put_time(entry, "end_time_estimated",
                             facts->recorded->numbers[FL_RECORDED_RECEIVED_NS] + left_ns);
}

bool fl_nxmx_begin(struct fl_nxmx *nxmx, hid_t entry, const char *path,
                   const struct fl_recorded_frame *recorded, enum fl_track track, double pixel_mm)
{
    const struct fl_experiment *experiment = &recorded->experiment;
    nxmx->view = recorded->images[track].view;
    nxmx->series = strdup(experiment->series ? experiment->series : "");
    nxmx->source = strdup(experiment->source ? experiment->source : "");
    nxmx->detector_text = experiment->detector ? strdup(experiment->detector) : NULL;
    if (!nxmx->series || !nxmx->source || (experiment->detector && !nxmx->detector_text))
        return false;
    if (!experiment->detector && pixel_mm == 0)
        return true;

    json_t *said = experiment->detector
                       ? json_loads(experiment->detector, JSON_DECODE_INT_AS_REAL, NULL)
                       : NULL;
    const int64_t frames = track == FL_TRACK_RAW ? 1 : FL_MAX(experiment->sum_frames, 1);
    const struct facts facts = {said, recorded, &recorded->images[track], frames, path};
    struct geometry geometry = geometry_of(&facts);
    if (isnan(geometry.pixel.x) && pixel_mm > 0)
        geometry = (struct geometry){NAN, .pixel = {pixel_mm / 1e3, pixel_mm / 1e3}, {NAN, NAN}};
    nxmx->is_nxmx = is_whole(&geometry) && isfinite(wavelength_of(said));

    const hid_t instrument = fl_group_create(entry, "instrument", "NXinstrument");
    nxmx->detector = fl_group_create(instrument, "detector", "NXdetector");
    const bool done = put_geometry(nxmx->detector, &facts, &geometry) &&
                      (!said || (put_settings(nxmx->detector, &facts) &&
                                 put_surroundings(nxmx, entry, instrument, &facts))) &&
                      (!nxmx->is_nxmx || put_definition(entry, &facts));
    fl_hdf5_release(instrument);
    json_decref(said);
    return done;
}

static bool texts_equal(const char *a, const char *b)
{
    return strcmp(a ? a : "", b ? b : "") == 0;
}

bool fl_nxmx_fits(const struct fl_nxmx *nxmx, const struct fl_recorded_frame *recorded,
                  enum fl_track track)
{
    const struct fl_experiment *experiment = &recorded->experiment;
    if (!texts_equal(nxmx->source, experiment->source))
        return true;
    return texts_equal(nxmx->detector_text, experiment->detector) &&
           (!nxmx->detector_text || fl_affine_equal(nxmx->view, recorded->images[track].view)) &&
           (!nxmx->is_nxmx || (!nxmx->has_ended && texts_equal(nxmx->series, experiment->series)));
}

static bool has_values_below_zero(const struct fl_recorded_image *image, const void *pixels)
{
    for (size_t i = 0; i < fl_shape_pixels(image->shape); i++) {
        const float value = image->dtype == FL_FLOAT32 ? ((const float *)pixels)[i]
                            : image->dtype == FL_INT32 ? (float)((const int32_t *)pixels)[i]
                                                       : (float)((const int16_t *)pixels)[i];
        if (value < 0 && value != -1)
            return true;
    }
    return false;
}

/* Only this keeps a reader from taking the marker -1 for a count. But it would also cut off the
 * noise around 0, as of keV or after a dark, so the first image that can have the marker decides.
 */
static bool put_underload(struct fl_nxmx *nxmx, const struct fl_recorded_image *image)
{
    const bool is_unsigned = fl_dtype_min(image->dtype) == 0;
    if (nxmx->has_judged_underload || !(is_unsigned || image->has_invalid))
        return true;
    nxmx->has_judged_underload = true;
    if (is_unsigned)
        return put_count(nxmx->detector, "underload_value", 0);
    void *decoded;
    const void *pixels = fl_plain_pixels(image, &decoded);
    const bool done = pixels && (has_values_below_zero(image, pixels) ||
                                 put_count(nxmx->detector, "underload_value", 0));
    free(decoded);
    return done;
}

bool fl_nxmx_add(struct fl_nxmx *nxmx, const struct fl_recorded_frame *recorded,
                 enum fl_track track)
{
    if (!nxmx->detector_text)
        return true;
    const int64_t *numbers = recorded->numbers;
    const int64_t frames = FL_MAX(numbers[FL_RECORDED_SUMMED], 1);
    const bool is_numbered = numbers[FL_RECORDED_FRAME] >= 0;
    const int64_t first = is_numbered ? numbers[FL_RECORDED_FRAME] : nxmx->frames;
    const int64_t last = is_numbered ? numbers[FL_RECORDED_LAST_FRAME] : first + frames - 1;
    nxmx->frames += frames;
    const bool tells_mask =
        !nxmx->has_written_mask && texts_equal(nxmx->source, recorded->experiment.source);
    return fl_goniometer_add(&nxmx->goniometer, first, last) &&
           put_underload(nxmx, &recorded->images[track]) &&
           (!tells_mask || fl_pixel_mask_add(&nxmx->mask, recorded, track));
}

bool fl_nxmx_pack_mask(struct fl_nxmx *nxmx, bool now, struct fl_chunk *chunk)
{
    struct fl_pixel_mask *mask = &nxmx->mask;
    *chunk = (struct fl_chunk){0};
    if (!mask->words || !(now || mask->is_settled))
        return true;
    fl_pixel_mask_finish(mask);
    const struct fl_recorded_image image = {mask->shape, FL_UINT32, mask->words};
    const bool done = fl_chunk_fill(chunk, &image, FL_COMPRESSION_DEFLATE);
    free(mask->words);
    mask->words = NULL;
    nxmx->has_written_mask = true;
    return done;
}

bool fl_nxmx_put_mask(struct fl_nxmx *nxmx, const struct fl_chunk *chunk)
{
    const hsize_t extent[] = {nxmx->mask.shape.height, nxmx->mask.shape.width}, place[2] = {0};
    const hid_t creation = H5Pcreate(H5P_DATASET_CREATE);
    bool done = fl_chunk_set_filters(creation, FL_COMPRESSION_DEFLATE, FL_UINT32);
    const hid_t dataset =
        fl_dataset_create(nxmx->detector, "pixel_mask", H5T_NATIVE_UINT32, 2, extent, creation);
    done = done && fl_dataset_append(dataset, 0, extent[0], H5I_INVALID_HID, NULL) &&
           H5Dwrite_chunk(dataset, H5P_DEFAULT, 0, place, chunk->bytes, chunk->data) >= 0;
    fl_hdf5_release(dataset);
    return done;
}

bool fl_nxmx_flush(struct fl_nxmx *nxmx)
{
    return fl_table_flush(&nxmx->goniometer.angles);
}

void fl_nxmx_close(struct fl_nxmx *nxmx)
{
    fl_table_close(&nxmx->goniometer.angles);
    fl_hdf5_release(nxmx->detector);
    free(nxmx->mask.words);
    free(nxmx->detector_text);
    free(nxmx->series);
    free(nxmx->source);
    *nxmx = (struct fl_nxmx){0};
}
