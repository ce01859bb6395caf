/* Temporary folders. */
#ifndef KR_TESTS_FOLDERS_H
#define KR_TESTS_FOLDERS_H

#include "base/file.h"

kr_path test_folder_make(void);

/* With all that is in it. */
void test_folder_remove(const kr_path *folder);

#endif
