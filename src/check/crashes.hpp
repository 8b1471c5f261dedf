// Leaves a trace of a crash, which may be in a driver and may never come again.
#pragma once

#include <string>

namespace foveal::check {

// From now on, a fatal signal first prints the note and a backtrace, where the system has them.
void report_crashes();

// Says what is running while it lives. There is one at a time, for all threads.
class CrashNote {
 public:
  explicit CrashNote(const std::string& activity);
  ~CrashNote();
  CrashNote(const CrashNote&) = delete;
  CrashNote& operator=(const CrashNote&) = delete;

 private:
  std::string line_;
};

}  // namespace foveal::check
