#ifndef LAYER_H
#define LAYER_H

struct Layer {
  virtual ~Layer() = default;
  virtual Layer* clone() const = 0;
};

#endif
