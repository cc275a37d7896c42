# Where Debian differs from a plain prefix. CPack runs this on the installed files, before it packs them.
set(share ${CPACK_TEMPORARY_DIRECTORY}/usr/share)
file(RENAME ${share}/zsh/site-functions ${share}/zsh/vendor-completions)
execute_process(COMMAND gzip -9n ${share}/man/man1/quern.1 COMMAND_ERROR_IS_FATAL ANY)

# dpkg-shlibdeps would settle for any flavour of OpenBLAS. CPack runs it here, and removes this folder afterwards.
if(CPACK_QUERN_LIBRARIES MATCHES "/openblas-(openmp|pthread|serial)/")
  file(WRITE ${CPACK_TEMPORARY_DIRECTORY}/debian/shlibs.local "libopenblas 0 libopenblas0-${CMAKE_MATCH_1}\n")
endif()
