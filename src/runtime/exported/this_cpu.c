#include "runtime/exported/this_cpu.h"

#include <stdio.h>
#include <string.h>

#include "runtime/cpu_macros.h"

#if defined(__x86_64__)

// Takes the text from the start of the name, if it is there.
static bool take_text(const char** name, const char* text) {
  if (strncmp(*name, text, strlen(text)) != 0) return false;
  *name += strlen(text);
  *name += **name == ' ';
  return true;
}

// The name is the brand's words, and then the family and the model if the brand is vague.
bool at_is_chip(const char* name) {
  unsigned parts[13] = {0};
  for (int i = 0; i < 12; ++i) parts[i] = cpuid_register(0x80000002 + i / 4, 0, i % 4);
  char* brand = (char*)parts;
  static const char* const kMarks[] = {"(R)", "(TM)", "(tm)"};
  for (int i = 0; i < 3; ++i) {
    for (char* at = strstr(brand, kMarks[i]); at != NULL; at = strstr(at, kMarks[i]))
      memset(at, ' ', strlen(kMarks[i]));
  }
  char word[sizeof parts];
  for (int length = 0; sscanf(brand, "%48s%n", word, &length) == 1; brand += length) {
    if (!has_word(" CPU Processor ", word) && !take_text(&name, word)) return false;
  }
  const unsigned signature = cpuid_register(1, 0, kEax);
  snprintf(word, sizeof word, "(family %u model %u)", (signature >> 8 & 0xf) + (signature >> 20 & 0xff),
           (signature >> 4 & 0xf) | (signature >> 12 & 0xf0));
  return *name == '\0' || strcmp(name, word) == 0;
}

#else

#include <stdlib.h>

// Any of its cores may be the one that the log names.
bool at_is_chip(const char* name) {
  for (int cpu = 0;; ++cpu) {
    char text[96];
    snprintf(text, sizeof text, "/sys/devices/system/cpu/cpu%d/regs/identification/midr_el1", cpu);
    FILE* file = fopen(text, "r");
    if (file == NULL) return cpu == 0 && strcmp(name, "AArch64") == 0;
    const unsigned long id = fgets(text, sizeof text, file) != NULL ? strtoul(text, NULL, 16) : 0;
    fclose(file);
    snprintf(text, sizeof text, "AArch64 (implementer %#lx part %#lx)", id >> 24 & 0xff, id >> 4 & 0xfff);
    if (strcmp(name, text) == 0) return true;
  }
}

#endif
