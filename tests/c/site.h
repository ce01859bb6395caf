/* A server in this process, on a new folder and free ports. */
#ifndef KR_TESTS_SITE_H
#define KR_TESTS_SITE_H

#include "calls.h"

typedef struct {
    char folder[32], dir[48];
    char kmip[64], https[64], http[64]; /* URLs. Plain HTTP acts as the user anonymous. */
    kr_server *server;
} test_site;

extern test_site site;

/* For cmocka's set-up and tear-down. */
int test_start_site(void **state);
int test_stop_site(void **state);

/* The settings that the server was started with. */
kr_options *test_site_settings(void);

/* Runs an administrative command, which must succeed. */
void test_administer(const char *command, kr_options *options);

/* The bundle folder of a client, who is added on first use. It lasts until test_release. */
const char *test_identity(const char *name);

#endif
