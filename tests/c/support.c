#include "support.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>

void test_fail(const char *file, int line, const char *name, const char *what)
{
    print_error("%s: expected %s\n", name, what);
    _fail(file, line);
    abort();
}

kr_options *test_options(kr_names pairs)
{
    kr_options *options = NULL;
    KR_EXPECT_OK(kr_options_new(&options));
    for (; *pairs != NULL; pairs += 2) {
        KR_EXPECT_OK(kr_options_set(options, pairs[0], pairs[1]));
    }
    return options;
}

/* SplitMix64. */
uint64_t test_random(uint64_t *seed)
{
    uint64_t z = *seed += 0x9e3779b97f4a7c15;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
    z = (z ^ z >> 27) * 0x94d049bb133111eb;
    return z ^ z >> 31;
}

void test_random_fill(uint64_t *seed, uint8_t *out, size_t len)
{
    for (size_t i = 0; i < len; i++) {
        out[i] = (uint8_t)test_random(seed);
    }
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *position)
{
    (void)status, (void)kind, (void)position;
    return remove(path);
}

int test_remove_folder(const char *path)
{
    return nftw(path, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

kr_path test_make_folder(void)
{
    kr_path folder;
    KR_EXPECT_OK(kr_path_join(getenv("TMPDIR") != NULL ? getenv("TMPDIR") : "/tmp", "keyrail-test-XXXXXX", &folder));
    KR_EXPECT(mkdtemp(folder.text) != NULL, "a temporary folder");
    return folder;
}
