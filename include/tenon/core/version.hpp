#pragma once

// Tenon's version, as macros so that #if can test it. CMake and Conan read it from here.
// vcpkg/tenon/vcpkg.json has to repeat it.

// NOLINTBEGIN(*-macro-to-enum,*-macro-usage)
#define TENON_VERSION_MAJOR 0
#define TENON_VERSION_MINOR 1
#define TENON_VERSION_PATCH 0
// NOLINTEND(*-macro-to-enum,*-macro-usage)
