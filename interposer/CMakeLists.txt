# libheapledger.so. It needs nothing but libc at load time, so it is compiled without exceptions and
# linked as C. mimalloc and libunwind are mapped at run time; only the latter's headers are needed.
pkg_check_modules(LIBUNWIND REQUIRED libunwind-generic)

set(folders /usr/lib/${CMAKE_SYSTEM_PROCESSOR}-linux-gnu /usr/lib64 /usr/lib /usr/local/lib)
list(JOIN folders ":" folders)
add_library(heapledger_library_search INTERFACE)
target_compile_definitions(heapledger_library_search INTERFACE
  HEAPLEDGER_LIBRARY_FOLDERS="${folders}"
  HEAPLEDGER_LIBUNWIND_FILE="libunwind-${CMAKE_SYSTEM_PROCESSOR}.so.8")

add_library(heapledger_interposer_options INTERFACE)
target_compile_options(heapledger_interposer_options INTERFACE
  "$<$<COMPILE_LANGUAGE:CXX>:-fno-exceptions;-fno-rtti;-fno-threadsafe-statics;-Wno-ignored-attributes>"
  $<$<CXX_COMPILER_ID:Clang>:-Wno-unknown-attributes>
  # Packing neighbouring fields into vectors stalls on the narrower stores just before.
  -fno-tree-slp-vectorize
  -fasynchronous-unwind-tables -fno-stack-protector -U_FORTIFY_SOURCE -fno-plt
  # Some wrappers must leave no frame, whatever the build type.
  -O2)
target_link_libraries(heapledger_interposer_options INTERFACE heapledger_library_search)
target_include_directories(heapledger_interposer_options SYSTEM INTERFACE ${LIBUNWIND_INCLUDE_DIRS})

function(add_interposer_layer name)
  add_library(${name} OBJECT ${ARGN})
  target_link_libraries(${name} PRIVATE heapledger_interposer_options)
  set_target_properties(${name} PROPERTIES
    POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
  compile_folders_as_units(${name})
endfunction()

# From the bottom up. A folder includes only those before it; process/events.h is the way back up.
file(GLOB unwinding CONFIGURE_DEPENDS
  platform/*.cpp platform/${CMAKE_SYSTEM_PROCESSOR}/*.cpp platform/${CMAKE_SYSTEM_PROCESSOR}/*.S
  elf/*.cpp process/*.cpp stack/*.cpp)
file(GLOB recording CONFIGURE_DEPENDS python/*.cpp accounts/*.cpp blocks/*.cpp threads/*.cpp
  faults/*.cpp tracking/*.cpp scan/*.cpp transport/*.cpp)
file(GLOB wrapping CONFIGURE_DEPENDS lifecycle/*.cpp hooks/*.cpp hooks/cuda/*.cpp entry/*.cpp)
add_interposer_layer(heapledger_unwinding ${unwinding})
add_interposer_layer(heapledger_recording ${recording})
add_interposer_layer(heapledger_wrapping ${wrapping})
target_compile_options(heapledger_wrapping PRIVATE
  -fno-builtin-malloc -fno-builtin-calloc -fno-builtin-realloc -fno-builtin-free -fsized-deallocation)

add_library(heapledger_interposer SHARED $<TARGET_OBJECTS:heapledger_unwinding>
  $<TARGET_OBJECTS:heapledger_recording> $<TARGET_OBJECTS:heapledger_wrapping>)
set_target_properties(heapledger_interposer PROPERTIES OUTPUT_NAME heapledger LINKER_LANGUAGE C)
target_link_options(heapledger_interposer PRIVATE
  -static-libgcc -nodefaultlibs LINKER:-z,defs,-z,now,-z,nodelete,-Bsymbolic,--as-needed
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/unexported.map)
# One library without these marks turns a process's shadow stacks off, or keeps it from starting.
# Our calls and returns pair up, but Debian's start files lack the marks, so the linker must set them.
include(CheckLinkerFlag)
check_linker_flag(C LINKER:--fatal-warnings,-z,shstk linker_has_shstk)
check_linker_flag(C LINKER:--fatal-warnings,-z,gcs=always,-z,gcs-report=none linker_has_gcs)
target_link_options(heapledger_interposer PRIVATE
  $<$<BOOL:${linker_has_shstk}>:LINKER:-z,shstk>
  $<$<BOOL:${linker_has_gcs}>:LINKER:-z,gcs=always,-z,gcs-report=none>
  # Keeps the symbol table off the code's pages, so that it can be edited where code cannot.
  LINKER:-z,separate-code)
target_link_libraries(heapledger_interposer PRIVATE c gcc)
install(TARGETS heapledger_interposer LIBRARY DESTINATION lib)
configure_file(include/heapledger.h ${PROJECT_BINARY_DIR}/include/heapledger.h COPYONLY)
install(FILES include/heapledger.h DESTINATION include)
configure_file(heapledger_pytest/__init__.py
  ${PROJECT_BINARY_DIR}/share/heapledger/heapledger_pytest/__init__.py COPYONLY)
install(FILES heapledger_pytest/__init__.py DESTINATION share/heapledger/heapledger_pytest)
