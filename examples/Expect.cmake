# Runs PROGRAM, which has to print EXPECTED and succeed. PASS_REGULAR_EXPRESSION ignores the status.
execute_process(COMMAND ${PROGRAM} OUTPUT_VARIABLE output ECHO_OUTPUT_VARIABLE COMMAND_ERROR_IS_FATAL ANY)
string(FIND "${output}" "${EXPECTED}" place)
if(place EQUAL -1)
  message(FATAL_ERROR "It should have printed:\n${EXPECTED}")
endif()
