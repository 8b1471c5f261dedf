# Optimises the SPIR-V in the file WORDS with SPIRV_OPT, and leaves it there as a C list of words.
cmake_minimum_required(VERSION 3.25)

# Most of spirv-opt's passes skip a module with an extension that they have not heard of, and the
# others then take gigabytes over its dead code. These two only add a type or a pure instruction, so
# each goes under a name that the passes know, of as many words.
set(unknown_names SPV_KHR_bfloat16 SPV_VALVE_mixed_float_dot_product)
set(known_names SPV_KHR_multiview SPV_KHR_shader_atomic_counter_ops)

# The name's words, with the zeros that fill the last.
function(words_of name result)
  string(HEX ${name} digits)
  string(REGEX MATCH "^(........)*" ${result} ${digits}00000000)
  return(PROPAGATE ${result})
endfunction()

function(write_words binary old_names new_names)
  file(READ ${binary} digits HEX)
  foreach(old_name new_name IN ZIP_LISTS old_names new_names)
    words_of(${old_name} old)
    words_of(${new_name} new)
    string(REPLACE ${old} ${new} digits "${digits}")
  endforeach()
  string(REGEX REPLACE "(..)(..)(..)(..)" "0x\\4\\3\\2\\1,\n" words "${digits}")
  file(WRITE ${WORDS} "${words}")
endfunction()

write_words(${WORDS} "${unknown_names}" "${known_names}")
execute_process(COMMAND ${SPIRV_OPT} -O --skip-validation --target-env=vulkan1.2 ${WORDS} -o ${WORDS}.spv
  COMMAND_ERROR_IS_FATAL ANY)
write_words(${WORDS}.spv "${known_names}" "${unknown_names}")
