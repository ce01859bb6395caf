/* Keys on a KMIP server, reached by kmip://, https:// or http://. */
#ifndef KR_PROVIDERS_REMOTE_H
#define KR_PROVIDERS_REMOTE_H

#include "model/provider.h"

extern const kr_backend kr_remote_backend;

#endif
