add_library(heapledger_live STATIC
  attribution.cpp
  attributor.cpp
  control_answers.cpp
  metrics.cpp
  monitor.cpp
  name_cache.cpp
  name_reader.cpp
  tables.cpp
  web_pages.cpp)
target_link_libraries(heapledger_live PUBLIC heapledger_analysis heapledger_daemon)
target_compile_definitions(heapledger_live PRIVATE HEAPLEDGER_VERSION="${PROJECT_VERSION}")
compile_folders_as_units(heapledger_live)
