/* Time for deadlines and measurements. */
#ifndef KR_BASE_CLOCK_H
#define KR_BASE_CLOCK_H

#include <stdint.h>
#include <time.h>

static inline uint64_t kr_monotonic_nanos(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

static inline uint64_t kr_monotonic_millis(void)
{
    return kr_monotonic_nanos() / 1000000;
}

/* A deadline for a condition variable on the monotonic clock. */
static inline struct timespec kr_timespec_after(uint64_t millis)
{
    uint64_t nanos = kr_monotonic_nanos() + millis * 1000000;
    return (struct timespec){(time_t)(nanos / 1000000000), (long)(nanos % 1000000000)};
}

/* Since 1970. */
static inline uint64_t kr_wall_millis(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME_COARSE, &now);
    return (uint64_t)now.tv_sec * 1000 + (uint64_t)now.tv_nsec / 1000000;
}

#endif
