// Runs kernels on the buffers that come with them on standard input, and prints one buffer. It is built for
// another architecture and run under qemu; emulator.h writes what it reads.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

enum { kPage = 4096, kMostBuffers = 256 };

typedef void (*kernel_entry)(void* const* arguments, int64_t first_item, int64_t end_item, void* scratch);

static int64_t read_number(void) {
  int64_t number = 0;
  if (fread(&number, sizeof number, 1, stdin) != 1) exit(2);
  return number;
}

// Code starts at a page. Data ends at one that faults.
static char* read_bytes(int64_t bytes, int is_code) {
  const size_t room = (size_t)(bytes + kPage - 1) / kPage * kPage;
  char* start = mmap(NULL, room + kPage, PROT_READ | PROT_WRITE | (is_code ? PROT_EXEC : 0),
                     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED || mprotect(start + room, kPage, PROT_NONE) != 0) exit(3);
  if (!is_code) start += room - (size_t)bytes;
  if (fread(start, 1, (size_t)bytes, stdin) != (size_t)bytes) exit(2);
  return start;
}

int main(void) {
  char* buffers[kMostBuffers] = {NULL};
  int64_t sizes[kMostBuffers] = {0};
  const int64_t buffer_count = read_number();
  if (buffer_count > kMostBuffers) return 2;
  for (int64_t i = 0; i < buffer_count; ++i) {
    sizes[i] = read_number();
    buffers[i] = read_bytes(sizes[i], 0);
  }
  for (int64_t launches = read_number(); launches > 0; --launches) {
    const char* image = read_bytes(read_number(), 1);
    const kernel_entry entry = (kernel_entry)(image + read_number());
    const int64_t items = read_number();
    void* scratch = aligned_alloc(64, (size_t)read_number() + 64);
    void* arguments[kMostBuffers];
    const int64_t argument_count = read_number();
    for (int64_t i = 0; i < argument_count; ++i) arguments[i] = buffers[read_number()];
    entry(arguments, 0, items, scratch);
    free(scratch);
  }
  const int64_t output = read_number();
  return fwrite(buffers[output], 1, (size_t)sizes[output], stdout) != (size_t)sizes[output];
}
