# SoftHSM, and our own module in front of it. Both appear in the build folder under fixed names, where the tests and
# benchmarks look for them; without SoftHSM those skip.
find_library(SOFTHSM_MODULE softhsm2 PATH_SUFFIXES softhsm pkcs11)
if(NOT SOFTHSM_MODULE)
    return()
endif()

find_package(PkgConfig REQUIRED)
pkg_check_modules(P11_KIT REQUIRED p11-kit-1)

file(CREATE_LINK ${SOFTHSM_MODULE} ${CMAKE_CURRENT_BINARY_DIR}/softhsm.so SYMBOLIC)
add_library(test_token MODULE module.c)
target_include_directories(test_token SYSTEM PRIVATE ${P11_KIT_INCLUDE_DIRS})
target_compile_options(test_token PRIVATE ${KEYRAIL_WARNINGS})
target_compile_definitions(test_token PRIVATE SOFTHSM_MODULE="${SOFTHSM_MODULE}")
target_link_libraries(test_token PRIVATE ${CMAKE_DL_LIBS})
target_link_options(test_token PRIVATE LINKER:-Bsymbolic)
set_target_properties(test_token PROPERTIES PREFIX "" C_VISIBILITY_PRESET default)
