#include "clients/sim/anatomy.h"

#include <math.h>

#include "base/common.h"
#include "clients/sim/random.h"

enum {
    MOST_PENDING_VESSELS = 16, /* more than the generations of any tree */
};

struct vessel {
    struct fl_point from;
    float heading, length, radius; /* a heading of 0 points right, and pi/2 down */
    int generations;
};

static struct fl_point step_from(struct fl_point from, float heading, float length)
{
    return (struct fl_point){from.x + length * cosf(heading), from.y + length * sinf(heading)};
}

/* Each vessel bends a little, and forks into a main branch and a side branch. */
static void add_tree(struct fl_layer *layer, struct vessel trunk, float density, uint64_t seed)
{
    struct fl_random random = fl_random_of(seed, FL_RANDOM_ANATOMY);
    struct vessel pending[MOST_PENDING_VESSELS] = {trunk};
    for (int count = 1; count > 0;) {
        const struct vessel vessel = pending[--count];
        const float heading = vessel.heading + fl_random_between(&random, -0.5F, 0.5F);
        const float radius = vessel.radius * 0.8F;
        const struct fl_point bend = step_from(vessel.from, vessel.heading, vessel.length / 2);
        const struct fl_point end = step_from(bend, heading, vessel.length / 2);
        fl_layer_add_rod(layer,
                         (struct fl_rod){vessel.from, bend, end, vessel.radius, radius, density});
        if (vessel.generations <= 1)
            continue;

        const float turn = fl_random_between(&random, 0.5F, 1) * (vessel.generations % 2 ? 1 : -1);
        const float length = vessel.length * 0.85F;
        pending[count++] = (struct vessel){end, heading, length, radius, vessel.generations - 1};
        pending[count++] =
            (struct vessel){end, heading + turn, length, radius * 0.7F, vessel.generations - 2};
    }
}

static void add_ellipsoids(struct fl_layer *layer, const struct fl_ellipsoid *ellipsoids,
                           size_t count, struct fl_point origin)
{
    for (size_t i = 0; i < count; i++) {
        struct fl_ellipsoid ellipsoid = ellipsoids[i];
        ellipsoid.centre.x += origin.x;
        ellipsoid.centre.y += origin.y;
        fl_layer_add_ellipsoid(layer, ellipsoid);
    }
}

/* Bone is a dense shell around marrow. */
static void add_bone(struct fl_layer *layer, struct fl_rod bone)
{
    fl_layer_add_rod(layer, bone);
    bone.from_radius *= 0.8F;
    bone.to_radius *= 0.8F;
    bone.density *= -0.85F;
    fl_layer_add_rod(layer, bone);
}

void fl_anatomy_draw_still(struct fl_layer *layer)
{
    static const struct fl_ellipsoid trunk[] = {
        {{0, 0}, {0.99F, 6}, 2.1F}, {{0, -1.05F}, {1.5F, 0.3F}, 0.3F}, /* the shoulders */
    };
    static const struct fl_ellipsoid vertebra[] = {
        {{0, 0}, {0.105F, 0.062F}, 0.34F, true},      {{0, 0}, {0.094F, 0.053F}, -0.17F, true},
        {{-0.062F, -0.015F}, {0.017F, 0.024F}, 0.1F}, {{0.062F, -0.015F}, {0.017F, 0.024F}, 0.1F},
        {{0, 0.04F}, {0.015F, 0.04F}, 0.12F},
    };
    add_ellipsoids(layer, trunk, FL_COUNT(trunk), (struct fl_point){0});
    for (int i = -7; i <= 7; i++) {
        const float y = 0.145F * (float)i;
        add_ellipsoids(layer, vertebra, FL_COUNT(vertebra),
                       (struct fl_point){0.015F * sinf(2 * y), y});
    }
}

static void add_ribs(struct fl_layer *layer, float side)
{
    for (int i = 0; i < 9; i++) {
        const float y = -0.84F + 0.16F * (float)i;
        const float x = side * (0.85F - 0.3F * expf(-0.6F * (float)i));
        const struct fl_point spine = {side * 0.11F, y}, flank = {x, y + 0.2F};
        const struct fl_point front = {x * 0.45F, y + 0.44F};
        add_bone(layer, (struct fl_rod){spine, {x * 0.9F, y - 0.1F}, flank, 0.026F, 0.032F, 9});
        add_bone(layer, (struct fl_rod){flank, {x * 1.04F, y + 0.36F}, front, 0.032F, 0.028F, 4});
    }
}

void fl_anatomy_draw_breathing(struct fl_layer *layer)
{
    static const struct fl_ellipsoid organs[] = {
        {{-0.44F, -0.1F}, {0.37F, 0.82F}, -1.05F}, /* the lungs */
        {{0.45F, -0.06F}, {0.36F, 0.86F}, -1.05F},
        {{-0.36F, 0.92F}, {0.56F, 0.52F}, 0.7F}, /* below the diaphragm */
        {{0.42F, 1.02F}, {0.5F, 0.48F}, 0.6F},
        {{0.45F, 0.76F}, {0.14F, 0.08F}, -0.3F}, /* gas in the stomach */
    };
    add_ellipsoids(layer, organs, FL_COUNT(organs), (struct fl_point){0});
    for (int side = -1; side <= 1; side += 2) {
        const struct fl_point root = {0.16F * (float)side, -0.2F};
        add_ribs(layer, (float)side);
        for (int i = -1; i <= 1; i++) {
            const float heading = (float)(M_PI_2 - side * (M_PI_2 + 0.9 * i));
            add_tree(layer, (struct vessel){root, heading, 0.15F, 0.016F, 6}, 4, 5 + 3 * side + i);
        }
    }
}

void fl_anatomy_draw_heart(struct fl_layer *layer)
{
    static const struct fl_ellipsoid heart[] = {
        {{0.14F, 0.2F}, {0.4F, 0.34F}, 0.6F},
        {{0.04F, -0.22F}, {0.16F, 0.3F}, 0.2F}, /* the aorta */
    };
    add_ellipsoids(layer, heart, FL_COUNT(heart), (struct fl_point){0});
}

void fl_anatomy_draw_beating(struct fl_layer *layer)
{
    static const struct vessel arteries[] = {
        {{0.06F, -0.1F}, 0.5F, 0.15F, 0.013F, 7},
        {{0.06F, -0.1F}, 1.3F, 0.14F, 0.011F, 6},
        {{-0.02F, -0.08F}, 2.1F, 0.14F, 0.011F, 6},
    };
    fl_anatomy_draw_heart(layer);
    for (size_t i = 0; i < FL_COUNT(arteries); i++)
        add_tree(layer, arteries[i], 28, 20 + i);
}
