# What `kiln` and `kiln-run` share. It holds nothing of the compiler.
kiln_folder_library(tools_common kiln_runtime kiln_support m)
target_compile_definitions(kiln_tools_common PUBLIC KILN_VERSION="${PROJECT_VERSION}")
