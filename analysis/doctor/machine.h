#pragma once

#include <string_view>

#include "analysis/doctor/check.h"

namespace heapledger::doctor {

// Looks at limits, variables and libraries, then records a trial run. It makes the process's one
// Supervisor, which leaves every signal blocked.
Checks check_machine();

// The trial run is this executable with this argument, upon which it must call act_as_trial.
inline constexpr std::string_view kTrialArgument = "--doctor-trial";
void act_as_trial();

}  // namespace heapledger::doctor
