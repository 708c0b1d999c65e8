// Executables whose strays wait for proof from later captures. An executable cannot gain nodes, so when the
// proof comes, a new one is put behind the program's handle.
#pragma once

#include "plugin/lifecycle/job.hpp"

namespace inlane {

// It is only used under the process's `late_repairs`.
struct Waiting {
  Waiting(Job reported, driver::OwnedGraph clone) : job(std::move(reported)), pristine(std::move(clone)) {}

  Job job;
  driver::OwnedGraph pristine;  // a clone, since the program may change or destroy its graph
  CUcontext context = nullptr;  // of the instantiation
};

// Repairs the executable if its proof has come, and reports it if none can come any more. The caller holds
// `late_repairs`.
void settle(Process& state, CUgraphExec executable, Waiting& waiting);
// The same for all that wait.
void settle_waiting(Process& state);

// These say what was left unrepaired, of an executable that is destroyed and of a process that ends.
void report_waiting(Process& state, Waiting& waiting);
void report_all_waiting(Process& state);

}  // namespace inlane
