// Trains a small convolutional net on Fashion-MNIST, with the whole step compiled.
//
// Usage: fashion_mnist_example [--device DEVICE] [FOLDER [EPOCHS]]

#include <treadle/treadle.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>

namespace {

using namespace treadle;

// Where Debian's package dataset-fashion-mnist puts the files.
constexpr const char* default_folder = "/usr/share/datasets/fashion-mnist";
constexpr int64_t batch_size = 64;

// Images [count, 1, 28, 28] of mean 0 and variance 1, and their labels.
Tensors read_split(const std::filesystem::path& folder, const std::string& split, Device device) {
  const Tensor pixels = data::read_idx(folder / (split + "-images-idx3-ubyte.gz"));
  const Tensor labels = data::read_idx(folder / (split + "-labels-idx1-ubyte.gz"));
  const Tensor images = (astype(to_device(pixels, device), DType::float32) - 72.9) / 90.0;
  return {expand_dims(images, 1), astype(to_device(labels, device), DType::int64)};
}

nn::Sequential make_model() {
  // Braces make the layers in order, so they draw the same weights under any compiler.
  return nn::Sequential{nn::Conv2d(1, 16, 3, {.padding = 1}),
                        nn::ReLU(),
                        nn::MaxPool(2),
                        nn::Conv2d(16, 32, 3, {.padding = 1}),
                        nn::ReLU(),
                        nn::MaxPool(2),
                        nn::Flatten(),
                        nn::Linear(int64_t{32} * 7 * 7, 128),
                        nn::ReLU(),
                        nn::Linear(128, 10)};
}

double accuracy(nn::Layer& model, const Tensors& examples) {
  const NoGrad untracked;
  data::Batches batches(examples, 250, {.shuffle = false});
  double right = 0;
  while (batches.epoch() == 0) {
    const Tensors batch = batches.next();
    right += item(nn::accuracy(model(batch[0]), batch[1]) * batch[1].size(0)).as<double>();
  }
  return right / static_cast<double>(examples[1].size(0));
}

void train(const std::filesystem::path& folder, int epochs, Device device) {
  data::Batches batches(read_split(folder, "train", device), batch_size);
  const Tensors held_out = read_split(folder, "t10k", device);
  nn::Sequential model = make_model();
  model.to_device(device);
  const int64_t steps = epochs * batches.size();
  optim::Adam optimizer(model.parameters(), {.lr = 3e-3},
                        {.schedule = optim::warmup_cosine(steps / 20, steps)});

  const Compiled step = compile([&](const Tensors& batch) -> Tensors {
    optimizer.zero_grad();
    const Tensor loss = nn::cross_entropy(model(batch[0]), batch[1]);
    backward(loss);
    optimizer.step();
    return {stop_gradient(loss)};
  });

  for (int epoch = 1; epoch <= epochs; ++epoch) {
    const auto start = std::chrono::steady_clock::now();
    double loss = 0;
    while (batches.epoch() < epoch) loss += item(step(batches.next())[0]).as<double>();
    const std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - start;
    std::printf("epoch %d: loss %.4f, test accuracy %.2f%%, %.1f s\n", epoch,
                loss / static_cast<double>(batches.size()), 100 * accuracy(model, held_out),
                seconds.count());
  }
}

}  // namespace

int main(int count, char** values) {
  std::vector<std::string> arguments(values + 1, values + count);
  std::string device = "cpu";
  const auto option = std::ranges::find(arguments, "--device");
  if (arguments.end() - option >= 2) {
    device = option[1];
    arguments.erase(option, option + 2);
  }
  const int epochs = arguments.size() > 1 ? std::atoi(arguments[1].c_str()) : 3;
  if (arguments.size() > 2 || epochs < 1) {
    std::fputs("usage: fashion_mnist_example [--device DEVICE] [FOLDER [EPOCHS]]\n", stderr);
    return 2;
  }
  try {
    train(arguments.empty() ? default_folder : arguments[0], epochs, device_named(device));
  } catch (const Error& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
