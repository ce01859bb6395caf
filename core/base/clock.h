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

#endif
