# CPack reads this once for each kind of package.
list(GET CPACK_INSTALL_CMAKE_PROJECTS 0 build)
if(CPACK_GENERATOR STREQUAL "TGZ")
  set(CPACK_INSTALL_CMAKE_PROJECTS ${build} graft bundle /)
  set(CPACK_PACKAGE_FILE_NAME graft-bundle)
else()
  set(CPACK_INSTALL_CMAKE_PROJECTS ${build} graft program /)
endif()
