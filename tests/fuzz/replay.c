/* fuzz_replay TARGET [FILE...] runs the files, or else the target's own inputs and a few mutations of each. */
#include <stdio.h>
#include <stdlib.h>

#include "base/file.h"
#include "fuzz.h"

enum { MUTATIONS = 8, LARGEST_FILE = 64 << 20 };

static const fuzz_target *target;
static uint64_t random_state;
static size_t count;

/* From memory of exactly its size, so that ASan sees a read past the end. */
static bool run(kr_span input)
{
    uint8_t *copy = malloc(input.len > 0 ? input.len : 1);
    REQUIRE(copy != NULL);
    kr_span_copy(copy, input);
    bool accepted = target->run(kr_span_of(copy, input.len));
    free(copy);
    return accepted;
}

size_t fuzz_mutate_bytes(uint8_t *data, size_t len, size_t capacity)
{
    (void)capacity;
    if (len == 0 || fuzz_below(&random_state, 4) == 0) {
        return fuzz_below(&random_state, len);
    }
    size_t position = fuzz_below(&random_state, len);
    data[position] ^= (uint8_t)(1U << fuzz_below(&random_state, 8));
    return len;
}

void fuzz_offer(kr_span input, bool is_seed)
{
    if (target->reset != NULL) {
        target->reset();
    }
    if (!run(input) && is_seed) {
        (void)fprintf(stderr, "Seed %zu of %s is refused: %s\n", count, target->name, kr_last_error());
        abort();
    }
    count++;
    for (size_t i = 0; i < MUTATIONS; i++) {
        kr_builder variant = {0};
        if (i % 2 == 0 || target->mutate == NULL || !target->mutate(input, &random_state, &variant)) {
            kr_builder_release(&variant);
            fuzz_add_mutated(&variant, input);
        }
        (void)run(kr_builder_span(&variant));
        kr_builder_release(&variant);
    }
}

int main(int argc, char **argv)
{
    target = fuzz_open(argc > 1 ? argv[1] : "");
    for (int i = 2; i < argc; i++) {
        kr_buf *input = NULL;
        MUST(kr_file_read(argv[i], LARGEST_FILE, &input));
        bool accepted = run(kr_buf_span(input));
        (void)printf("%s: %s\n", argv[i], accepted ? "accepted" : "refused");
        kr_buf_free(input);
    }
    if (argc == 2) {
        target->seeds();
        REQUIRE(count > 0);
        (void)printf("%zu inputs, and %d mutations of each\n", count, MUTATIONS);
    }
    return 0;
}
