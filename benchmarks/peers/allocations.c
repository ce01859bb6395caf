/* Counts a process's allocations from outside. Preloaded, it stands before glibc's allocator. */
#include <errno.h>
#include <malloc.h>
#include <stdlib.h>

void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *memory, size_t size);
void *__libc_memalign(size_t alignment, size_t size);

/* Scripts read these by name, while one thread runs. */
size_t bench_allocation_count, bench_allocation_bytes;

static void *counted(void *memory, size_t size)
{
    bench_allocation_count++;
    bench_allocation_bytes += size;
    return memory;
}

void *malloc(size_t size)
{
    return counted(__libc_malloc(size), size);
}

void *calloc(size_t count, size_t size)
{
    return counted(__libc_calloc(count, size), count * size);
}

/* Trimming a block where it lies is no allocation. */
void *realloc(void *memory, size_t size)
{
    size_t had = malloc_usable_size(memory);
    void *resized = __libc_realloc(memory, size);
    return resized == memory && size <= had ? resized : counted(resized, size);
}

void *aligned_alloc(size_t alignment, size_t size)
{
    return counted(__libc_memalign(alignment, size), size);
}

int posix_memalign(void **memory, size_t alignment, size_t size)
{
    *memory = aligned_alloc(alignment, size);
    return *memory != NULL ? 0 : ENOMEM;
}
