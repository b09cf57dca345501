add_subdirectory(common)

kiln_folder_library(tools kiln_tools_common kiln_frontend kiln_onnx kiln_passes kiln_llvm kiln_spirv)
include(rdu/rdu.cmake)
include(store/store.cmake)
file(GLOB tuner_sources CONFIGURE_DEPENDS tune/*.c)
target_sources(kiln_tools PRIVATE ${tuner_sources})

add_executable(kiln main/kiln.c)
target_link_libraries(kiln PRIVATE kiln_tools)

add_executable(kiln-run main/kiln_run.c)
target_link_libraries(kiln-run PRIVATE kiln_tools_common)
