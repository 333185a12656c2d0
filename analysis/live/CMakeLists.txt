add_library(heapledger_live STATIC
  control_answers.cpp
  departures.cpp
  label_sets.cpp
  live_page.cpp
  live_pprof.cpp
  live_process.cpp
  metrics.cpp
  monitor.cpp
  name_cache.cpp
  name_reader.cpp
  name_workers.cpp
  package_cache.cpp
  tables.cpp
  web_pages.cpp)
target_link_libraries(heapledger_live PUBLIC heapledger_analysis heapledger_daemon)
target_compile_definitions(heapledger_live PRIVATE HEAPLEDGER_VERSION="${PROJECT_VERSION}")
compile_folders_as_units(heapledger_live)
