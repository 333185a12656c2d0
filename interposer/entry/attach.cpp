// The one function that stands in for none (collector/wire/attach.h).
#include <utility>

#include "interposer/entry/export.h"
#include "interposer/lifecycle/attach.h"

namespace heapledger {

HEAPLEDGER_EXPORT void heapledger_attach(int* socket, int may_stay) {
  attach::accept_invitation(std::exchange(*socket, -1), may_stay != 0);
}

}  // namespace heapledger
