# Jansson is linked statically, because `kiln-run` is copied alone to machines that have nothing
# installed.
find_library(KILN_JANSSON libjansson.a REQUIRED)
find_path(KILN_JANSSON_INCLUDE jansson.h REQUIRED)

kiln_folder_library(support ${KILN_JANSSON})
target_include_directories(kiln_support SYSTEM PUBLIC ${KILN_JANSSON_INCLUDE})
