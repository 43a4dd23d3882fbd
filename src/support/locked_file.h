// A file that only one autotune process at a time may write.
//
// The lock is flock's, which ends with its process. Some network file systems have none. There it is a file
// named PATH.lock, which says whose it is, so that one whose process has died can be taken over.
#pragma once

#include <string>

#include "support/files.h"

namespace autotune {

class LockedFile {
 public:
  LockedFile() = default;
  // `flags` are open's. Throws InputError if another process has the lock, and what refuse_to_write throws. A
  // pipe or a device is only opened.
  LockedFile(const std::string& path, int flags);

  explicit operator bool() const { return static_cast<bool>(file_); }
  int get() const { return file_.get(); }

  // Another machine cannot see our process, so it goes by when this was last called.
  void renew() const;
  // The file stays open.
  void unlock();

 private:
  Descriptor file_;
  TransientPath lock_file_;
};

// Empty if `path` is no regular file.
LockedFile lock_if_present(const std::string& path);

}  // namespace autotune
