#include "runtime/sizes.h"

#include <stdio.h>
#include <string.h>

static int64_t scalar_at(const at_size* size, const void* input) {
  uint64_t bits = 0;
  memcpy(&bits, input, (size_t)size->bytes);
  const uint64_t sign = (uint64_t)1 << (8 * size->bytes - 1);
  if (size->kind == AT_BOOL) return bits != 0;
  if (size->kind == AT_FLOAT) return bits < sign ? (int64_t)bits : -(int64_t)(bits - sign);
  if (size->kind == AT_SIGNED) return (int64_t)((bits ^ sign) - sign);
  return bits <= INT64_MAX ? (int64_t)bits : INT64_MAX;
}

// Sums and products wrap round: a part may overflow where the whole is then not chosen.
static int64_t value_of(const at_formula* formula, const int64_t* values) {
  if (formula->op == AT_NUMBER) return formula->c;
  const int64_t a = values[formula->a];
  const int64_t b = values[formula->b];
  const int64_t divisor = b > 1 ? b : 1;
  switch (formula->op) {
    case AT_ADD_SCALED: return (int64_t)((uint64_t)a + (uint64_t)b * (uint64_t)formula->c);
    case AT_PRODUCT: return (int64_t)((uint64_t)a * (uint64_t)b);
    case AT_QUOTIENT: return a / divisor - (a % divisor < 0);
    case AT_MODULO: return a % divisor + (a % divisor < 0 ? divisor : 0);
    case AT_MIN: return a < b ? a : b;
    case AT_MAX: return a > b ? a : b;
    case AT_NON_NEGATIVE: return a >= 0;
    default: return a != 0 ? b : values[formula->c];
  }
}

static void complain_of_range(const at_size* size, int64_t value, char* complaint) {
  const bool has_origin = size->origin[0] != '\0';
  snprintf(complaint, kComplaintBytes, "%s%s%s%s is %lld, and its range is %lld..%lld", size->name,
           has_origin ? " (" : "", size->origin, has_origin ? ")" : "", (long long)value,
           (long long)size->least, (long long)size->most);
}

static void complain_of_rule(const at_plan* plan, const at_rule* rule, const int64_t* values,
                             char* complaint) {
  int length = snprintf(complaint, kComplaintBytes, "%s", rule->message);
  for (int i = 0; i < plan->size_count && length >= 0 && length < kComplaintBytes; ++i) {
    length += snprintf(complaint + length, (size_t)(kComplaintBytes - length), "%s %s=%lld",
                       i == 0 ? "; this call has" : ",", plan->sizes[i].name, (long long)values[i]);
  }
}

autotune_status at_work_out(const at_plan* plan, const at_call* call, int64_t* values, char* complaint) {
  const int64_t* given = call->sizes;
  for (int i = 0; i < plan->size_count; ++i) {
    const at_size* size = &plan->sizes[i];
    const void* source = size->kind == AT_GIVEN ? given : call->pointers[size->input];
    if (source == NULL) return AUTOTUNE_BAD_ARGUMENT;
    values[i] = size->kind == AT_GIVEN ? *given++ : scalar_at(size, source);
    if (values[i] >= size->least && values[i] <= size->most) continue;
    if (complaint != NULL) complain_of_range(size, values[i], complaint);
    return AUTOTUNE_BAD_SIZE;
  }
  for (int i = plan->size_count; i < plan->formula_count; ++i)
    values[i] = value_of(&plan->formulas[i], values);
  for (int i = 0; i < plan->rule_count; ++i) {
    if (values[plan->rules[i].holds] != 0) continue;
    if (complaint != NULL) complain_of_rule(plan, &plan->rules[i], values, complaint);
    return AUTOTUNE_BAD_SIZE;
  }
  return AUTOTUNE_OK;
}

autotune_status at_look_up(const at_plan* plan, const at_call* call, const int* rows, int count,
                           int64_t* found, char* complaint) {
  int64_t values[plan->formula_count + 1];
  const autotune_status status = at_work_out(plan, call, values, complaint);
  for (int i = 0; status == AUTOTUNE_OK && found != NULL && i < count; ++i) found[i] = values[rows[i]];
  return status;
}

// In a branch that is not taken, a formula may be anything.
static int64_t actual(int row, int64_t most, const int64_t* values) {
  if (row == AT_FIXED || values[row] > most) return most;
  return values[row] > 0 ? values[row] : 0;
}

int64_t at_items_of(const at_launch* launch, const int64_t* values) {
  return actual(launch->actual_items, launch->items, values);
}

size_t at_bytes_of(const at_buffer* buffer, const int64_t* values) {
  return (size_t)actual(buffer->actual_bytes, (int64_t)buffer->bytes, values);
}

bool at_has_arrays(const at_plan* plan, void* const* pointers, const int64_t* values) {
  for (int i = 0; i < plan->buffer_count; ++i) {
    const at_buffer* buffer = &plan->buffers[i];
    if ((buffer->region == AT_INPUT || buffer->region == AT_OUTPUT) && pointers[buffer->place] == NULL &&
        at_bytes_of(buffer, values) > 0)
      return false;
  }
  return true;
}
