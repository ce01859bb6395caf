#include "fuzz.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/types.h>

#define TARGET(name) extern const fuzz_target fuzz_##name;
#include "targets.inc"
#undef TARGET

const fuzz_target *fuzz_target_at(size_t index)
{
    static const fuzz_target *const targets[] = {
#define TARGET(name) &fuzz_##name,
#include "targets.inc"
#undef TARGET
        NULL,
    };
    return targets[index];
}

const fuzz_target *fuzz_open(const char *name)
{
    const fuzz_target *target = NULL;
    for (size_t i = 0; (target = fuzz_target_at(i)) != NULL; i++) {
        if (strcmp(target->name, name) == 0) {
            if (target->open != NULL) {
                target->open();
            }
            return target;
        }
    }
    (void)fprintf(stderr, "There is no target \"%s\". The targets are:\n", name);
    for (size_t i = 0; (target = fuzz_target_at(i)) != NULL; i++) {
        (void)fprintf(stderr, "  %s\n", target->name);
    }
    exit(2);
}

void fuzz_fail(const char *file, int line, const char *what)
{
    (void)fprintf(stderr, "%s:%d: expected %s\nThe last error was: %s\n", file, line, what, kr_last_error());
    abort();
}

bool fuzz_accepted(kr_status status)
{
    REQUIRE(status == KR_OK || kr_last_error()[0] != '\0');
    if (status == KR_OK) {
        kr_set_error("%s", "");
    }
    return status == KR_OK;
}

void fuzz_seed_built(kr_builder *input)
{
    MUST(kr_builder_status(input));
    fuzz_seed(kr_builder_span(input));
    kr_builder_release(input);
}

void fuzz_seed_with(uint8_t selector, kr_span rest)
{
    kr_builder input = {0};
    kr_add_u8(&input, selector);
    kr_add_span(&input, rest);
    fuzz_seed_built(&input);
}

void fuzz_add_mutated(kr_builder *out, kr_span bytes)
{
    enum { GROWTH = 64 };
    uint8_t *space = kr_builder_reserve(out, bytes.len + GROWTH);
    REQUIRE(space != NULL);
    kr_span_copy(space, bytes);
    out->len += fuzz_mutate_bytes(space, bytes.len, bytes.len + GROWTH);
}

/* Knuth's linear congruential generator, whose high bits are good enough to choose mutations. */
size_t fuzz_below(uint64_t *random, size_t bound)
{
    *random = *random * 6364136223846793005U + 1442695040888963407U;
    return bound > 0 ? (size_t)(*random >> 33) % bound : 0;
}

kr_options *fuzz_options(kr_names pairs)
{
    kr_options *options = NULL;
    MUST(kr_options_new(&options));
    for (; *pairs != NULL; pairs += 2) {
        MUST(kr_options_set(options, pairs[0], pairs[1]));
    }
    return options;
}

kr_provider *fuzz_software(void)
{
    static kr_provider *software;
    if (software == NULL) {
        kr_options *options = FUZZ_OPTIONS("policy", "legacy");
        MUST(kr_provider_open("software", options, &software));
        kr_options_free(options);
    }
    return software;
}

/* The library's random bytes are the same in every run, so that a saved input meets the keys that it was made for. */
WRAP(ssize_t, getrandom, (void *out, size_t len, unsigned flags))
{
    static _Atomic uint64_t calls;
    uint64_t random = atomic_fetch_add(&calls, 1) * 0x9e3779b97f4a7c15;
    (void)flags;
    for (size_t i = 0; i < len; i++) {
        ((uint8_t *)out)[i] = (uint8_t)fuzz_below(&random, 256);
    }
    return (ssize_t)len;
}
