/* Whole files, and new files that appear complete and synced or not at all. */
#ifndef KR_BASE_FILE_H
#define KR_BASE_FILE_H

#include <limits.h>
#include <sys/types.h>

#include "base/buf.h"

typedef struct {
    char text[PATH_MAX];
} kr_path;

/* `name` under `folder`, unless it is absolute. */
KR_MUST_USE kr_status kr_path_join(const char *folder, const char *name, kr_path *out);

bool kr_file_exists(const char *path);

/* A missing file is KR_ERR_NOT_FOUND, and one over `limit` bytes is KR_ERR_LIMIT. */
KR_MUST_USE kr_status kr_file_read(const char *path, size_t limit, kr_buf **out);

/* Makes a folder that only its owner may enter, and any above it that are missing. */
KR_MUST_USE kr_status kr_folder_make(const char *path);

typedef struct {
    int descriptor;
    bool overwrite;
    const char *path;
    kr_path temporary;
} kr_new_file;

/* Without `overwrite`, an existing file is KR_ERR_EXISTS. After success the caller drops or ends it. */
KR_MUST_USE kr_status kr_new_file_begin(const char *path, mode_t mode, bool overwrite, kr_new_file *out);
KR_MUST_USE kr_status kr_new_file_add(kr_new_file *file, kr_span bytes);
void kr_new_file_drop(kr_new_file *file);

/* Publishes the file if `status` is KR_OK, and otherwise drops it and returns `status`. */
KR_MUST_USE kr_status kr_new_file_end(kr_new_file *file, kr_status status);

KR_MUST_USE kr_status kr_file_write(const char *path, mode_t mode, bool overwrite, kr_span bytes);

#endif
