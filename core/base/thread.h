/* The library's own threads. */
#ifndef KR_BASE_THREAD_H
#define KR_BASE_THREAD_H

#include <pthread.h>

#include "base/status.h"

/* Starts a thread that takes no signals, which are the application's. */
KR_MUST_USE kr_status kr_thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument);

#endif
