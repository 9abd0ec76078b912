/* kernels/ops/group.h for the CPU: one thread does all of a group's items. */
#ifndef FL_KERNELS_CPU_GROUP_H
#define FL_KERNELS_CPU_GROUP_H

#ifdef __clang__
#define FL_INDEPENDENT
#else
#define FL_INDEPENDENT _Pragma("GCC ivdep")
#endif

/* NOLINTBEGIN(bugprone-macro-parentheses): they declare their counters */
#define FL_GROUP_FOR(group, item, count) \
    FL_INDEPENDENT FL_ROLLED for (int item = ((void)(group), 0); item < (count); item++)
#define FL_GROUP_FOR_GRID(group, row, rows, column, columns) \
    FL_GROUP_FOR (group, row, rows)                          \
        FL_GROUP_FOR (group, column, columns)
/* NOLINTEND(bugprone-macro-parentheses) */
#define FL_IN_LANES FL_ROLLED
#define FL_GROUP_ALONE() if (true)
#define FL_GROUP_BARRIER() ((void)0)

/* By bits, since a compiler that sees several choices by one condition makes them a branch. */
FL_INLINE float fl_or_0(bool condition, float value)
{
    union {
        float value;
        int32_t bits;
    } word = {value};
    word.bits &= -(int32_t)condition;
    return word.value;
}

/* NOLINTNEXTLINE(readability-non-const-parameter): it does not see the builtins write */
FL_INLINE bool fl_group_is_last(struct fl_group group, uint32_t *done)
{
    const bool is_last = __atomic_add_fetch(done, 1, __ATOMIC_ACQ_REL) == (uint32_t)group.count;
    if (is_last)
        __atomic_store_n(done, 0, __ATOMIC_RELAXED);
    return is_last;
}

#endif
