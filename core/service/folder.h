/* The server's folder. Its node.json says where the store and the root key are, so that `dir` is enough to open them.
 */
#ifndef KR_SERVICE_FOLDER_H
#define KR_SERVICE_FOLDER_H

#include "service/settings.h"
#include "store/store.h"

/* Opens and unseals the store; it never creates one. `logger` may be NULL, and must outlive the store. A server then
 * calls kr_store_define for its kinds and kr_users_open, which starts following the change feed. */
KR_MUST_USE kr_status kr_folder_open_store(const kr_settings *settings, const kr_logger *logger, kr_store **out);

#endif
