#pragma once

#include <string>
#include <string_view>

#include "common/json.h"

namespace google::protobuf {
class Message;
}

namespace graft {

// Protobuf's JSON mapping, with the field names of the .proto files.
std::string ToJsonText(const google::protobuf::Message& message);
Json AsJson(const google::protobuf::Message& message);
// Throws InputError.
void FromJsonText(std::string_view text, google::protobuf::Message& message);

}  // namespace graft
