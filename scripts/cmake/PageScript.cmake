# Joins the page's modules into one script, since a file that works offline can import nothing. Each
# comes after those that it imports, and no two have a name in common.
function(join_page_modules output folder)
  file(WRITE ${output}.new "")
  foreach(module IN LISTS ARGN)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${folder}/${module}.js)
    file(READ ${folder}/${module}.js text)
    string(REGEX REPLACE "\nimport [^\n]*" "" text "${text}")
    string(REPLACE "\nexport " "\n" text "${text}")
    file(APPEND ${output}.new "${text}\n")
  endforeach()
  file(COPY_FILE ${output}.new ${output} ONLY_IF_DIFFERENT)
endfunction()
