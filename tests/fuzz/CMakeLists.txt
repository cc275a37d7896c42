# `make fuzz` builds these with clang. Only the parsers are compiled again, with sanitizers and coverage; all else comes
# from another build's archive. Other builds only list the targets, for clang-tidy.
set(QUERN_FUZZ_ARCHIVE "" CACHE FILEPATH "The libquern.a of a release build, for the fuzz targets")

file(GLOB targets CONFIGURE_DEPENDS fuzz_*.c)
include_directories(${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
link_libraries(PkgConfig::DEPS OpenMP::OpenMP_C Threads::Threads ${CMAKE_DL_LIBS} m)
if(NOT QUERN_FUZZ_ARCHIVE)
  add_library(listed OBJECT ${targets} harness.c fixtures.c mutator.c)
  return()
endif()

set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all)
add_compile_options(-O1 -gline-tables-only -fno-omit-frame-pointer ${sanitizers})
add_link_options(${sanitizers} -fsanitize=fuzzer)

list(FILTER sources INCLUDE REGEX
     "/src/(base|checkpoint|data|model|recipe|scheme)/|/src/job/(assumed|bundle|describe|inspect|mappings|plan|resume|targets)")
add_library(parsers OBJECT ${sources})
target_compile_options(parsers PRIVATE -fsanitize=fuzzer-no-link)
add_library(harness OBJECT harness.c fixtures.c)
add_library(mutator OBJECT mutator.c)

add_custom_target(fuzzers)
foreach(source ${targets})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} harness parsers ${QUERN_FUZZ_ARCHIVE} PkgConfig::DEPS)
  if(NOT name MATCHES "csv|orientation|parquet|resume|template")
    target_link_libraries(${name} mutator)
  endif()
  add_dependencies(fuzzers ${name})
endforeach()
