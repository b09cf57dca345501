# Installing, and the Debian package. The folders are fixed and no file names the prefix, so an
# installation can be moved.
include(CMakePackageConfigHelpers)
set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME Kiln)
set(generated ${PROJECT_BINARY_DIR}/install)

install(TARGETS kiln_runtime kiln_runtime_shared DESTINATION lib)
install(DIRECTORY runtime/include/kiln DESTINATION include)
# A component of its own, since Debian has this header in another package.
install(FILES ${KILN_DLPACK_HEADER} DESTINATION include/dlpack COMPONENT DLPack)
install(FILES LICENSE DESTINATION share/doc/kiln RENAME copyright)

write_basic_package_version_file(${generated}/KilnConfigVersion.cmake COMPATIBILITY SameMajorVersion)
configure_file(cmake/KilnConfig.cmake.in ${generated}/KilnConfig.cmake @ONLY)
install(FILES ${generated}/KilnConfig.cmake ${generated}/KilnConfigVersion.cmake
              cmake/KilnAddLibrary.cmake DESTINATION lib/cmake/Kiln)

function(kiln_install_pkg_config name libraries)
  configure_file(cmake/kiln.pc.in ${generated}/${name}.pc @ONLY)
  install(FILES ${generated}/${name}.pc DESTINATION lib/pkgconfig)
endfunction()
kiln_install_pkg_config(kiln [[-l:libkiln_runtime.a -pthread -ldl]])
kiln_install_pkg_config(kiln-shared [[-Wl,-rpath,${libdir} -lkiln_runtime]])

if(TARGET kiln-run)
  install(TARGETS kiln-run DESTINATION bin)
endif()

if(TARGET kiln)
  set_target_properties(kiln PROPERTIES INSTALL_RPATH $ORIGIN/../lib/kiln)
  if(KILN_BUNDLE_ALL)
    target_link_options(kiln PRIVATE LINKER:--disable-new-dtags) # its libraries then search there too
  endif()
  install(TARGETS kiln DESTINATION bin)
  install(CODE "set(program [[$<TARGET_FILE:kiln>]])
                set(strip [[${CMAKE_STRIP}]])
                set(bundle_all ${KILN_BUNDLE_ALL})
                include([[${PROJECT_SOURCE_DIR}/cmake/InstallLibraries.cmake]])")
  foreach(folder IN LISTS kiln_bundled_folders)
    install(DIRECTORY ${folder} DESTINATION share/kiln)
  endforeach()
  install(FILES README.md DESTINATION share/doc/kiln)
  install(DIRECTORY docs examples DESTINATION share/doc/kiln USE_SOURCE_PERMISSIONS
          PATTERN build EXCLUDE PATTERN __pycache__ EXCLUDE)
  foreach(name kiln kiln-run)
    install(FILES ${kiln_help}/kiln.1 DESTINATION share/man/man1 RENAME ${name}.1)
    install(FILES ${kiln_help}/kiln.bash DESTINATION share/bash-completion/completions RENAME ${name})
  endforeach()
  set(CPACK_PACKAGE_NAME kiln)
  set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "gcc | c-compiler") # for --emit shared
else()
  set(CPACK_PACKAGE_NAME kiln-runtime)
endif()

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR DEB)
  set(CPACK_INSTALL_CMAKE_PROJECTS ${PROJECT_BINARY_DIR} Kiln Kiln /)
  set(CPACK_PACKAGE_CONTACT "The Kiln authors")
  set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Ahead-of-time compiler for CPU and GPU kernels")
  set(CPACK_DEBIAN_PACKAGE_DESCRIPTION
      "Kiln compiles kernels written in index notation to an object file and a C header.")
  set(CPACK_STRIP_FILES ON)
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_DEPENDS libdlpack-dev)
  set(CPACK_DEBIAN_PACKAGE_SUGGESTS "libvulkan1, mesa-vulkan-drivers | vulkan-icd")
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
  include(CPack)
endif()
