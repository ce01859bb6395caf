#include "site.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/file.h"
#include "base/json.h"

test_site site;

kr_options *test_site_settings(void)
{
    return WITH("dir", site.dir, "kmip.listen", "127.0.0.1:0", "https.listen", "127.0.0.1:0", "http.listen",
                "127.0.0.1:0", "http.anonymous", "true", "threads", "2", "log.level", "error");
}

void test_administer(const char *command, kr_options *options)
{
    kr_buf *json;
    KR_EXPECT_OK(kr_admin(command, with_bytes(options, "dir", kr_span_text(site.dir)), &json));
    kr_buf_free(json);
}

const char *test_identity(const char *name)
{
    kr_path *bundle = (kr_path *)test_room(sizeof *bundle);
    KR_EXPECT_OK(kr_path_join(site.dir, name, bundle));
    if (!kr_file_exists(bundle->text)) {
        test_administer("client.add", WITH("name", name, "out", bundle->text));
    }
    return bundle->text;
}

int test_start_site(void **state)
{
    kr_arena arena = {0};
    const kr_json *list;
    kr_buf *json;
    site = (test_site){.folder = "/tmp/keyrail-site-XXXXXX"};
    KR_EXPECT(mkdtemp(site.folder) != NULL, site.folder);
    (void)snprintf(site.dir, sizeof site.dir, "%s/server", site.folder);
    test_administer("init", NULL);
    KR_EXPECT_OK(kr_server_start(test_site_settings(), &site.server));
    KR_EXPECT_OK(kr_server_urls(site.server, &json));
    KR_EXPECT_OK(kr_json_parse(&arena, kr_buf_span(json), 1, &list));
    KR_FOR_EACH(url, list) {
        char *to = url->text.data[0] == 'k' ? site.kmip : url->text.data[4] == 's' ? site.https : site.http;
        (void)snprintf(to, sizeof site.kmip, "%.*s", KR_SPAN_ARGS(url->text));
    }
    kr_arena_release(&arena);
    kr_buf_free(json);
    return test_release_all(state);
}

int test_stop_site(void **state)
{
    test_release_all(state);
    kr_server_free(site.server);
    return test_remove_folder(site.folder);
}
