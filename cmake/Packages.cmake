# `cmake --install`, and CPack's two packages: a .deb of the same files, and the bundle as a .tar.gz.
include(GNUInstallDirs)

install(TARGETS graft COMPONENT program)

# A distribution's own libstdc++ may be too old for graft, so the compiler's libraries go with it.
set(runtime ${CMAKE_INSTALL_LIBDIR}/graft)
foreach(name libgcc_s.so.1 libgomp.so.1 libstdc++.so.6)
  execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-file-name=${name} OUTPUT_VARIABLE path OUTPUT_STRIP_TRAILING_WHITESPACE)
  file(REAL_PATH ${path} path)
  install(FILES ${path} DESTINATION ${runtime} RENAME ${name} COMPONENT program)
  cmake_path(GET path PARENT_PATH compiler_libraries)
endforeach()
# One search path for both places. CMake pads a path that it will rewrite with empty entries, which mean the working folder.
set_target_properties(graft PROPERTIES INSTALL_RPATH "$ORIGIN/../${runtime};${compiler_libraries}" BUILD_WITH_INSTALL_RPATH ON)

install(FILES README.md CHANGELOG.md LICENSE TYPE DOC COMPONENT program)
install(DIRECTORY docs examples TYPE DOC COMPONENT program PATTERN __pycache__ EXCLUDE)
foreach(script bash:bash-completion/completions/graft zsh:zsh/vendor-completions/_graft fish:fish/vendor_completions.d/graft.fish)
  string(REPLACE ":" ";" script ${script})
  list(GET script 0 shell)
  list(GET script 1 path)
  cmake_path(GET path PARENT_PATH folder)
  cmake_path(GET path FILENAME name)
  install(FILES cli/completion/graft.${shell} DESTINATION ${CMAKE_INSTALL_DATADIR}/${folder} RENAME ${name} COMPONENT program)
endforeach()

install(CODE "execute_process(COMMAND_ERROR_IS_FATAL ANY COMMAND \"${PROJECT_SOURCE_DIR}/cmake/stage-bundle\"
                              \"${PROJECT_BINARY_DIR}\" \"\${CMAKE_INSTALL_PREFIX}\")"
  COMPONENT bundle EXCLUDE_FROM_ALL)

set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Fine-tunes many adapters at once on one frozen, quantized language model")
set(CPACK_PACKAGE_DESCRIPTION "graft trains LoRA and other adapters on one machine or a cluster, on CPUs or CUDA.")
set(CPACK_PACKAGE_CONTACT "The graft project")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS "ca-certificates, openmpi-bin")
set(CPACK_PROJECT_CONFIG_FILE ${PROJECT_SOURCE_DIR}/cmake/PackageContents.cmake)
include(CPack)
