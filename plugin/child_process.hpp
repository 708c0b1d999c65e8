// Runs a tool so that the program cannot notice: it gets no SIGCHLD, and its wait() finds no child.
#pragma once

#include <string>
#include <vector>

namespace inlane {

// What the command prints within a few seconds, in an empty environment. Empty if PATH has no such tool.
std::string output_of(std::vector<std::string> command);

}  // namespace inlane
