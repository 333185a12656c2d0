#include "layer.h"
#include "support.h"

namespace {

constexpr int kScales = 6;

struct AnchorLayer : Layer {
  const float* scales;  // Either borrowed or pointing at own_scales.
  float own_scales[kScales] = {};

  explicit AnchorLayer(const float* borrowed) : scales(borrowed) {}

  FRAME Layer* clone() const override {
    AnchorLayer* copy = new AnchorLayer(nullptr);
    for (int i = 0; i < kScales; i++)
      copy->own_scales[i] = static_cast<const volatile float*>(scales)[i];
    copy->scales = copy->own_scales;
    return copy;
  }
};

FRAME float* parse_scales() {
  float* scales = new float[kScales]{8, 16, 32, 64, 128, 256};
  KEEP(scales);
  return scales;
}

FRAME void discard_parsed(float* scales) {
  delete[] scales;
  FENCE();
}

}  // namespace

extern "C" Layer* load_layer() {
  float* scales = parse_scales();
  Layer* layer = new AnchorLayer(scales);
  discard_parsed(scales);  // BUG: the layer still points at them.
  return layer;
}
