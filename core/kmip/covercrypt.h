/* Covercrypt in KMIP, as Cosmian KMS has it: vendor attributes that hold UTF-8 in a ByteString. */
#ifndef KR_KMIP_COVERCRYPT_H
#define KR_KMIP_COVERCRYPT_H

#include "base/buf.h"
#include "base/options.h"
#include "kmip/attribute.h"

#define KR_COVERCRYPT_VENDOR "cosmian"
#define KR_COVERCRYPT_STRUCTURE "cover_crypt_access_structure"
#define KR_COVERCRYPT_POLICY "cover_crypt_access_policy"
#define KR_COVERCRYPT_ACTION "cover_crypt_rekey_action"

/* The value of one of the three among the children of `attributes`. Its `data` is NULL if it is absent. */
kr_span kr_covercrypt_find(const kr_item *attributes, const char *name);
void kr_covercrypt_put(kr_arena *arena, kr_item *attributes, const char *name, kr_span value);

/* An action is JSON such as {"RekeyAccessPolicy":"Team::Ops"} or {"RenameAttribute":[["Team::Dev","Eng"]]}. Each of its
 * entries stands for one command of kr_key_manage. */
typedef struct {
    const char *name, *command;
    bool refreshes; /* The master's user keys. */
    kr_names options;
} kr_covercrypt_action;

/* NULL if there is no such command. */
const kr_covercrypt_action *kr_covercrypt_action_of(const char *command);

KR_MUST_USE kr_status kr_covercrypt_write_action(const kr_covercrypt_action *action, const kr_options *options,
                                                 kr_builder *json);

/* Calls `run` with the options of each entry of an action, up to the first failure. */
KR_MUST_USE kr_status kr_covercrypt_run_action(kr_arena *arena, kr_span json,
                                               kr_status (*run)(void *context, const kr_covercrypt_action *action,
                                                                const kr_options *options),
                                               void *context);

#endif
