#include "status.h"

#include <stdarg.h>
#include <stdio.h>

static _Thread_local sim_status latest_status;
static _Thread_local char latest_message[SIM_MESSAGE_SIZE];

sim_status sim_fail(sim_status status, const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(latest_message, sizeof latest_message, format, arguments);
  va_end(arguments);
  latest_status = status;
  return status;
}

const char* sim_status_message(sim_status status) {
  if (status == SIM_SUCCESS) return "no error";
  return status == latest_status ? latest_message : "simulator error";
}
