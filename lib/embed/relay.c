#include "embed/relay.h"

#include <errno.h>
#include <fenv.h>
#include <pthread.h>
#include <semaphore.h>
#include <unistd.h>

// MLIR reads bytecode's attributes by recursion, before tc can see their depth.
// Only the pages that are touched take memory.
enum { STACK_BYTES = 64 << 20 };

typedef struct {
  enum { OUTPUT, MESSAGE, DIAGNOSTIC, DUMP, PROGRESS, REPLAY } callback;
  const void* subject;
  size_t size;
  const char* name;
  size_t done;
  bool answer;
} Call;

typedef struct {
  RelayedWork* work;
  void* data;
  const tc_compile_options* options;
  tc_sink output;
  pthread_mutex_t turn;
  sem_t asked, answered;
  Call* call;  // null when the work is done
} Relay;

static bool answer(const Relay* relay, const Call* call) {
  const tc_compile_options* o = relay->options;
  switch (call->callback) {
    case OUTPUT:
      return relay->output.write(relay->output.data, call->subject, call->size);
    case MESSAGE:
      return o->messages.write(o->messages.data, call->subject, call->size);
    case DUMP:
      return o->dump(o->dump_data, call->name, call->subject, call->size);
    case REPLAY:
      return o->replay(o->replay_data, call->subject);
    case DIAGNOSTIC:
      o->diagnostic(o->diagnostic_data, call->subject);
      break;
    case PROGRESS:
      o->progress(o->progress_data, call->done, call->size);
      break;
  }
  return true;
}

static bool ask(Relay* relay, Call call) {
  pthread_mutex_lock(&relay->turn);
  relay->call = &call;
  sem_post(&relay->asked);
  TEMP_FAILURE_RETRY(sem_wait(&relay->answered));
  relay->call = NULL;
  pthread_mutex_unlock(&relay->turn);
  return call.answer;
}

static bool relay_output(void* relay, const void* bytes, size_t size) {
  return ask(relay, (Call){OUTPUT, .subject = bytes, .size = size});
}

static bool relay_message(void* relay, const void* bytes, size_t size) {
  return ask(relay, (Call){MESSAGE, .subject = bytes, .size = size});
}

static void relay_diagnostic(void* relay, const tc_diagnostic* diagnostic) {
  ask(relay, (Call){DIAGNOSTIC, .subject = diagnostic});
}

static bool relay_dump(void* relay, const char* name, const char* text,
                       size_t size) {
  return ask(relay, (Call){DUMP, .subject = text, .size = size, .name = name});
}

static void relay_progress(void* relay, size_t done, size_t total) {
  ask(relay, (Call){PROGRESS, .size = total, .done = done});
}

static bool relay_replay(void* relay, const tc_replay* replay) {
  return ask(relay, (Call){REPLAY, .subject = replay});
}

static void* run_work(void* data) {
  Relay* relay = data;
  // Constants must not fold with the host's rounding, or flush to zero.
  fesetenv(FE_DFL_ENV);
  tc_compile_options o = *relay->options;
  if (o.messages.write) o.messages.write = relay_message;
  if (o.diagnostic) o.diagnostic = relay_diagnostic;
  if (o.dump) o.dump = relay_dump;
  if (o.progress) o.progress = relay_progress;
  if (o.replay) o.replay = relay_replay;
  o.messages.data = o.diagnostic_data = o.dump_data = relay;
  o.progress_data = o.replay_data = relay;
  relay->work(o, (tc_sink){relay_output, relay}, relay->data);
  sem_post(&relay->asked);
  return NULL;
}

static void answer_until_done(Relay* relay) {
  for (;;) {
    TEMP_FAILURE_RETRY(sem_wait(&relay->asked));
    if (!relay->call) return;
    relay->call->answer = answer(relay, relay->call);
    sem_post(&relay->answered);
  }
}

int run_on_own_thread(RelayedWork* work, const tc_compile_options* options,
                      tc_sink output, void* data) {
  Relay relay = {work, data, options, output,
                 .turn = PTHREAD_MUTEX_INITIALIZER};
  sem_init(&relay.asked, 0, 0);
  sem_init(&relay.answered, 0, 0);
  // The other thread works in this one's frame.
  int cancel_state = 0;
  pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, STACK_BYTES);
  pthread_t thread;
  int error = pthread_create(&thread, &attributes, run_work, &relay);
  pthread_attr_destroy(&attributes);
  if (!error) {
    answer_until_done(&relay);
    pthread_join(thread, NULL);
  }
  pthread_setcancelstate(cancel_state, NULL);
  sem_destroy(&relay.asked);
  sem_destroy(&relay.answered);
  return error;
}
