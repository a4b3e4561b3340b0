include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(package_dir "${CMAKE_INSTALL_DATADIR}/cmake/tenon")

configure_file("${CMAKE_CURRENT_LIST_DIR}/tenonConfig.cmake.in" tenonConfig.cmake @ONLY)
write_basic_package_version_file(tenonConfigVersion.cmake
  COMPATIBILITY SameMajorVersion ARCH_INDEPENDENT)

install(TARGETS tenon EXPORT tenonTargets INCLUDES DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}")
install(EXPORT tenonTargets NAMESPACE tenon:: DESTINATION "${package_dir}")
install(DIRECTORY include/tenon DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}")
install(FILES LICENSE DESTINATION "${CMAKE_INSTALL_DOCDIR}")
install(
  FILES "${PROJECT_BINARY_DIR}/tenonConfig.cmake"
        "${PROJECT_BINARY_DIR}/tenonConfigVersion.cmake"
        "${CMAKE_CURRENT_LIST_DIR}/devices.cmake"
        "${CMAKE_CURRENT_LIST_DIR}/find.cmake"
        "${CMAKE_CURRENT_LIST_DIR}/FindBoostHana.cmake"
  DESTINATION "${package_dir}")
