#pragma once

#include <string_view>

#include "analysis/doctor/check.h"
#include "collector/supervisor/supervisor.h"

namespace heapledger::doctor {

// Records a trial allocation on the first GPU, with `request`'s settings. Says nothing on a machine
// without CUDA's driver.
void check_gpu(supervisor::Supervisor& supervisor, supervisor::RunRequest request, Checks& checks);

// The trial run is this executable with this argument, and ends with the status that this returns.
inline constexpr std::string_view kGpuTrialArgument = "--doctor-gpu-trial";
int act_as_gpu_trial();

}  // namespace heapledger::doctor
