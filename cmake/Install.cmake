target_link_libraries(tilewright_static INTERFACE "$<INSTALL_INTERFACE:-lcpuinfo;-lpthreadpool>")

install(TARGETS tilewright tilewright_static EXPORT tilewright
        INCLUDES DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}")
install(FILES include/tilewright.h TYPE INCLUDE)
if(TILEWRIGHT_BUILD_TOOLS)
  install(TARGETS tw-profile)
endif()

include(CMakePackageConfigHelpers)
set(package "${CMAKE_INSTALL_LIBDIR}/cmake/tilewright")
install(EXPORT tilewright NAMESPACE tilewright:: FILE tilewrightConfig.cmake DESTINATION "${package}")
write_basic_package_version_file(tilewrightConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES "${PROJECT_BINARY_DIR}/tilewrightConfigVersion.cmake" DESTINATION "${package}")

# Paths are relative to the file, so that the prefix can be chosen at install time, or moved.
file(RELATIVE_PATH headers "${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig" "${CMAKE_INSTALL_FULL_INCLUDEDIR}")
list(JOIN cxx_runtime " " cxx_runtime)
configure_file(cmake/tilewright.pc.in tilewright.pc @ONLY)
install(FILES "${PROJECT_BINARY_DIR}/tilewright.pc" DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig")
