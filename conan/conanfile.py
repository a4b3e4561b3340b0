"""The Conan 2 recipe. `conan create conan -s compiler.cppstd=20` packages this checkout."""

from pathlib import Path
from typing import Any, ClassVar

from conan import ConanFile
from conan.tools.build import check_min_cppstd
from conan.tools.files import copy

# The same flags as the CMake target carries.
CONSTEXPR_LIMITS = {
    "gcc": ["-fconstexpr-ops-limit=4294967296", "-fconstexpr-loop-limit=16777216"],
    "clang": ["-fconstexpr-steps=2147483647", "-fbracket-depth=2048"],
    "apple-clang": ["-fconstexpr-steps=2147483647", "-fbracket-depth=2048"],
}


class TenonRecipe(ConanFile):
    name = "tenon"
    version = "0.1.0"
    description = "Tensor programs as C++ types"
    license = "MIT"
    topics = ("tensor", "autodiff", "simd", "header-only")
    package_type = "header-library"
    # Conan replaces these two with objects of its own.
    settings: ClassVar[Any] = ("os", "arch", "compiler", "build_type")
    options: ClassVar[Any] = {"with_zlib": [True, False]}
    default_options: ClassVar = {"with_zlib": False, "boost/*:header_only": True}
    no_copy_source = True

    def export_sources(self) -> None:
        for pattern in ("include/*", "LICENSE"):
            copy(self, pattern, Path(self.recipe_folder).parent, self.export_sources_folder)

    def requirements(self) -> None:
        self.requires("xtensor/0.27.1")
        self.requires("xsimd/13.2.0")
        self.requires("boost/[>=1.83 <2]")
        self.requires("nlohmann_json/[>=3.11 <4]")
        if self.options.with_zlib:
            self.requires("zlib/[>=1.2.11 <2]")

    def package_id(self) -> None:
        self.info.clear()

    def validate(self) -> None:
        check_min_cppstd(self, 20)

    def package(self) -> None:
        copy(self, "include/*", self.source_folder, self.package_folder)
        copy(self, "LICENSE", self.source_folder, Path(self.package_folder) / "licenses")

    def package_info(self) -> None:
        self.cpp_info.bindirs = []
        self.cpp_info.libdirs = []
        self.cpp_info.requires = [
            "xtensor::xtensor",
            "xsimd::xsimd",
            "boost::headers",
            "nlohmann_json::nlohmann_json",
        ]
        self.cpp_info.cxxflags = list(CONSTEXPR_LIMITS.get(str(self.settings.compiler), []))
        if self.options.with_zlib:
            self.cpp_info.requires.append("zlib::zlib")
            self.cpp_info.defines.append("TENON_WITH_ZLIB")
