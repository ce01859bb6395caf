# The C library, its header, and the files by which pkg-config and CMake find them.
include(CMakePackageConfigHelpers)

install(TARGETS keyrail EXPORT keyrail COMPONENT library INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(TARGETS keyrail_static COMPONENT library)
install(FILES core/include/keyrail.h TYPE INCLUDE COMPONENT library)

# What a program needs beside libkeyrail.a.
set(KEYRAIL_STATIC_LIBS -lssl -lcrypto -lsodium -lsqlite3 -luv -lyajl -lexpat -lp11-kit -lhttp_parser -lpthread -ldl -lm)
if(LIBPQ_FOUND)
    list(APPEND KEYRAIL_STATIC_LIBS -lpq)
endif()
list(JOIN KEYRAIL_STATIC_LIBS " " KEYRAIL_STATIC_FLAGS)

# Both files find the rest from where they are, so `cmake --install --prefix` works.
set(pkgconfig_dir ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig)
file(RELATIVE_PATH KEYRAIL_PC_TO_INCLUDE ${pkgconfig_dir} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/keyrail.pc.in keyrail.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/keyrail.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig COMPONENT library)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/keyrail)
configure_package_config_file(cmake/keyrail-config.cmake.in keyrail-config.cmake INSTALL_DESTINATION ${package_dir}
                              PATH_VARS CMAKE_INSTALL_LIBDIR CMAKE_INSTALL_INCLUDEDIR NO_CHECK_REQUIRED_COMPONENTS_MACRO)
write_basic_package_version_file(keyrail-config-version.cmake COMPATIBILITY SameMajorVersion)
install(EXPORT keyrail NAMESPACE keyrail:: FILE keyrail-targets.cmake DESTINATION ${package_dir} COMPONENT library)
install(FILES ${PROJECT_BINARY_DIR}/keyrail-config.cmake ${PROJECT_BINARY_DIR}/keyrail-config-version.cmake
        DESTINATION ${package_dir} COMPONENT library)
