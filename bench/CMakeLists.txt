find_package(benchmark REQUIRED)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bench)

add_executable(busy_server busy_server.cpp)
add_executable(many_blocks many_blocks.cpp)
add_executable(many_sites many_sites.cpp)
add_executable(single_calls single_calls.cpp)
target_link_libraries(single_calls PRIVATE benchmark::benchmark)
