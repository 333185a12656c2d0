pkg_check_modules(BINARY_FORMATS REQUIRED IMPORTED_TARGET libdw libelf liblzma zlib)
find_package(Iconv REQUIRED)
find_package(Threads REQUIRED)

add_library(heapledger_analysis STATIC
  base/function_name.cpp
  base/glob.cpp
  base/literal_index.cpp
  base/output.cpp
  base/rust_legacy.cpp
  base/rust_v0.cpp
  base/text.cpp
  base/text_file.cpp
  binary/binary.cpp
  binary/debug_files.cpp
  binary/debuginfod.cpp
  binary/die_names.cpp
  binary/elf_file.cpp
  binary/function_table.cpp
  binary/implied_sections.cpp
  binary/line_table.cpp
  binary/places.cpp
  binary/references.cpp
  binary/source_lines.cpp
  binary/split_units.cpp
  binary/string_search.cpp
  diff/diff.cpp
  diff/diff_json.cpp
  diff/diff_report.cpp
  diff/diff_text.cpp
  diff/peak_change.cpp
  diff/site_matcher.cpp
  diff/stack_keys.cpp
  export/diff_model.cpp
  export/html.cpp
  export/model_writer.cpp
  export/page_facts.cpp
  export/pprof_writer.cpp
  export/report_model.cpp
  export/weighted_stacks.cpp
  profile/assurance.cpp
  profile/baseline.cpp
  profile/coverage.cpp
  profile/frames.cpp
  profile/gates.cpp
  profile/group_growth.cpp
  profile/heaps.cpp
  profile/holders.cpp
  profile/mark_gains.cpp
  profile/ownership.cpp
  profile/peaks.cpp
  profile/process_profile.cpp
  profile/process_words.cpp
  profile/profile.cpp
  profile/resident.cpp
  profile/rise.cpp
  profile/rollup.cpp
  profile/sampling.cpp
  profile/scope_names.cpp
  profile/selection.cpp
  profile/shortages.cpp
  profile/site_table.cpp
  profile/summary.cpp
  profile/suppressor.cpp
  profile/test_blame.cpp
  profile/trend.cpp
  profile/verdict.cpp
  report/binary_survey.cpp
  report/finding_words.cpp
  report/generated_suppressions.cpp
  report/json_report.cpp
  report/json_writer.cpp
  report/junit.cpp
  report/markdown.cpp
  report/page.cpp
  report/profile_json.cpp
  report/resident_text.cpp
  report/stack_text.cpp
  report/text_parts.cpp
  report/text_report.cpp
  report/versions.cpp
  rules/baseline_file.cpp
  rules/scope_rules.cpp
  rules/stored_rules.cpp
  rules/suppressions.cpp
  rules/utilities.cpp
  symbols/annotate.cpp
  symbols/embedded_libraries.cpp
  symbols/library_extent.cpp
  symbols/module_reader.cpp
  symbols/names.cpp
  symbols/packages.cpp)
target_link_libraries(heapledger_analysis
  PUBLIC heapledger_ledger absl::flat_hash_map
  PRIVATE absl::str_format PkgConfig::BINARY_FORMATS PkgConfig::ZSTD Threads::Threads
    Iconv::Iconv ${CMAKE_DL_LIBS})
compile_folders_as_units(heapledger_analysis)
target_compile_definitions(heapledger_analysis PRIVATE HEAPLEDGER_VERSION="${PROJECT_VERSION}")
# gcc 12 sees an overlap that cannot happen wherever a literal is put before a std::string.
target_compile_options(heapledger_analysis PUBLIC $<$<CXX_COMPILER_ID:GNU>:-Wno-restrict>)

# Defines `function` of base/embedded_files.h, which returns the file's bytes.
function(embed_file function path)
  set(source ${CMAKE_CURRENT_BINARY_DIR}/${function}.cpp)
  # The hash makes the source change with the file, which compiler caches cannot see by themselves.
  file(SHA256 ${path} hash)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${path})
  configure_file(base/embedded_file.cpp.in ${source} @ONLY)
  target_sources(heapledger_analysis PRIVATE ${source})
endfunction()

embed_file(builtin_scopes_text ${CMAKE_CURRENT_SOURCE_DIR}/rules/builtin.scopes)
install(FILES rules/builtin.scopes DESTINATION share/heapledger)

include(D3)
embed_file(d3_script_text ${D3_SCRIPT})
embed_file(d3_licence_text ${D3_MODULES_LICENCE})
embed_file(page_template_text ${CMAKE_CURRENT_SOURCE_DIR}/export/page/page.html)
embed_file(page_style_text ${CMAKE_CURRENT_SOURCE_DIR}/export/page/page.css)
include(PageScript)
join_page_modules(${CMAKE_CURRENT_BINARY_DIR}/page.js ${CMAKE_CURRENT_SOURCE_DIR}/export/page
  format dom table model selection figures timelines stack head breakdown charts flame sites controls
  live main)
embed_file(page_script_text ${CMAKE_CURRENT_BINARY_DIR}/page.js)

add_library(heapledger_doctor STATIC
  doctor/gpu.cpp doctor/machine.cpp doctor/needed_libraries.cpp doctor/process.cpp
  doctor/program.cpp)
target_link_libraries(heapledger_doctor
  PRIVATE heapledger_analysis heapledger_attach heapledger_supervisor heapledger_library_search)
compile_folders_as_units(heapledger_doctor)

add_library(heapledger_manual STATIC manual/completions.cpp manual/pages.cpp)
target_link_libraries(heapledger_manual PRIVATE heapledger_analysis)
compile_folders_as_units(heapledger_manual)

add_subdirectory(live)
add_subdirectory(top)
add_subdirectory(cli)
