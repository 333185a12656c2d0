# The part of tests/interposer that needs nothing but the library's own dependencies.
add_library(unwinder_oracle SHARED ../interposer/unwinder_oracle.cpp ../interposer/quiet_events.cpp
  $<TARGET_OBJECTS:heapledger_unwinding>)
set_target_properties(unwinder_oracle PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
target_compile_options(unwinder_oracle PRIVATE -fno-builtin -fno-threadsafe-statics)
