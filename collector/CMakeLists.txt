include(${PROJECT_SOURCE_DIR}/cmake/StaticAbseil.cmake)
pkg_check_modules(ZSTD REQUIRED IMPORTED_TARGET GLOBAL libzstd)

add_library(heapledger_ledger STATIC
  ledger/chunk_reader.cpp
  ledger/chunk_writer.cpp
  ledger/ledger_decoder.cpp
  ledger/ledger_file.cpp
  ledger/process_decoder.cpp
  ledger/process_encoder.cpp
  ledger/timeline.cpp
  os/descriptor.cpp
  os/replacement_file.cpp)
target_link_libraries(heapledger_ledger PUBLIC absl::statusor absl::strings PRIVATE PkgConfig::ZSTD)

find_package(spdlog REQUIRED)
find_package(Threads REQUIRED)
pkg_check_modules(LIBDW REQUIRED IMPORTED_TARGET libdw libelf)

add_library(heapledger_server STATIC
  os/elf_facts.cpp
  server/address.cpp
  server/daemon.cpp
  server/journal.cpp
  server/kept_binaries.cpp
  server/ledger_finisher.cpp
  server/log.cpp
  server/recording.cpp
  server/server.cpp)
target_link_libraries(heapledger_server
  PUBLIC heapledger_ledger
  PRIVATE spdlog::spdlog PkgConfig::LIBDW Threads::Threads)

add_library(heapledger_supervisor STATIC
  supervisor/child.cpp
  supervisor/descendants.cpp
  supervisor/pinpoint.cpp
  supervisor/program_file.cpp
  supervisor/rendezvous.cpp
  supervisor/run_account.cpp
  supervisor/signal_relay.cpp
  supervisor/supervisor.cpp)
target_link_libraries(heapledger_supervisor PUBLIC heapledger_server)

foreach(library heapledger_ledger heapledger_server heapledger_supervisor)
  compile_folders_as_units(${library})
endforeach()
