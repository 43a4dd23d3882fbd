// Prints how many threads an instance has, and then uses it in a forked child. Exits 0 if the child agrees.
#define _POSIX_C_SOURCE 200809L
#include <dirent.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "model.h"

static float input[MODEL_INPUT0_ELEMENTS];
static float expected[MODEL_OUTPUT0_ELEMENTS];

static int count_threads(void) {
  DIR* tasks = opendir("/proc/self/task");
  int count = -2;  // for . and ..
  while (readdir(tasks) != NULL) ++count;
  closedir(tasks);
  return count;
}

static int agrees(model_instance* instance) {
  float output[MODEL_OUTPUT0_ELEMENTS] = {0};
  return model_run(instance, input, output) == AUTOTUNE_OK && memcmp(output, expected, sizeof output) == 0;
}

int main(void) {
  const autotune_options options = {.threads = 2};
  model_instance* inherited = NULL;
  model_instance* idle = NULL;
  if (model_create(&options, &inherited) != AUTOTUNE_OK) return 2;
  model_run(inherited, input, expected);
  printf("%d\n", count_threads());
  fflush(stdout);
  if (model_create(&options, &idle) != AUTOTUNE_OK) return 2;
  if (fork() == 0) {
    alarm(60);
    // Its threads may get the stacks, and so the ids, of those that the child has lost.
    model_instance* own = NULL;
    const int is_right = model_create(&options, &own) == AUTOTUNE_OK && agrees(own) && agrees(inherited);
    model_destroy(idle);
    model_destroy(inherited);
    model_destroy(own);
    _exit(!is_right);
  }
  int status = 0;
  wait(&status);
  return status != 0 || !agrees(inherited);
}
