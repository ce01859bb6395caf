#include "folders.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>

#include "support.h"

kr_path test_folder_make(void)
{
    kr_path folder;
    KR_EXPECT_OK(kr_path_join(getenv("TMPDIR") != NULL ? getenv("TMPDIR") : "/tmp", "keyrail-test-XXXXXX", &folder));
    KR_EXPECT(mkdtemp(folder.text) != NULL, "a temporary folder");
    return folder;
}

static int remove_file(const char *path, const struct stat *about, int type, struct FTW *walk)
{
    (void)about, (void)type, (void)walk;
    return remove(path);
}

void test_folder_remove(const kr_path *folder)
{
    KR_EXPECT(nftw(folder->text, remove_file, 4, FTW_DEPTH | FTW_PHYS) == 0, folder->text);
}
