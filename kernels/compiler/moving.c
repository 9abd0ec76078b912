#include "kernels/compiler/moving.h"

static int32_t distance(struct fl_xy step, int pitch)
{
    return step.y * pitch + step.x;
}

static const uint8_t *moved_marks(struct fl_builder *builder, struct fl_mapping move)
{
    if (!(builder->possible_marks & FL_MARK_MASKED))
        return NULL;
    const int width = builder->shape.width;
    const uint8_t *origin = builder->marks + distance(move.origin, width);
    uint8_t *marks = fl_builder_temporary(builder, fl_shape_pixels(move.shape));
    for (int y = 0; marks && y < move.shape.height; y++)
        for (int x = 0; x < move.shape.width; x++)
            marks[y * move.shape.width + x] =
                origin[x * distance(move.along, width) + y * distance(move.down, width)];
    return marks;
}

/* For a move that keeps every pixel. */
static int turn_of(struct fl_mapping move)
{
    return (move.along.x + move.down.x < 0 ? FL_TURN_MIRROR_X : 0) |
           (move.along.y + move.down.y < 0 ? FL_TURN_MIRROR_Y : 0) |
           (move.along.y ? FL_TURN_TRANSPOSE : 0);
}

static struct fl_walk moved_walk(struct fl_walk was, struct fl_mapping move)
{
    return (struct fl_walk){fl_walk_index(was, move.origin.x, move.origin.y),
                            move.along.x * was.along + move.along.y * was.down,
                            move.down.x * was.along + move.down.y * was.down};
}

/* A mapping goes from the middle of one pixel to that of another. */
static struct fl_affine affine_of(struct fl_mapping move)
{
    return (struct fl_affine){{move.origin.x + 0.5 * (1 - move.along.x - move.down.x),
                               move.origin.y + 0.5 * (1 - move.along.y - move.down.y)},
                              {move.along.x, move.along.y},
                              {move.down.x, move.down.y}};
}

void fl_move_build(struct fl_builder *builder, struct fl_mapping move)
{
    builder->place = moved_walk(builder->place, move);
    builder->sum.place = moved_walk(builder->sum.place, move);
    fl_builder_map(builder, affine_of(move));

    const bool keeps_all = fl_shape_pixels(move.shape) == fl_shape_pixels(builder->shape);
    if (keeps_all && !builder->voids && !builder->recipe->unfused) {
        fl_builder_turn(builder, turn_of(move));
        return;
    }

    const int pitch = FL_PITCH(builder->shape.width);
    struct fl_move_args args = {
        .from = fl_builder_settle(builder),
        .voids = fl_builder_void_planes(builder),
        .origin = distance(move.origin, pitch),
        .along = distance(move.along, pitch),
        .down = distance(move.down, pitch),
        .pitch = FL_PITCH(move.shape.width),
    };
    args.to = fl_builder_reshape(builder, move.shape, moved_marks(builder, move));
    args.to_marks = builder->frame_marks;
    fl_builder_job(builder,
                   (struct fl_job_spec){FL_KERNEL_each, FL_OP_move, move.shape, FL_ARGS(args)});
}

struct fl_viewport fl_viewport_of(struct fl_shape shape)
{
    return (struct fl_viewport){(shape.width - 1) / 2.0, (shape.height - 1) / 2.0, 1, 0};
}

static struct fl_coordinate coordinate_of(struct fl_shape shape, double middle, double along,
                                          double down)
{
    const double unit = (double)FL_PLACE_UNIT;
    struct fl_coordinate coordinate = {llround(middle * unit), llround(along * unit),
                                       llround(down * unit)};
    coordinate.origin -=
        (coordinate.along * (shape.width - 1) + coordinate.down * (shape.height - 1)) / 2;
    return coordinate;
}

/* NULL if no pixel is masked, which spares the later stages their care for voids. */
static const uint8_t *resampled_marks(struct fl_builder *builder,
                                      const struct fl_resample_args *args)
{
    const struct fl_shape shape = builder->shape;
    uint8_t *marks = fl_builder_temporary(builder, fl_shape_pixels(shape)), all = 0;
    for (int y = 0; marks && y < shape.height; y++) {
        for (int x = 0; x < shape.width; x++) {
            const int nearest = fl_resample_nearest(args, x, y, shape.width);
            all |= marks[y * shape.width + x] =
                nearest < 0 ? FL_MARK_MASKED : builder->marks[nearest];
        }
    }
    return all & FL_MARK_MASKED ? marks : NULL;
}

void fl_resample_build(struct fl_builder *builder, struct fl_viewport view)
{
    const struct fl_shape shape = builder->shape;
    struct fl_affine affine = {
        {view.x + 0.5, view.y + 0.5}, {view.cosine, -view.sine}, {view.sine, view.cosine}};
    affine.origin = fl_affine_spot(affine, -shape.width / 2.0, -shape.height / 2.0);
    fl_builder_map(builder, affine);

    struct fl_resample_args args = {
        .from = fl_builder_settle(builder),
        .voids = fl_builder_void_planes(builder),
        .shape = shape,
        .x = coordinate_of(shape, view.x, view.cosine, view.sine),
        .y = coordinate_of(shape, view.y, -view.sine, view.cosine),
    };
    args.to = fl_builder_reshape(builder, shape, resampled_marks(builder, &args));
    args.to_marks = builder->frame_marks;
    fl_builder_job(builder,
                   (struct fl_job_spec){FL_KERNEL_each, FL_OP_resample, shape, FL_ARGS(args)});
}
