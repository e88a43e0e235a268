#include "link/lld.h"

#include <ar.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "bridge/toolchain.h"
#include "embed/crash_guard.h"
#include "link/scratch_file.h"

// Where lld writes. It would replace a regular file by way of another beside
// it, and catch the process's signals to remove that; a pipe it only writes to.
typedef struct {
  int ends[2];
  // Says that all is written. The pipe's end would not do, since a process that
  // another thread forks meanwhile keeps the pipe open.
  int finished;
  pthread_t reader;
  Text* bytes;
} OutputPipe;

static void* read_output(void* data) {
  OutputPipe* output = data;
  struct pollfd events[] = {{.fd = output->ends[0], .events = POLLIN},
                            {.fd = output->finished, .events = POLLIN}};
  char piece[BUFSIZ];
  for (bool is_finished = false; !is_finished;) {
    is_finished = poll(events, COUNT_OF(events), -1) > 0 && events[1].revents;
    ssize_t count = 0;
    while ((count = read(output->ends[0], piece, sizeof piece)) > 0)
      append_bytes(output->bytes, piece, count);
  }
  return NULL;
}

static void close_descriptors(const OutputPipe* output) {
  int descriptors[] = {output->ends[0], output->ends[1], output->finished};
  for (int i = 0; i < COUNT_OF(descriptors); i++) {
    if (descriptors[i] >= 0) close(descriptors[i]);
  }
}

static bool open_output(OutputPipe* output, Text* bytes, MlirLocation loc) {
  *output = (OutputPipe){
      .ends = {-1, -1}, .finished = eventfd(0, EFD_CLOEXEC), .bytes = bytes};
  int error =
      output->finished < 0 || pipe2(output->ends, O_CLOEXEC | O_NONBLOCK)
          ? errno
          : pthread_create(&output->reader, NULL, read_output, output);
  if (!error) return true;
  close_descriptors(output);
  return error_at(loc, "cannot start the linker: %s", strerror(error));
}

static void finish_output(const OutputPipe* output) {
  eventfd_write(output->finished, 1);
  pthread_join(output->reader, NULL);
  close_descriptors(output);
}

// One file for all, since there may be more objects than descriptors.
static Text archive_of(const Text* objects, int count) {
  Text archive = {0};
  append_bytes(&archive, ARMAG, SARMAG);
  for (int i = 0; i < count; i++) {
    char name[sizeof((struct ar_hdr*)0)->ar_name];
    snprintf(name, sizeof name, "%d.o/", i + 1);
    // Its name, date, user, group, mode and size.
    append_format(&archive, "%-16s%-12d%-6d%-6d%-8d%-10zu%s", name, 0, 0, 0,
                  644, objects[i].length, ARFMAG);
    append_bytes(&archive, objects[i].data, objects[i].length);
    append_bytes(&archive, "\n", objects[i].length % 2);
  }
  return archive;
}

typedef struct {
  ARRAY(const char*) argv;
  bool recovers, ok;
  Text messages;
} Link;

static void call_lld(void* data) {
  Link* link = data;
  link->ok = bridge_run_lld(link->argv.count, link->argv.items, link->recovers,
                            append_callback, &link->messages);
}

// lld keeps its state in globals. Neither a crash nor a fork must leave them
// locked.
static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;

static void take_turn(void) { pthread_mutex_lock(&turn); }
static void end_turn(void) { pthread_mutex_unlock(&turn); }

__attribute__((constructor)) static void let_forks_take_turns(void) {
  pthread_atfork(take_turn, end_turn, end_turn);
}

static void call_lld_in_turn(Link* link) {
  take_turn();
  run_guarded(call_lld, link, &(Crash){0});
  end_turn();
}

static bool run_lld(const ScratchFile* objects, const ScratchFile* archive,
                    const LinkInputs* inputs, MlirLocation loc, Text* out) {
  OutputPipe output;
  if (!open_output(&output, out, loc)) return false;
  char* output_path = format_string("/proc/self/fd/%d", output.ends[1]);
  const char* usual[] = {
      "ld.lld",    "-shared",         "-Bsymbolic",  "--threads=1",       "-o",
      output_path, "--whole-archive", objects->path, "--no-whole-archive"};
  Link link = {.recovers = inputs->has_users_objects};
  for (int i = 0; i < COUNT_OF(usual); i++) PUSH(link.argv, usual[i]);
  if (archive) PUSH(link.argv, archive->path);
  if (inputs->flag) PUSH(link.argv, inputs->flag);
  call_lld_in_turn(&link);
  finish_output(&output);
  if (!link.ok) {
    error_at(loc, "linking failed: %s",
             link.messages.data ? link.messages.data : "ld.lld crashed");
  }
  free(link.messages.data);
  free((void*)link.argv.items);
  free(output_path);
  return link.ok;
}

bool link_shared_object(LinkInputs inputs, MlirLocation loc, Text* out) {
  Text packed = archive_of(inputs.objects, inputs.object_count);
  ScratchFile objects = {0};
  ScratchFile archive = {0};
  bool ok =
      open_scratch_file(&objects, &packed, loc) &&
      (!inputs.archive || open_scratch_file(&archive, inputs.archive, loc)) &&
      run_lld(&objects, inputs.archive ? &archive : NULL, &inputs, loc, out);
  close_scratch_file(&archive);
  close_scratch_file(&objects);
  free(packed.data);
  return ok;
}
