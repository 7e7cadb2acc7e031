# The settings that all of graft's own code is compiled with.
function(graft_configure target)
  target_include_directories(${target} PUBLIC ${PROJECT_SOURCE_DIR})
  target_compile_options(${target} PRIVATE
    "$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wshadow;-Wno-missing-field-initializers>")
  # Most of the time to compile or lint a file goes into the libraries' headers, so a folder's files are
  # compiled together. Names in their unnamed namespaces must therefore differ.
  if(NOT DEFINED CMAKE_UNITY_BUILD)
    set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  endif()
endfunction()

# graft_library(NAME SOURCES files... [PUBLIC libraries...] [PRIVATE libraries...]) makes graft_NAME.
function(graft_library name)
  cmake_parse_arguments(PARSE_ARGV 1 ARG "" "" "SOURCES;PUBLIC;PRIVATE")
  add_library(graft_${name} STATIC ${ARG_SOURCES})
  target_link_libraries(graft_${name} PUBLIC ${ARG_PUBLIC} PRIVATE ${ARG_PRIVATE})
  graft_configure(graft_${name})
endfunction()

# graft_embed(TARGET CONSTANT=FILE...) makes text files the string constants of <TARGET_files.h>.
function(graft_embed target)
  set(constants "")
  foreach(entry ${ARGN})
    string(REGEX MATCH "^([^=]+)=(.*)$" entry "${entry}")
    set(name ${CMAKE_MATCH_1})
    get_filename_component(path ${CMAKE_MATCH_2} ABSOLUTE)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${path})
    file(READ ${path} bytes HEX)
    string(REGEX REPLACE "(..)" "\\\\x\\1" bytes "${bytes}")
    string(APPEND constants "inline constexpr const char* ${name} = \"${bytes}\";\n")
  endforeach()
  file(CONFIGURE OUTPUT embedded/${target}_files.h CONTENT "#pragma once\nnamespace graft {\n@constants@}\n" @ONLY)
  target_include_directories(${target} SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/embedded)
endfunction()
