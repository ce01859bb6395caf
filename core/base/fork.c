#include "base/fork.h"

#include <pthread.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <unistd.h>

/* `current` lies in a page that the kernel zeroes in a child. `latest` is inherited, so a child counts on from it. */
static _Atomic uint64_t *current;
static _Atomic uint64_t latest;
static pthread_once_t once = PTHREAD_ONCE_INIT;

static void map_wiped_page(void)
{
    size_t size = (size_t)sysconf(_SC_PAGESIZE);
    void *page = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (page == MAP_FAILED) {
        return;
    }
    /* Some emulators accept any advice and follow none; they accept nonsense too. */
    if (madvise(page, size, -1) != 0 && madvise(page, size, MADV_WIPEONFORK) == 0) {
        current = page;
    } else {
        munmap(page, size);
    }
}

uint64_t kr_fork_generation(void)
{
    pthread_once(&once, map_wiped_page);
    if (current == NULL) {
        return (uint64_t)getpid();
    }
    uint64_t generation = atomic_load_explicit(current, memory_order_relaxed);
    if (generation == 0) {
        uint64_t next = atomic_fetch_add(&latest, 1) + 1;
        if (atomic_compare_exchange_strong(current, &generation, next)) {
            generation = next;
        }
    }
    return generation;
}
