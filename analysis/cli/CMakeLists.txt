find_package(CLI11 REQUIRED)

add_executable(heapledger_command
  analysis_options.cpp
  analysis_subcommands.cpp
  attach_command.cpp
  collect.cpp
  collector_subcommands.cpp
  delivery.cpp
  diff_command.cpp
  doctor_command.cpp
  ledger_input.cpp
  live_commands.cpp
  main.cpp
  recording.cpp
  report_command.cpp
  run.cpp
  run_log.cpp
  scopes_command.cpp
  selection_options.cpp)
set_target_properties(heapledger_command PROPERTIES OUTPUT_NAME heapledger)
compile_folders_as_units(heapledger_command)
target_compile_definitions(heapledger_command PRIVATE HEAPLEDGER_VERSION="${PROJECT_VERSION}")
# Nothing here is hot, and optimising CLI11 is slow.
target_compile_options(heapledger_command PRIVATE -O1)
target_link_libraries(heapledger_command
  PRIVATE heapledger_attach heapledger_doctor heapledger_live heapledger_manual
    heapledger_supervisor heapledger_top absl::time CLI11::CLI11)
add_dependencies(heapledger_command heapledger_interposer)

# The command finds the library at ../lib, so both folders keep these names under any prefix.
set_target_properties(heapledger_command PROPERTIES INSTALL_RPATH $ORIGIN/../lib/heapledger)
install(TARGETS heapledger_command RUNTIME DESTINATION bin)
