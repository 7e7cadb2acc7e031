#include "proto/json.h"

#include <google/protobuf/util/json_util.h>

#include "common/error.h"

namespace graft {

std::string ToJsonText(const google::protobuf::Message& message) {
  google::protobuf::util::JsonPrintOptions options;
  options.preserve_proto_field_names = true;
  std::string text;
  const auto status = google::protobuf::util::MessageToJsonString(message, &text, options);
  if (!status.ok()) throw Error("cannot write JSON: {}", status.ToString());
  return text;
}

Json AsJson(const google::protobuf::Message& message) { return Json::parse(ToJsonText(message)); }

void FromJsonText(std::string_view text, google::protobuf::Message& message) {
  const auto status = google::protobuf::util::JsonStringToMessage(std::string(text), &message);
  if (!status.ok()) throw InputError("{}", status.ToString());
}

}  // namespace graft
