# Writes the file BINARY to the file TEXT as a C list of little-endian 32-bit words.
file(READ ${BINARY} digits HEX)
string(REGEX REPLACE "(..)(..)(..)(..)" "0x\\4\\3\\2\\1,\n" words "${digits}")
file(WRITE ${TEXT} "${words}")
