/* Starting libsodium. */
#ifndef KR_BASE_LIBSODIUM_H
#define KR_BASE_LIBSODIUM_H

#include "base/status.h"

/* Use it in place of sodium_init, which takes a lock on every call: a child that was forked while another thread held
 * that lock would wait for ever. */
KR_MUST_USE kr_status kr_libsodium_start(void);

#endif
