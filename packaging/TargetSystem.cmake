# Read by CPack first. Tells dpkg's tools which system the packages are for; in a cross build that is
# the sysroot, for which scripts/arm64 keeps a dpkg database.
set(triplet ${CPACK_HEAPLEDGER_PROCESSOR}-linux-gnu)
set(CPACK_HEAPLEDGER_LIBRARY_FOLDERS
  ${CPACK_HEAPLEDGER_SYSROOT}/lib/${triplet} ${CPACK_HEAPLEDGER_SYSROOT}/usr/lib/${triplet})
if(CPACK_HEAPLEDGER_SYSROOT)
  set(ENV{DPKG_ADMINDIR} ${CPACK_HEAPLEDGER_SYSROOT}/var/lib/dpkg)
  set(ENV{DEB_HOST_ARCH} ${CPACK_DEBIAN_PACKAGE_ARCHITECTURE})
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS_PRIVATE_DIRS ${CPACK_HEAPLEDGER_LIBRARY_FOLDERS})
endif()
