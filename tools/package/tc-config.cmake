# find_package(tc [COMPONENTS runtime compiler tools]) defines the targets of all
# that is installed: tc::runtime, tc::compiler, and tc::tc-compile and the like.
foreach(_tc_part runtime compiler tools)
  set(tc_${_tc_part}_FOUND FALSE)
  if(EXISTS "${CMAKE_CURRENT_LIST_DIR}/tc-${_tc_part}-targets.cmake")
    include("${CMAKE_CURRENT_LIST_DIR}/tc-${_tc_part}-targets.cmake")
    set(tc_${_tc_part}_FOUND TRUE)
  endif()
endforeach()

foreach(_tc_part IN LISTS tc_FIND_COMPONENTS)
  if(tc_FIND_REQUIRED_${_tc_part} AND NOT tc_${_tc_part}_FOUND)
    set(tc_FOUND FALSE)
    set(tc_NOT_FOUND_MESSAGE "This installation of tc has no component '${_tc_part}'.")
  endif()
endforeach()
unset(_tc_part)
