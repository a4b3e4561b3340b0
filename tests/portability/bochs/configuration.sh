# shellcheck shell=bash
# AVX-512 on any x86-64 processor. Bochs boots Linux, with no network, from a CD that has the checks
# in its initramfs. They are built for AVX-512BW alone, and with VNNI and BF16.
configuration_bochs() {
  use_debian g++-12 busybox-static cpio isolinux mmdebstrap syslinux-common xorriso
  local system=$root/.deps/portability/bochs processor program
  if [[ ! -e $system/complete ]]; then # Debian 12's Bochs lacks BF16, so 13's is unpacked
    rm -rf "$system"
    mmdebstrap --variant=extract --include=bochs-term,bochsbios,vgabios,linux-image-cloud-amd64 \
      trixie "$system"
    touch "$system/complete"
  fi

  mkdir guest cd
  for processor in skylake-avx512 cooperlake; do
    for program in bytes check; do
      compile g++-12 -static -std=c++20 -O2 -march=$processor \
        "$root/tests/portability/$program.cpp" -o guest/$program-$processor
    done
  done
  objdump --disassemble guest/check-cooperlake | grep --count vdpbf16ps
  cp /bin/busybox "$root/tests/portability/bochs/init" guest/
  (cd guest && find . | cpio --create --format=newc --quiet) >cd/initrd
  cp "$system"/boot/vmlinuz-* cd/linux
  cp /usr/lib/ISOLINUX/isolinux.bin /usr/lib/syslinux/modules/bios/ldlinux.c32 cd/
  # Rebooting by a triple fault ends Bochs, and so does a panic.
  echo 'default linux initrd=initrd console=ttyS0,115200 quiet acpi=off reboot=t panic=-1' \
    >cd/isolinux.cfg
  xorriso -as mkisofs -quiet -b isolinux.bin -no-emul-boot -boot-load-size 4 -boot-info-table \
    -o cd.iso cd

  local libraries=$system/usr/lib/x86_64-linux-gnu
  SHARE=$system/usr/share LTDL_LIBRARY_PATH=$libraries/bochs/plugins TERM=dumb timeout 900 \
    "$libraries/ld-linux-x86-64.so.2" --library-path "$libraries:$libraries/pulseaudio" \
    "$system/usr/bin/bochs-bin" -q -f "$root/tests/portability/bochs/bochsrc" </dev/null ||
    true # its status is never 0
  cat serial.log
  (($(grep --count ' passed' serial.log) == 4))
  echo "AVX-512BW, and with VNNI and BF16, on $(grep -om 1 'Bochs x86 Emulator [0-9.]*' bochs.log)"
}
