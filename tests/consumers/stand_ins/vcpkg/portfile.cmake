# Stands in for whichever of vcpkg's ports it is copied to. As the real ports do, it installs the
# headers, and the library's own CMake package under share/<package>. boost-hana gets no package,
# which it lacked before Boost 1.85, and none of Boost's other headers.

set(VCPKG_BUILD_TYPE release)
file(WRITE "${CURRENT_PACKAGES_DIR}/share/${PORT}/copyright" "A stand-in for ${PORT}\n")

if(PORT MATCHES "^(libzip|opencl|protozero|zlib)$") # the system's will be found
  set(VCPKG_POLICY_EMPTY_PACKAGE enabled)
  return()
endif()

set(headers ${PORT})
set(package ${PORT})
if(PORT STREQUAL "boost-hana")
  set(headers boost/hana)
  set(package "")
elseif(PORT STREQUAL "nlohmann-json")
  set(headers nlohmann)
  set(package nlohmann_json)
endif()

foreach(prefix IN ITEMS $ENV{STAND_IN_PREFIXES})
  if(EXISTS "${prefix}/include/${headers}")
    set(installed "${prefix}")
    break()
  endif()
endforeach()

file(GLOB files "${installed}/include/${headers}" "${installed}/include/${headers}.hpp")
get_filename_component(destination "${CURRENT_PACKAGES_DIR}/include/${headers}" DIRECTORY)
file(COPY ${files} DESTINATION "${destination}")

if(package)
  file(GLOB folder "${installed}/*/cmake/${package}")
  file(COPY ${folder} DESTINATION "${CURRENT_PACKAGES_DIR}/share/cmake")
  vcpkg_cmake_config_fixup(PACKAGE_NAME ${package} CONFIG_PATH share/cmake/${package})
endif()
