# Sets D3_SCRIPT to the modules of D3 5 that the HTML report uses, as one script.
find_path(D3_MODULES d3-selection/dist/d3-selection.min.js
  PATHS ENV CMAKE_PREFIX_PATH ${CMAKE_SYSTEM_PREFIX_PATH}
  PATH_SUFFIXES lib/node_modules/d3/node_modules share/nodejs NO_CMAKE_FIND_ROOT_PATH REQUIRED
  DOC "The folder with the modules of D3 5: Debian's node-d3, conda-forge's d3, or npm's")
find_file(D3_MODULES_LICENCE NAMES d3-selection/LICENSE ../doc/node-d3/copyright PATHS ${D3_MODULES}
  NO_DEFAULT_PATH NO_CMAKE_FIND_ROOT_PATH REQUIRED)

set(D3_SCRIPT ${CMAKE_CURRENT_BINARY_DIR}/d3.js)
file(WRITE ${D3_SCRIPT}.new "")
# Each after those that it needs.
foreach(module array collection color format interpolate time time-format scale axis path shape
    selection)
  file(READ ${D3_MODULES}/d3-${module}/dist/d3-${module}.min.js text)
  file(APPEND ${D3_SCRIPT}.new "${text}\n")
endforeach()
file(COPY_FILE ${D3_SCRIPT}.new ${D3_SCRIPT} ONLY_IF_DIFFERENT)
