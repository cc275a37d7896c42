# The quern program, with faults injected as inject.h says.
add_executable(faulty_quern ${PROJECT_SOURCE_DIR}/src/cli/main.c inject.c allocations.c calls.c statuses.c)
target_link_libraries(faulty_quern cli_parts internals Threads::Threads)

target_link_options(faulty_quern PRIVATE LINKER:--wrap=main)
foreach(source calls.c statuses.c)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${source})
  file(STRINGS ${source} wrapped REGEX "^WRAP[(]")
  string(REGEX MATCHALL "WRAP[(][a-z0-9_]+" wrapped "${wrapped}")
  list(TRANSFORM wrapped REPLACE "WRAP[(]" "LINKER:--wrap=")
  target_link_options(faulty_quern PRIVATE ${wrapped})
endforeach()
