/* Noticing a fork, without a fork handler. */
#ifndef KR_BASE_FORK_H
#define KR_BASE_FORK_H

#include <stdint.h>

/* A number, never 0, that is steady in one process and different in its children. State that must not be shared
 * with a child keeps the number it was made under. */
uint64_t kr_fork_generation(void);

#endif
