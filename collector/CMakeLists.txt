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
