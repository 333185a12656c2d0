add_executable(collector_tests
  daemon_test.cpp identity_test.cpp ledger_test.cpp migration_test.cpp server_test.cpp
  supervisor_test.cpp wire_test.cpp)
compile_folders_as_units(collector_tests)
target_compile_options(collector_tests PRIVATE -O0)
target_link_libraries(collector_tests PRIVATE heapledger_daemon heapledger_supervisor GTest::gtest_main)
gtest_discover_tests(collector_tests)
