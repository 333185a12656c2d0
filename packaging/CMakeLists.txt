# What an install has besides the command and the library, and the .deb and the tarball.
set(doc share/doc/heapledger)

# The command writes these from the table behind --help.
function(install_from_command flag name destination)
  set(file ${CMAKE_CURRENT_BINARY_DIR}/${name})
  add_custom_command(OUTPUT ${file} COMMAND heapledger_command ${flag} >${file}
    DEPENDS heapledger_command)
  target_sources(heapledger_manual_files PRIVATE ${file})
  install(FILES ${file} DESTINATION ${destination})
endfunction()

add_custom_target(heapledger_manual_files ALL)
install_from_command(--man-page heapledger.1 share/man/man1)
install_from_command(--bash-completion heapledger share/bash-completion/completions)
install_from_command(--zsh-completion _heapledger share/zsh/site-functions)

install(DIRECTORY ../docs DESTINATION ${doc})
install(FILES ../LICENSE DESTINATION ${doc} RENAME copyright)
install(FILES ../README.md NOTICES.md DESTINATION ${doc})
# The packages of which code is compiled into the command.
foreach(package libabsl-dev libcli11-dev libcpp-httplib-dev libfmt-dev libjs-d3 libncurses-dev
    libprotozero-dev libspdlog-dev nlohmann-json3-dev)
  install(FILES /usr/share/doc/${package}/copyright DESTINATION ${doc}/licences
    RENAME ${package} OPTIONAL)
endforeach()

set(CPACK_GENERATOR DEB TGZ)
set(CPACK_PACKAGE_CONTACT "The heapledger authors <heapledger@localhost>")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "finds leaks and heap corruption in unmodified programs")
set(CPACK_PACKAGE_DESCRIPTION
  "A preloaded library records a program's allocations, and the heapledger\n\
command says which library each leak or damaged block belongs to.")
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR}/packages)
set(CPACK_PACKAGE_FILE_NAME heapledger-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_RESOURCE_FILE_LICENSE ${PROJECT_SOURCE_DIR}/LICENSE)
set(CPACK_SOURCE_GENERATOR "")
set(CPACK_STRIP_FILES ON)
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
  OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)

set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION devel)
string(REPLACE x86_64 amd64 architecture ${CMAKE_SYSTEM_PROCESSOR})
string(REPLACE aarch64 arm64 CPACK_DEBIAN_PACKAGE_ARCHITECTURE ${architecture})
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
# The library maps these itself, so dpkg-shlibdeps cannot see them.
set(CPACK_DEBIAN_PACKAGE_DEPENDS "libmimalloc2.0, libunwind8")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS libdebuginfod1)
file(GLOB CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA debian/*)

set(CPACK_HEAPLEDGER_SYSROOT "${CMAKE_SYSROOT}")
set(CPACK_HEAPLEDGER_PROCESSOR ${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_PROJECT_CONFIG_FILE ${CMAKE_CURRENT_SOURCE_DIR}/TargetSystem.cmake)
set(CPACK_PRE_BUILD_SCRIPTS ${CMAKE_CURRENT_SOURCE_DIR}/FinishTree.cmake)
include(CPack)
