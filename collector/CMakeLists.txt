add_library(heapledger_ledger STATIC
  ledger/chunk_reader.cpp
  ledger/chunk_writer.cpp
  ledger/drop_list.cpp
  ledger/identity.cpp
  ledger/ledger_decoder.cpp
  ledger/ledger_file.cpp
  ledger/migration.cpp
  ledger/privacy.cpp
  ledger/process_decoder.cpp
  ledger/process_encoder.cpp
  ledger/samples.cpp
  ledger/timeline.cpp
  os/descriptor.cpp
  os/elf_facts.cpp
  os/other_root.cpp
  os/replacement_file.cpp)
target_link_libraries(heapledger_ledger PUBLIC absl::inlined_vector absl::statusor absl::strings
  PRIVATE PkgConfig::LIBDW PkgConfig::ZSTD)

find_path(BOOST_INCLUDE_DIR boost/beast/http/parser.hpp REQUIRED)
find_package(spdlog REQUIRED)
find_package(Threads REQUIRED)
pkg_check_modules(LIBDW REQUIRED IMPORTED_TARGET libdw libelf)
pkg_check_modules(ZLIB REQUIRED IMPORTED_TARGET zlib)

add_library(heapledger_server STATIC
  os/cgroup.cpp
  os/device_meter.cpp
  os/other_process.cpp
  os/sandbox.cpp
  os/timed_socket.cpp
  server/address.cpp
  server/client.cpp
  server/server.cpp
  session/device_rests.cpp
  session/journal.cpp
  session/kept_binaries.cpp
  session/limit_watch.cpp
  session/recording.cpp
  session/session.cpp)
target_link_libraries(heapledger_server PUBLIC heapledger_ledger spdlog::spdlog
  PRIVATE Threads::Threads ${CMAKE_DL_LIBS})

add_library(heapledger_daemon STATIC
  daemon/control.cpp
  daemon/daemon.cpp
  daemon/http.cpp
  daemon/http_message.cpp
  daemon/intake.cpp
  daemon/ledger_finisher.cpp
  daemon/ledger_folder.cpp
  daemon/log.cpp
  daemon/workers.cpp)
target_link_libraries(heapledger_daemon
  PUBLIC heapledger_server
  PRIVATE PkgConfig::ZLIB Threads::Threads)
target_include_directories(heapledger_daemon SYSTEM PRIVATE ${BOOST_INCLUDE_DIR})

install(FILES deploy/heapledger.service DESTINATION lib/systemd/system)
install(FILES deploy/heapledger.sysusers DESTINATION lib/sysusers.d RENAME heapledger.conf)
install(FILES deploy/alerts.yml deploy/config.alloy deploy/dashboard.json deploy/preload.conf
  deploy/prometheus.yml
  DESTINATION share/heapledger/deploy)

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

add_library(heapledger_attach STATIC
  attach/attachment.cpp
  attach/code.cpp
  attach/filters.cpp
  attach/injection.cpp
  attach/machine_${CMAKE_SYSTEM_PROCESSOR}.cpp
  attach/safe_thread.cpp
  attach/script.cpp
  attach/target.cpp
  attach/tracee.cpp
  attach/waits.cpp)
target_link_libraries(heapledger_attach PUBLIC heapledger_server
  PRIVATE PkgConfig::LIBDW Threads::Threads)

foreach(library heapledger_ledger heapledger_server heapledger_daemon heapledger_supervisor
    heapledger_attach)
  compile_folders_as_units(${library})
endforeach()
