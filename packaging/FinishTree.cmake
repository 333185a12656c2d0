# Run by CPack on the installed tree, before it is packed.
set(prefix ${CPACK_TEMPORARY_DIRECTORY})
set(sysroot ${CPACK_HEAPLEDGER_SYSROOT})

function(follow_debian_policy)
  set(changelog ${prefix}/usr/share/doc/heapledger/changelog)
  string(TIMESTAMP now "%a, %d %b %Y %H:%M:%S +0000" UTC)
  file(WRITE ${changelog} "heapledger (${CPACK_PACKAGE_VERSION}) bookworm; urgency=medium\n\n"
    "  * Release ${CPACK_PACKAGE_VERSION}.\n\n -- ${CPACK_PACKAGE_CONTACT}  ${now}\n")
  file(CHMOD ${changelog} PERMISSIONS OWNER_READ OWNER_WRITE GROUP_READ WORLD_READ)
  execute_process(COMMAND gzip -9n ${changelog} ${prefix}/usr/share/man/man1/heapledger.1
    COMMAND_ERROR_IS_FATAL ANY)
  file(RENAME ${prefix}/usr/share/zsh/site-functions ${prefix}/usr/share/zsh/vendor-completions)
endfunction()

# Copies the notice of the package that owns `library`, and the licence texts that it refers to.
function(add_notice library)
  cmake_path(GET library FILENAME name)
  execute_process(COMMAND dpkg-query --search */${CPACK_HEAPLEDGER_PROCESSOR}-linux-gnu/${name}
    OUTPUT_VARIABLE owner COMMAND_ERROR_IS_FATAL ANY)
  string(REGEX MATCH "^[^:]+" package "${owner}")
  execute_process(COMMAND dpkg-query --show "--showformat=\${source:Package} \${source:Version}\n"
    ${package} OUTPUT_VARIABLE source COMMAND_ERROR_IS_FATAL ANY)
  file(APPEND ${licences}/SOURCES "${name}: ${source}")
  file(COPY_FILE ${sysroot}/usr/share/doc/${package}/copyright ${licences}/${package})
endfunction()

function(add_licence_texts)
  file(GLOB notices ${licences}/*)
  foreach(notice IN LISTS notices)
    file(READ ${notice} text)
    string(REGEX MATCHALL "/usr/share/common-licenses/[A-Za-z0-9.-]*[A-Za-z0-9]" texts "${text}")
    file(COPY ${texts} DESTINATION ${licences}/common-licenses FOLLOW_SYMLINK_CHAIN)
  endforeach()
endfunction()

# Bundles the library, and whatever it needs, unless every system has it.
function(bundle soname)
  if(soname MATCHES "^(ld-linux|lib(c|m|gcc_s|stdc\\+\\+)\\.so)" OR EXISTS ${bundled}/${soname})
    return()
  endif()
  find_file(library_${soname} ${soname} PATHS ${CPACK_HEAPLEDGER_LIBRARY_FOLDERS}
    NO_DEFAULT_PATH NO_CACHE REQUIRED)
  file(COPY_FILE ${library_${soname}} ${bundled}/${soname})
  add_notice(${library_${soname}})
  bundle_what_is_needed_by(${bundled}/${soname})
endfunction()

function(bundle_what_is_needed_by binary)
  execute_process(COMMAND readelf --dynamic ${binary} OUTPUT_VARIABLE table
    COMMAND_ERROR_IS_FATAL ANY)
  string(REGEX REPLACE "[][]" "|" table "${table}")
  string(REGEX MATCHALL "NEEDED[^|]*\\|[^|]+" entries "${table}")
  foreach(entry IN LISTS entries)
    string(REGEX REPLACE ".*\\|" "" soname "${entry}")
    bundle(${soname})
  endforeach()
endfunction()

if(CPACK_GENERATOR STREQUAL DEB)
  follow_debian_policy()
else()
  set(bundled ${prefix}/lib/heapledger)
  set(licences ${prefix}/share/doc/heapledger/licences)
  file(MAKE_DIRECTORY ${bundled} ${licences})
  bundle_what_is_needed_by(${prefix}/bin/heapledger)
  bundle_what_is_needed_by(${bundled}/http.so)
  bundle(libmimalloc.so.2)
  bundle(libunwind-${CPACK_HEAPLEDGER_PROCESSOR}.so.8)
  add_licence_texts()
endif()
