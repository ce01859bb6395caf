/* What every C test uses. */
#ifndef KR_TESTS_SUPPORT_H
#define KR_TESTS_SUPPORT_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/buf.h"
#include "base/file.h"
#include "base/options.h"

#define KR_TEST(name) static void name(void **state __attribute__((unused)))

/* cmocka's own assertions do not tell the analyser that they never return. */
_Noreturn void test_fail(const char *file, int line, const char *name, const char *what);

/* `name` is that of the case, and is printed on failure. */
#define KR_EXPECT(condition, name) ((condition) ? (void)0 : test_fail(__FILE__, __LINE__, name, #condition))
#define KR_EXPECT_OK(call) KR_EXPECT((call) == KR_OK, kr_last_error())

/* The call must fail with `status`, and a message that holds `text`. */
#define KR_EXPECT_ERROR(call, status, text) \
    KR_EXPECT((call) == (status) && strstr(kr_last_error(), text) != NULL, kr_last_error())

/* Options from pairs of name and value: TEST_OPTIONS("bits", "2048"). The caller frees them. */
#define TEST_OPTIONS(...) test_options(KR_NAMES(__VA_ARGS__))
kr_options *test_options(kr_names pairs);

/* Removes a folder with all that it holds, and gives 0 on success. */
int test_remove_folder(const char *path);

/* Repeatable bytes: the same seed gives the same sequence. */
uint64_t test_random(uint64_t *seed);
void test_random_fill(uint64_t *seed, uint8_t *out, size_t len);

/* A new temporary folder. */
kr_path test_make_folder(void);

#endif
