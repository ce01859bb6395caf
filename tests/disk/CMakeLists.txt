add_library(test_disk MODULE disk.c)
target_compile_options(test_disk PRIVATE ${KEYRAIL_WARNINGS})
target_link_libraries(test_disk PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(test_disk PROPERTIES PREFIX "" C_VISIBILITY_PRESET default)
