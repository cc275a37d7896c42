# What is installed, and the Debian package of it. A wheel takes the component `program` alone.
# No file knows the prefix, so one build serves any. <libdir>/quern is kept for what quern loads itself.
include(GNUInstallDirs)
set(here ${CMAKE_CURRENT_LIST_DIR})

add_library(shared SHARED $<TARGET_OBJECTS:objects>)
target_link_libraries(shared PRIVATE ${libraries})
target_link_options(shared PRIVATE LINKER:--version-script=${here}/exports.map LINKER:--no-undefined)
# quern.h only ever grows, so the soname need not follow the version.
set_target_properties(shared PROPERTIES OUTPUT_NAME quern VERSION ${PROJECT_VERSION} SOVERSION 0
                                        LINK_DEPENDS ${here}/exports.map)
# Debian keeps each flavour of OpenBLAS in a folder of its own, and the one that was linked must be the one that runs.
set_target_properties(cli shared PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)

file(RELATIVE_PATH pc_to_headers ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(${here}/quern.pc.in quern.pc @ONLY)

install(TARGETS cli COMPONENT program)
install(TARGETS shared COMPONENT library)
install(FILES include/quern.h TYPE INCLUDE COMPONENT library)
install(FILES ${PROJECT_BINARY_DIR}/quern.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig COMPONENT library)

add_executable(describe ${here}/describe.c)
target_include_directories(describe PRIVATE src)
target_link_libraries(describe cli_parts PkgConfig::DEPS)

macro(install_described name folder installed_name)
  add_custom_command(OUTPUT ${name} DEPENDS describe ${here}/${name}.in COMMAND describe ${here}/${name}.in ${name}
                     VERBATIM)
  list(APPEND described ${name})
  install(FILES ${PROJECT_BINARY_DIR}/${name} DESTINATION ${folder} RENAME ${installed_name} COMPONENT program)
endmacro()
install_described(quern.1 ${CMAKE_INSTALL_MANDIR}/man1 quern.1)
install_described(quern.bash ${CMAKE_INSTALL_DATADIR}/bash-completion/completions quern)
install_described(quern.zsh ${CMAKE_INSTALL_DATADIR}/zsh/site-functions _quern)
install_described(quern.fish ${CMAKE_INSTALL_DATADIR}/fish/vendor_completions.d quern.fish)
add_custom_target(manual ALL DEPENDS ${described})

set(CPACK_GENERATOR DEB)
# These components alone: a module would make the package depend on all that the module needs.
set(CPACK_INSTALL_CMAKE_PROJECTS ${PROJECT_BINARY_DIR} quern program / ${PROJECT_BINARY_DIR} quern library /)
set(CPACK_STRIP_FILES ON)
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ
                                                WORLD_EXECUTE)
set(CPACK_PROJECT_CONFIG_FILE ${here}/debian_control.cmake)
set(CPACK_PRE_BUILD_SCRIPTS ${here}/debian_layout.cmake)
set(CPACK_QUERN_LIBRARIES "${DEPS_LINK_LIBRARIES}")
set(CPACK_VERBATIM_VARIABLES ON)
include(CPack)

# The tests build the example against the installed library. This gives clang-tidy its flags.
add_library(example OBJECT EXCLUDE_FROM_ALL examples/quantize.c)
target_include_directories(example PRIVATE include)
