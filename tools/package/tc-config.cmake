# find_package(tc [COMPONENTS runtime compiler tools]) defines the targets of all
# that is installed: tc::runtime, tc::compiler, and tc::tc-compile and the like.

# The targets are relative to this folder, which /lib -> /usr/lib may have led to.
get_filename_component(_tc_folder "${CMAKE_CURRENT_LIST_DIR}" REALPATH)
foreach(_tc_part runtime compiler tools)
  set(tc_${_tc_part}_FOUND FALSE)
  if(EXISTS "${_tc_folder}/tc-${_tc_part}-targets.cmake")
    include("${_tc_folder}/tc-${_tc_part}-targets.cmake")
    set(tc_${_tc_part}_FOUND TRUE)
  endif()
endforeach()

foreach(_tc_part IN LISTS tc_FIND_COMPONENTS)
  if(tc_FIND_REQUIRED_${_tc_part} AND NOT tc_${_tc_part}_FOUND)
    set(tc_FOUND FALSE)
    set(tc_NOT_FOUND_MESSAGE "This installation of tc has no component '${_tc_part}'.")
  endif()
endforeach()
unset(_tc_folder)
unset(_tc_part)
