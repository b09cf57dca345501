add_subdirectory(common)

find_package(SQLite3 3.24 REQUIRED)
kiln_folder_library(tools kiln_tools_common kiln_frontend kiln_onnx kiln_passes kiln_llvm kiln_spirv
                    kiln_rdu SQLite::SQLite3)
file(GLOB command_sources CONFIGURE_DEPENDS rdu/*.c store/*.c tune/*.c)
target_sources(kiln_tools PRIVATE ${command_sources})

# The style and the script of the RDU page are compiled in.
kiln_file_literal(${CMAKE_CURRENT_SOURCE_DIR}/rdu/page.css css)
kiln_file_literal(${CMAKE_CURRENT_SOURCE_DIR}/rdu/page.js js)
file(GENERATE OUTPUT rdu/page.inc
     CONTENT "static const char PAGE_CSS[] = ${css};\nstatic const char PAGE_JS[] = ${js};\n")
set_source_files_properties(rdu/page.c PROPERTIES INCLUDE_DIRECTORIES ${CMAKE_CURRENT_BINARY_DIR}/rdu)

add_executable(kiln main/kiln.c)
target_link_libraries(kiln PRIVATE kiln_tools)

add_executable(kiln-run main/kiln_run.c)
target_link_libraries(kiln-run PRIVATE kiln_tools_common)
