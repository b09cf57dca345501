# `kiln rdu`, as part of kiln_tools. The page's style and script are compiled in.
file(GLOB rdu_sources CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/*.c)
target_sources(kiln_tools PRIVATE ${rdu_sources})
target_link_libraries(kiln_tools PUBLIC kiln_rdu)

kiln_file_literal(${CMAKE_CURRENT_LIST_DIR}/page.css css)
kiln_file_literal(${CMAKE_CURRENT_LIST_DIR}/page.js js)
file(GENERATE OUTPUT rdu/page.inc
  CONTENT "static const char PAGE_CSS[] = ${css};\nstatic const char PAGE_JS[] = ${js};\n")
set_source_files_properties(${CMAKE_CURRENT_LIST_DIR}/page.c PROPERTIES
  INCLUDE_DIRECTORIES ${CMAKE_CURRENT_BINARY_DIR}/rdu)
