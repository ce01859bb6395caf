/* libFuzzer's entry points: fuzz_engine --target=NAME [--seeds=FOLDER] [libFuzzer's arguments] */
#include <stdio.h>

#include "base/file.h"
#include "fuzz.h"

int LLVMFuzzerInitialize(const int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t len);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t len, size_t capacity, unsigned seed);
size_t LLVMFuzzerMutate(uint8_t *data, size_t len, size_t capacity);

static const fuzz_target *target;
static const char *seed_folder;

void fuzz_offer(kr_span input, bool is_seed)
{
    static unsigned count;
    char path[PATH_MAX];
    (void)snprintf(path, sizeof path, "%s/%s-%u", seed_folder, is_seed ? "seed" : "regression", count++);
    FILE *file = fopen(path, "wb");
    REQUIRE(file != NULL && fwrite(input.data, 1, input.len, file) == input.len && fclose(file) == 0);
}

size_t fuzz_mutate_bytes(uint8_t *data, size_t len, size_t capacity)
{
    return LLVMFuzzerMutate(data, len, capacity);
}

static const char *argument(char **arguments, const char *prefix)
{
    for (; *arguments != NULL; arguments++) {
        if (strncmp(*arguments, prefix, strlen(prefix)) == 0) {
            return *arguments + strlen(prefix);
        }
    }
    return "";
}

int LLVMFuzzerInitialize(const int *argc, char ***argv)
{
    (void)argc;
    target = fuzz_open(argument(*argv, "--target="));
    seed_folder = argument(*argv, "--seeds=");
    if (seed_folder[0] != '\0') {
        target->seeds();
    }
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t len)
{
    (void)target->run(kr_span_of(data, len));
    return 0;
}

/* One mutation in four ignores the framing, so that the framing is tested too. */
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t len, size_t capacity, unsigned seed)
{
    uint64_t random = seed;
    kr_builder variant = {0};
    bool framed = target->mutate != NULL && fuzz_below(&random, 4) > 0 &&
                  target->mutate(kr_span_of(data, len), &random, &variant) && variant.len <= capacity;
    if (framed) {
        kr_span_copy(data, kr_builder_span(&variant));
    }
    len = framed ? variant.len : LLVMFuzzerMutate(data, len, capacity);
    kr_builder_release(&variant);
    return len;
}
