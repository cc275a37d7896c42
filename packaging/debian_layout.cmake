# Where Debian differs from a plain prefix. CPack runs this on the installed files, before it packs them.
set(share ${CPACK_TEMPORARY_DIRECTORY}/usr/share)
file(RENAME ${share}/zsh/site-functions ${share}/zsh/vendor-completions)
execute_process(COMMAND gzip -9n ${share}/man/man1/quern.1 COMMAND_ERROR_IS_FATAL ANY)
