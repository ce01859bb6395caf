set(KEYRAIL_SHARED_DIR "${PROJECT_SOURCE_DIR}/../shared" CACHE PATH "Public vectors and KMIP cases; tests skip without them")

add_subdirectory(c)
