#include "checkpoints/checkpoint.h"

#include <sys/resource.h>

#include <csignal>

#include "checkpoints/safetensors.h"
#include "tests/support.h"

namespace graft {
namespace {

Checkpoint SmallCheckpoint(float first_weight) {
  Checkpoint checkpoint{.parameters = {{"a.weight", 2, 3, 0}, {"b.weight", 1, 200, 6}},
                        .weights = std::vector<float>(206, 2),
                        .first_moments = std::vector<float>(206, 3),
                        .second_moments = std::vector<float>(206, 4),
                        .metrics = {{1.5, 0.1, 2.5, 30}}};
  checkpoint.weights[0] = first_weight;
  checkpoint.job.set_id("job");
  checkpoint.progress.set_step(1);
  return checkpoint;
}

bool SameContent(const Checkpoint& a, const Checkpoint& b) {
  return a.weights == b.weights && a.first_moments == b.first_moments &&
         a.second_moments == b.second_moments && a.job.id() == b.job.id() &&
         a.metrics[0].loss == b.metrics[0].loss && a.parameters[1].columns == b.parameters[1].columns;
}

// Makes every write past `bytes` fail, as on a full disk.
class FileSizeLimit {
 public:
  explicit FileSizeLimit(size_t bytes) {
    std::signal(SIGXFSZ, SIG_IGN);
    getrlimit(RLIMIT_FSIZE, &before_);
    const rlimit limit{bytes, before_.rlim_max};
    setrlimit(RLIMIT_FSIZE, &limit);
  }
  ~FileSizeLimit() { setrlimit(RLIMIT_FSIZE, &before_); }

 private:
  rlimit before_{};
};

TEST(Checkpoint, ACutOrAFlippedByteIsNeverReadAsSomethingElse) {
  const TestFolder folder;
  const Checkpoint written = SmallCheckpoint(1);
  WriteCheckpoint(written, folder / "a.h5");
  ASSERT_TRUE(SameContent(ReadCheckpoint(folder / "a.h5"), written));
  const std::string bytes = ReadFile(folder / "a.h5");
  for (size_t at = 0; at < bytes.size(); at += 53) {
    WriteFile(folder / "cut.h5", bytes.substr(0, at));
    EXPECT_THAT(Refusal([&] { ReadCheckpoint(folder / "cut.h5"); }), HasSubstr("cut.h5 is cut off"));
    std::string flipped = bytes;
    flipped[at] ^= 0x10;
    WriteFile(folder / "flipped.h5", flipped);
    Refusal([&] {
      EXPECT_TRUE(SameContent(ReadCheckpoint(folder / "flipped.h5"), written)) << at;
    });  // Padding may differ.
  }
}

TEST(Checkpoint, AFullDiskAtAnyPointKeepsTheLastOneAndNamesThePath) {
  const TestFolder folder;
  WriteCheckpoint(SmallCheckpoint(1), folder / "a.h5");
  for (size_t room = 0; room < file_size(folder / "a.h5"); room += 199) {
    std::string message;
    {
      const FileSizeLimit limit(room);
      message = Refusal<Error>([&] { WriteCheckpoint(SmallCheckpoint(9), folder / "a.h5"); });
    }
    EXPECT_THAT(message, AllOf(HasSubstr("cannot write"), HasSubstr(folder.path().string())));
    EXPECT_EQ(ReadCheckpoint(folder / "a.h5").weights[0], 1);
    EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder.path()), {}), 1);
  }
  WriteCheckpoint(SmallCheckpoint(9), folder / "a.h5");
  EXPECT_EQ(ReadCheckpoint(folder / "a.h5").weights[0], 9);
}

TEST(Safetensors, AHeaderThatLiesIsRefused) {
  const TestFolder folder;
  const auto refusal = [&](const std::string& tensor) {
    const std::string header = R"({"t": {"dtype": "F32", )" + tensor + "}}";
    WriteFile(folder / "a",
              std::string(1, static_cast<char>(header.size())) + std::string(7, '\0') + header + "12345678");
    return Refusal([&] { Safetensors().Add(folder / "a"); });
  };
  EXPECT_THAT(refusal(R"("shape": [3], "data_offsets": [0, 8])"), HasSubstr("does not fit its shape"));
  EXPECT_THAT(refusal(R"("shape": [4611686018427387906], "data_offsets": [0, 8])"),
              HasSubstr("does not fit its shape"));
  EXPECT_THAT(refusal(R"("shape": [3], "data_offsets": [0, 12])"), HasSubstr("is cut off"));
  EXPECT_THAT(refusal(R"("shape": "wide", "data_offsets": [0, 8])"), HasSubstr("must be whole numbers"));
  EXPECT_THAT(refusal(R"("shape": [1e30], "data_offsets": [0, 8])"), HasSubstr("must be whole numbers"));
  EXPECT_THAT(refusal(R"("data_offsets": [0, 8])"), HasSubstr("is not valid"));
}

}  // namespace
}  // namespace graft
