// A message is its length, and then that much JSON.
#include "tools/common/worker.h"

#include "tools/common/timing.h"
#include <errno.h>
#include <math.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

json_t *failure_json(const char *status, const char *format, ...) {
  va_list values;
  va_start(values, format);
  json_t *problem = json_vsprintf(format, values);
  va_end(values);
  return json_pack("{s:s, s:o?}", "status", status, "problem", problem);
}

static bool send_all(int channel, const void *data, size_t bytes) {
  for (size_t done = 0; done < bytes;) {
    ssize_t sent = send(channel, (const char *)data + done, bytes - done, MSG_NOSIGNAL);
    if (sent < 0 && errno != EINTR) return false;
    if (sent > 0) done += (size_t)sent;
  }
  return true;
}

static bool send_message(int channel, json_t *message) {
  char *text = json_dumps(message, JSON_COMPACT);
  size_t length = text ? strlen(text) : 0;
  bool sent = text && send_all(channel, &length, sizeof length) && send_all(channel, text, length);
  free(text);
  json_decref(message);
  return sent;
}

static bool receive_all(int channel, void *data, size_t bytes, double deadline) {
  for (size_t done = 0; done < bytes;) {
    double left_ms = (deadline - now_ns()) / 1e6;
    int ready = poll(&(struct pollfd){channel, POLLIN, 0}, 1, (int)fmin(fmax(left_ms, 0) + 1, 1e6));
    if (ready <= 0 && left_ms < 0) return false;
    if (ready <= 0) continue;
    ssize_t got = recv(channel, (char *)data + done, bytes - done, 0);
    if (got <= 0) return false;
    done += (size_t)got;
  }
  return true;
}

static json_t *receive_message(int channel, double deadline) {
  size_t length;
  char *text = receive_all(channel, &length, sizeof length, deadline) ? malloc(length) : NULL;
  json_t *message = text && receive_all(channel, text, length, deadline)
                        ? json_loadb(text, length, 0, NULL)
                        : NULL;
  free(text);
  return message;
}

_Noreturn static void serve_requests(const Worker *worker, int channel) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  for (json_t *request; (request = receive_message(channel, INFINITY)); json_decref(request))
    if (!send_message(channel, worker->serve(worker->context, request))) break;
  _exit(EXIT_FAILURE);
}

static bool start_worker(Worker *worker) {
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends)) return false;
  fflush(NULL);
  pid_t child = fork();
  if (child < 0) close(ends[0]);
  close(ends[child != 0]);
  if (!child) serve_requests(worker, ends[1]);
  if (child > 0) *worker = (Worker){worker->serve, worker->context, child, ends[0]};
  return child > 0;
}

// Gives the child's wait status.
static int end_child(Worker *worker) {
  int status = 0;
  kill(worker->child, SIGKILL);
  while (waitpid(worker->child, &status, 0) < 0 && errno == EINTR) continue;
  close(worker->channel);
  worker->child = 0;
  return status;
}

void stop_worker(Worker *worker) {
  if (worker->child) end_child(worker);
}

json_t *ask_worker(Worker *worker, json_t *request, double patience_ns) {
  if (!worker->child && !start_worker(worker)) {
    json_decref(request);
    return failure_json("failed", "cannot start a process: %s", strerror(errno));
  }
  double deadline = now_ns() + patience_ns;
  json_t *answer =
      send_message(worker->channel, request) ? receive_message(worker->channel, deadline) : NULL;
  if (answer) return answer;
  bool is_late = now_ns() >= deadline;
  int status = end_child(worker);
  if (is_late) return failure_json("hung", "it gave no answer in %.0f s", patience_ns / 1e9);
  if (WIFSIGNALED(status)) return failure_json("crashed", "%s", strsignal(WTERMSIG(status)));
  return failure_json("crashed", "it ended with status %d", WEXITSTATUS(status));
}
