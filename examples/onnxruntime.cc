// Runs a model on Tilewright from C++, with ones for its one float input, and prints its output.
#include <onnxruntime_cxx_api.h>

#include <iostream>

int main(int argc, char** argv) try {
  if (argc != 3) throw std::invalid_argument("usage: onnxruntime PROVIDER_LIBRARY MODEL");
  Ort::Env env;
  env.RegisterExecutionProviderLibrary("Tilewright", argv[1]);
  std::vector<Ort::ConstEpDevice> devices = env.GetEpDevices();
  std::erase_if(devices, [](Ort::ConstEpDevice device) {
    return device.EpName() != std::string("TilewrightExecutionProvider");
  });

  Ort::SessionOptions options;
  options.SetIntraOpNumThreads(2);
  const std::unordered_map<std::string, std::string> settings = {{"threads", "2"}};
  options.AppendExecutionProvider_V2(env, devices, settings);
  // Fails unless Tilewright takes every node. Leave it out to let the host run the others.
  options.AddConfigEntry("session.disable_cpu_ep_fallback", "1");
  Ort::Session session(env, argv[2], options);

  const auto shape = session.GetInputTypeInfo(0).GetTensorTypeAndShapeInfo().GetShape();
  Ort::Value x = Ort::Value::CreateTensor<float>(Ort::AllocatorWithDefaultOptions(), shape.data(),
                                                 shape.size());
  std::fill_n(x.GetTensorMutableData<float>(), x.GetTensorTypeAndShapeInfo().GetElementCount(), 1);
  const std::string input = session.GetInputNames()[0], output = session.GetOutputNames()[0];
  const char* names[] = {input.c_str(), output.c_str()};
  const auto y = session.Run({}, names, &x, 1, names + 1, 1);
  for (size_t i = 0; i < y[0].GetTensorTypeAndShapeInfo().GetElementCount(); ++i)
    std::cout << y[0].GetTensorData<float>()[i] << ' ';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
