# Run with -DNAME=symbol -DINPUT=pattern -DOUTPUT=file.c: joins the files that match, in order of name, into the
# C array NAME, whose length is NAME_size.
file(GLOB parts ${INPUT})
set(bytes "")
foreach(part ${parts})
  file(READ ${part} hex HEX)
  string(REGEX REPLACE "(..)" "0x\\1," hex "${hex}")
  string(APPEND bytes "${hex}\n")
endforeach()
file(WRITE ${OUTPUT} "#include <stddef.h>\nconst unsigned char ${NAME}[] = {\n${bytes}0};\n"
                     "const size_t ${NAME}_size = sizeof ${NAME} - 1;\n")
