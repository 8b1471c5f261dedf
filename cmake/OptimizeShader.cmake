# Optimises the SPIR-V in the file WORDS with SPIRV_OPT, and leaves it there as a C list of words.

# Most of spirv-opt's passes skip a module with an extension that they have not heard of, and the
# others then take gigabytes over its dead code. bfloat16 only adds a type, so it goes under a name
# that they know, of as many words.
string(HEX SPV_KHR_bfloat16 unknown)
string(HEX SPV_KHR_multiview known)

function(write_words binary from to)
  file(READ ${binary} digits HEX)
  string(REPLACE ${from} ${to} digits "${digits}")
  string(REGEX REPLACE "(..)(..)(..)(..)" "0x\\4\\3\\2\\1,\n" words "${digits}")
  file(WRITE ${WORDS} "${words}")
endfunction()

write_words(${WORDS} ${unknown}00 ${known})
execute_process(COMMAND ${SPIRV_OPT} -O --skip-validation --target-env=vulkan1.2 ${WORDS} -o ${WORDS}.spv
  COMMAND_ERROR_IS_FATAL ANY)
write_words(${WORDS}.spv ${known} ${unknown}00)
