#include <thread>

#include "support.h"

constexpr int kClasses = 10;

static FRAME void write_scores(float* output, int batch) {
  for (int row = 0; row < batch; row++)
    for (int column = 0; column < kClasses; column++)
      static_cast<volatile float*>(output)[row * kClasses + column] = 0.1f * (column + 1);
}

// BUG: the shape is that of the compiled model, whatever batch is run later.
extern "C" int provider_output_length() { return 1 * kClasses; }

extern "C" void provider_run(float* output, int batch) {
  std::thread worker([=] {
    write_scores(output, batch);
    FENCE();
  });
  worker.join();
}
