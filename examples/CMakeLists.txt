add_executable(conv_example conv.c)
target_link_libraries(conv_example PRIVATE tilewright::tilewright)
target_compile_options(conv_example PRIVATE -Wpedantic)
set_target_properties(conv_example PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)
