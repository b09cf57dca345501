# A build with no compiler in it, for a machine that only runs kernels.
add_subdirectory(runtime)

find_library(KILN_JANSSON libjansson.a)
if(KILN_JANSSON)
  add_subdirectory(support)
  add_subdirectory(tools/common)
  add_executable(kiln-run tools/main/kiln_run.c)
  target_link_libraries(kiln-run PRIVATE kiln_tools_common)
else()
  message(STATUS "No kiln-run: it needs libjansson.a")
endif()
include(cmake/Products.cmake)
