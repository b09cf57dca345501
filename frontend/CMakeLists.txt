kiln_folder_library(frontend kiln_ir)
add_subdirectory(onnx)
