# shellcheck shell=bash
# Compiles Tenon's headers after Qt's own. Only Qt's headers are unpacked, and nothing is installed.
configuration_qt() {
  use_debian clang-19
  find_device_headers
  apt-get download -qq qt6-base-dev
  dpkg-deb --extract qt6-base-dev_*.deb qt
  compile clang++-19 -std=c++20 -fPIC -fsyntax-only -isystem qt/usr/include/x86_64-linux-gnu/qt6 \
    -DTENON_AFTER_QT -DTENON_WITH_TOOLKITS "$root/tests/special/macros_test.cpp"
  echo "$(echo qt6-base-dev_*.deb)$left_out"
}
