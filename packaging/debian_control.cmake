# The Debian package's control fields. CPack reads this as it starts.
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION
    "quern reads a Hugging Face checkpoint, a preset or an llm-compressor recipe,
and calibration data, and writes a compressed-tensors checkpoint that vLLM and
transformers load. This package has the program, the library and its header.")

# dpkg demands the field, and Debian's tools take it from these variables.
set(CPACK_DEBIAN_PACKAGE_MAINTAINER "unspecified")
if(DEFINED ENV{DEBEMAIL})
  string(STRIP "$ENV{DEBFULLNAME} <$ENV{DEBEMAIL}>" CPACK_DEBIAN_PACKAGE_MAINTAINER)
endif()

set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY ">=")
set(CPACK_DEBIAN_PACKAGE_DEPENDS ca-certificates)
