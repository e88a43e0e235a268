#include "status.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

static _Thread_local sim_status latest_status;
// A message is too large for the thread-local memory that this library has.
static pthread_key_t latest_message;

__attribute__((constructor)) static void create_key(void) {
  pthread_key_create(&latest_message, free);
}

static char* message_buffer(void) {
  char* buffer = pthread_getspecific(latest_message);
  if (buffer) return buffer;
  buffer = malloc(SIM_MESSAGE_SIZE);
  if (pthread_setspecific(latest_message, buffer) == 0) return buffer;
  free(buffer);
  return NULL;
}

sim_status sim_fail(sim_status status, const char* format, ...) {
  char* message = message_buffer();
  if (!message) return status;
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(message, SIM_MESSAGE_SIZE, format, arguments);
  va_end(arguments);
  latest_status = status;
  return status;
}

const char* sim_status_message(sim_status status) {
  if (status == SIM_SUCCESS) return "no error";
  return status == latest_status ? pthread_getspecific(latest_message)
                                 : "simulator error";
}
