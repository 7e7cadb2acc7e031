#include "worker/rounds.h"

#include <gtest/gtest.h>

#include <deque>

namespace graft {
namespace {

// One direction between two ranks, under MPI's rendezvous protocol: the receiver matches a message, and the
// sender must then make a call to transfer it.
struct Channel {
  struct Message {
    std::string bytes;
    bool is_matched = false;
    bool is_transferred = false;
  };

  std::deque<Message> messages;
};

class FakeCommunicator final : public Communicator {
 public:
  FakeCommunicator(int rank, Channel& outgoing, Channel& incoming)
      : rank_(rank), outgoing_(outgoing), incoming_(incoming) {}

  int rank() const override { return rank_; }
  int size() const override { return 2; }

  void SendToOthers(std::string message) override { outgoing_.messages.push_back({std::move(message)}); }

  std::optional<std::string> TryReceive(int) override {
    MakeProgress();
    if (incoming_.messages.empty()) return std::nullopt;
    incoming_.messages.front().is_matched = true;
    if (!incoming_.messages.front().is_transferred) return std::nullopt;
    std::string bytes = std::move(incoming_.messages.front().bytes);
    incoming_.messages.pop_front();
    return bytes;
  }

  bool HasPendingSends() override {
    MakeProgress();
    return !std::ranges::all_of(outgoing_.messages, &Channel::Message::is_transferred);
  }

 private:
  void MakeProgress() {
    for (Channel::Message& message : outgoing_.messages) message.is_transferred |= message.is_matched;
  }

  int rank_;
  Channel &outgoing_, &incoming_;
};

TEST(Rounds, ARankThatBlocksInACollectiveLeavesNoPeerWaitingForItsReport) {
  constexpr int kPollCount = 10;
  std::array<Channel, 2> channels;
  FakeCommunicator early_communicator(0, channels[0], channels[1]);
  FakeCommunicator late_communicator(1, channels[1], channels[0]);
  std::array rounds = {Rounds(early_communicator), Rounds(late_communicator)};
  // A rank that has finished the round is in the all-reduce, and makes no more calls.
  std::array<bool, 2> is_in_all_reduce = {false, false};
  const auto poll = [&](int rank) {
    if (!is_in_all_reduce[rank]) is_in_all_reduce[rank] = rounds[rank].TryFinish().has_value();
  };

  rounds[0].Report({});
  for (int i = 0; i < 2 * kPollCount; ++i) poll(i % 2);
  rounds[1].Report({});
  for (int i = 0; i < 2 * kPollCount; ++i) poll(1 - i % 2);

  EXPECT_EQ(is_in_all_reduce, (std::array{true, true}));
}

}  // namespace
}  // namespace graft
