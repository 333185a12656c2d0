add_executable(analysis_tests parts_test.cpp profile_test.cpp)
target_compile_options(analysis_tests PRIVATE -O0)
target_link_libraries(analysis_tests PRIVATE heapledger_analysis GTest::gtest_main)
gtest_discover_tests(analysis_tests)
