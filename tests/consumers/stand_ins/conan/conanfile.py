"""Stands in for whichever of ConanCenter's packages it is exported as.

It packages the installed headers, and has the real recipe's CMake names, pins and definitions.
"""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from conan import ConanFile
from conan.errors import ConanInvalidConfiguration
from conan.tools.files import copy


@dataclass(frozen=True)
class Real:
    """What Tenon's recipe meets of a real package."""

    cmake_file: str
    cmake_target: str
    headers: str = ""  # what to copy from an installed include folder
    library: str = ""  # or the system's library, with the system's headers
    component: str = ""
    requires: tuple[str, ...] = ()
    defines: tuple[str, ...] = ()


PACKAGES = {
    "boost": Real("Boost", "Boost::headers", headers="boost/hana", component="headers"),
    "libzip": Real("libzip", "libzip::zip", library="zip"),
    "nlohmann_json": Real("nlohmann_json", "nlohmann_json::nlohmann_json", headers="nlohmann"),
    "opencl-icd-loader": Real("OpenCLICDLoader", "OpenCL::OpenCL", library="OpenCL"),
    "protozero": Real("protozero", "protozero::protozero"),
    "xsimd": Real("xsimd", "xsimd", headers="xsimd"),
    "xtensor": Real(
        "xtensor",
        "xtensor",
        headers="xtensor",
        requires=("xtl/0.8.0", "nlohmann_json/3.11.3", "xsimd/13.2.0"),
        defines=("XTENSOR_USE_XSIMD",),
    ),
    "xtl": Real("xtl", "xtl", headers="xtl"),
    "zlib": Real("ZLIB", "ZLIB::ZLIB", library="z"),
}


class StandIn(ConanFile):
    options: ClassVar[Any] = {"header_only": [True, False]}
    default_options: ClassVar = {"header_only": False}

    def configure(self) -> None:
        self.package_type = "static-library" if PACKAGES[self.name].library else "header-library"

    def requirements(self) -> None:
        for reference in PACKAGES[self.name].requires:
            self.requires(reference)

    def validate(self) -> None:
        if self.name == "boost" and not self.options.header_only:
            raise ConanInvalidConfiguration("without header_only, all of Boost would be compiled")

    def package(self) -> None:
        if headers := PACKAGES[self.name].headers:
            prefixes = os.environ["STAND_IN_PREFIXES"].split(";")
            folders = (Path(prefix, "include", headers) for prefix in prefixes)
            source = next(folder for folder in folders if folder.is_dir())
            copy(self, "*", source, Path(self.package_folder, "include", headers))

    def package_info(self) -> None:
        real = PACKAGES[self.name]
        self.cpp_info.set_property("cmake_file_name", real.cmake_file)
        info = self.cpp_info.components[real.component] if real.component else self.cpp_info
        info.set_property("cmake_target_name", real.cmake_target)
        info.defines = list(real.defines)
        info.libdirs = []
        if real.library:
            info.includedirs = []
            info.system_libs = [real.library]
