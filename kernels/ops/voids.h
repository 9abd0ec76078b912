/* A void is a pixel without data: masked, marked by the detector, or not finite and not repaired.
 * Which pixels are void is in their marks. A void's value is finite and means nothing, so an op
 * that maps a pixel to itself ignores the matter, and one that has neighbours or a memory keeps
 * that value out of them. The end of the chain gives voids their fill. */
#ifndef FL_KERNELS_OPS_VOIDS_H
#define FL_KERNELS_OPS_VOIDS_H

#include "kernels/ops/job.h"
#include "kernels/ops/lanes.h"

#define FL_OPS_voids(POINT, NEAR, WIDE, EACH) \
    POINT(set_voids, set_voids)               \
    POINT(void_share, void_share)             \
    POINT(renormalize, renormalize) POINT(rejoin, rejoin) POINT(fill, fill)

/* For an op that is given the builder's `voids`. The constant lets a kernel that was compiled for
 * frames without any drop the test. */
FL_INLINE fl_mask fl_voids(struct fl_site site, int voids)
{
    return fl_marked(site, voids & FL_MARKS_VOID);
}

/* In a window, and in a stage's memory, NaN stands for a pixel without data. */
FL_INLINE fl_mask fl_is_nan(fl_lanes x)
{
    return ~(fl_abs(x) <= INFINITY);
}

/* Where a job finds the voids. Each plane may be NULL. */
struct fl_void_planes {
    const uint8_t *fixed, *of_frame;
    int32_t voids;
};

/* The marks that make a pixel void, if any. */
FL_INLINE int fl_void_at(struct fl_void_planes planes, int index)
{
    if (!planes.voids)
        return 0;
    return ((planes.fixed ? planes.fixed[index] : 0) |
            (planes.of_frame ? planes.of_frame[index] : 0)) &
           planes.voids;
}

/* Where a job leaves the frame's marks for a new shape. Each may be NULL. */
struct fl_new_marks {
    uint8_t *plane;
    uint32_t *any; /* for it to raise: see struct fl_findings */
};

struct fl_set_voids_args {
    int32_t voids;
    float value;
};

FL_INLINE fl_lanes fl_set_voids(const struct fl_set_voids_args *args, struct fl_site site,
                                fl_lanes x)
{
    return fl_select(fl_voids(site, args->voids), fl_splat(args->value), x);
}

struct fl_void_share_args {
    int32_t voids;
};

FL_INLINE fl_lanes fl_void_share(const struct fl_void_share_args *args, struct fl_site site,
                                 fl_lanes x)
{
    (void)x;
    return fl_select(fl_voids(site, args->voids), fl_splat(1), fl_splat(0));
}

/* What a branch made. */
struct fl_branch_result {
    const float *plane;
    const uint32_t *only_if; /* as fl_job.only_if: the plane is stale unless that holds */
};

FL_INLINE bool fl_branch_has_run(struct fl_branch_result branch)
{
    return !branch.only_if || *branch.only_if;
}

struct fl_renormalize_args {
    struct fl_branch_result lost; /* the sum of the weights that fell on voids */
    float total;
};

FL_INLINE fl_lanes fl_renormalize(const struct fl_renormalize_args *args, struct fl_site site,
                                  fl_lanes x)
{
    if (!fl_branch_has_run(args->lost))
        return x;
    const fl_lanes lost = fl_stream(args->lost.plane, site, 0);
    if (!fl_any(lost != 0.0F))
        return x;
    const fl_lanes left = 1.0F - lost / args->total;
    return fl_finite(x / fl_max(left, fl_splat(1e-6F)));
}

struct fl_rejoin_args {
    struct fl_branch_result branch;
};

FL_INLINE fl_lanes fl_rejoin(const struct fl_rejoin_args *args, struct fl_site site, fl_lanes x)
{
    return fl_branch_has_run(args->branch) ? fl_stream(args->branch.plane, site, 0) : x;
}

/* What voids become in a picture. One that is neither masked nor invalid becomes 0. */
struct fl_fill_args {
    int32_t voids;
    float masked;
    float invalid; /* NaN for the output's marker */
};

FL_INLINE fl_lanes fl_fill(const struct fl_fill_args *args, struct fl_site site, fl_lanes x)
{
    if (!fl_any(fl_voids(site, args->voids)))
        return x;
    x = fl_select(fl_voids(site, args->voids), fl_splat(0), x);
    x = fl_select(fl_voids(site, args->voids & FL_MARK_INVALID), fl_splat(args->invalid), x);
    return fl_select(fl_voids(site, args->voids & FL_MARK_MASKED), fl_splat(args->masked), x);
}

#endif
