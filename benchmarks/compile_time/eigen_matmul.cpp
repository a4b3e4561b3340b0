// The unit of compile time: one dense layer in Eigen.

#include <Eigen/Dense>

extern "C" void dense_layer(const Eigen::MatrixXf& input, const Eigen::MatrixXf& weight,
                            Eigen::MatrixXf& output) {
  output = (input * weight).array().tanh();
}
