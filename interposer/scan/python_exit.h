// What the scan before Python's shutdown leaves to later ones. The interpreter drops many objects
// then by design, so only those that were lost before it are lost. And it frees most of what the
// program kept, so only that scan knows who held it.
#pragma once

#include <string_view>

#include "interposer/platform/buffer.h"
#include "interposer/scan/nodes.h"

namespace heapledger::python_exit {

// With the marks of that scan.
void remember_lost(const Nodes& nodes);
void remember_holders(const Buffer<wire::Holder>& paths);

// No further block of Python's is called lost, and a note says why.
void stop_judging(std::string_view reason);

// Whether forgives() is ever true.
bool applies();
// For a block of Python's that a later scan has not reached.
bool forgives(const Nodes& nodes, Nodes::Node node);

bool knows_holders();
// Each site gets the path that keeps more of it.
void add_holders_to(Buffer<wire::Holder>& paths);

}  // namespace heapledger::python_exit
