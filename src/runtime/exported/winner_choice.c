// Choosing a winner by name, size and device. It never guesses: where several tasks fit, it gives none.
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/cpu_macros.h"
#include "runtime/exported/this_cpu.h"
#include "runtime/exported/winner_program.h"
#include "runtime/processor.h"

int autotune_winner_count(void) { return at_winner_count; }

const autotune_winner* autotune_winner_at(int index) {
  return index >= 0 && index < at_winner_count ? &at_winners[index]
                                               : at_refuse("there is no winner %d", index);
}

static bool is_same(const char* a, const char* b) { return strcmp(a, b) == 0; }

static bool is_named(const autotune_winner* winner, const char* name) {
  return is_same(winner->name, name) || is_same(winner->kernel, name);
}

static const autotune_tuned_size* size_named(const autotune_winner* winner, const char* name) {
  for (int i = 0; i < winner->size_count; ++i) {
    if (is_same(winner->sizes[i].name, name)) return &winner->sizes[i];
  }
  return NULL;
}

static bool gives_size(const at_request* request, const char* name) {
  for (int i = 0; i < request->count; ++i) {
    if (is_same(request->sizes[i].name, name)) return true;
  }
  return false;
}

// A winner has no entry for a size that is no whole number, so its siblings tell whether that size matters.
static bool lacks_required_size(const autotune_winner* winner, const at_request* request) {
  for (const autotune_winner* other = at_winners; other < at_winners + at_winner_count; ++other) {
    for (int i = 0; i < other->size_count && is_same(other->kernel, winner->kernel); ++i) {
      const autotune_tuned_size* size = &other->sizes[i];
      if (size->binding == AUTOTUNE_SIZE_REQUIRED && !gives_size(request, size->name) &&
          (other == winner || (other->backend == winner->backend && size_named(winner, size->name) == NULL)))
        return true;
    }
  }
  return false;
}

// The product of the ratios, so 1 if the sizes are the very ones; and 0 if the winner does not fit.
static double distance_of(const autotune_winner* winner, const at_request* request) {
  double distance = 1;
  for (int i = 0; i < request->count; ++i) {
    const autotune_tuned_size* tuned = size_named(winner, request->sizes[i].name);
    const int64_t wanted = request->sizes[i].value;
    if (tuned == NULL) return 0;
    if (tuned->value == wanted) continue;
    if (!request->takes_nearest || tuned->binding != AUTOTUNE_SIZE_FREE || tuned->value < 1 || wanted < 1)
      return 0;
    const double ratio = (double)wanted / (double)tuned->value;
    distance *= ratio > 1 ? ratio : 1 / ratio;
  }
  return is_same(winner->name, request->kernel) || !lacks_required_size(winner, request) ? distance : 0;
}

// Its source may ask for instructions that its flags do not, so it also needs those of the chip that ran it.
const char* at_lacking_for(const autotune_winner* winner) {
  return at_can_run(winner->details->isa) ? at_lacking_feature(winner->details->macros)
                                          : winner->details->isa;
}

static bool suits_device(const autotune_winner* winner, const at_request* request) {
  if (winner->backend == AUTOTUNE_CPU) return at_lacking_for(winner) == NULL;
  return request->device == NULL || is_same(winner->device, request->device);
}

static long usual_threads(void) {
  const char* asked = getenv("OMP_NUM_THREADS");
  const long count = asked != NULL ? strtol(asked, NULL, 10) : 0;
  cpu_set_t allowed;
  return count > 0 ? count : sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
}

static int rank_of_chip(const struct autotune_details* details) {
  return at_is_chip(details->chip) ? 3 : is_same(details->isa, "avx512") ? 2 : is_same(details->isa, "avx2");
}

static bool suits_better(const autotune_winner* winner, const autotune_winner* other) {
  if (winner->backend != AUTOTUNE_CPU) return false;
  const int lead = rank_of_chip(winner->details) - rank_of_chip(other->details);
  if (lead != 0) return lead > 0;
  const long threads = usual_threads();
  return labs(winner->threads - threads) < labs(other->threads - threads);
}

static bool is_candidate(const autotune_winner* winner, const at_request* request, bool is_by_name) {
  return winner->backend == request->backend &&
         (is_by_name ? is_named(winner, request->kernel) : is_same(winner->launches->entry, request->kernel));
}

static void* explain_absence(const at_request* request, bool is_by_name) {
  char text[2048] = "";
  FILE* out = fmemopen(text, sizeof text - 1, "w");
  if (out == NULL) return at_refuse("%s has no such winner", request->kernel);
  for (int i = 0; i < request->count; ++i)
    fprintf(out, "%s%s=%lld", i == 0 ? " for " : ", ", request->sizes[i].name,
            (long long)request->sizes[i].value);
  fprintf(out, " on %s",
          request->backend == AUTOTUNE_CPU ? "this CPU"
          : request->device != NULL        ? request->device
                                           : "any such device");
  const char* separator = ". There are: ";
  for (const autotune_winner* winner = at_winners; winner < at_winners + at_winner_count; ++winner) {
    if (!is_candidate(winner, request, is_by_name)) continue;
    fprintf(out, "%s%s", separator, winner->name);
    for (int i = 0; i < request->count; ++i) {
      const autotune_tuned_size* size = size_named(winner, request->sizes[i].name);
      if (size == NULL) fprintf(out, ", with no %s", request->sizes[i].name);
      if (size != NULL && size->binding != AUTOTUNE_SIZE_REQUIRED)
        fprintf(out, ", with %s=%lld", size->name, (long long)size->value);
    }
    fprintf(out, " on %s", winner->device);
    const char* lacking = winner->backend == AUTOTUNE_CPU ? at_lacking_for(winner) : NULL;
    if (lacking != NULL) fprintf(out, ", which needs %s", lacking);
    separator = "; ";
  }
  fclose(out);
  return at_refuse("%s has no winner%s", request->kernel, text);
}

const autotune_winner* at_choose(const at_request* request) {
  const autotune_winner* const end = at_winners + at_winner_count;
  bool is_by_name = false;
  for (const autotune_winner* winner = at_winners; winner < end; ++winner)
    is_by_name = is_by_name || is_candidate(winner, request, true);

  const autotune_winner* best = NULL;
  double least = 0;
  for (const autotune_winner* winner = at_winners; winner < end; ++winner) {
    const double distance = is_candidate(winner, request, is_by_name) ? distance_of(winner, request) : 0;
    if (distance == 0 || !suits_device(winner, request)) continue;
    if (best != NULL && !is_same(winner->name, best->name) &&
        (winner->details->variant != best->details->variant || (distance == 1 && least == 1))) {
      return at_refuse("%s: both %s and %s fit. Give more sizes, or the task's name", request->kernel,
                       best->name, winner->name);
    }
    if (best == NULL || distance < least || (distance == least && suits_better(winner, best))) {
      best = winner;
      least = distance;
    }
  }
  return best != NULL ? best : explain_absence(request, is_by_name);
}
