// Compiled with -mavx2 -mfma. It defines no variable with a constructor, since that would run
// before main on any processor.

#include "classifier.hpp"

std::unique_ptr<Classifier> make_avx2_classifier(tenon::Workspace& ws) {
  return std::make_unique<ClassifierOn<tenon::Cpu>>(ws);
}
