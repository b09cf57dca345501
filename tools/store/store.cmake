# Adds the store and its commands to kiln_tools. `kiln-run` has none of it.
find_package(SQLite3 3.24 REQUIRED)
file(GLOB store_sources CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/*.c)
target_sources(kiln_tools PRIVATE ${store_sources})
target_link_libraries(kiln_tools PUBLIC SQLite::SQLite3)
set_source_files_properties(${CMAKE_CURRENT_LIST_DIR}/key.c PROPERTIES
  COMPILE_DEFINITIONS KILN_VERSION="${PROJECT_VERSION}")
