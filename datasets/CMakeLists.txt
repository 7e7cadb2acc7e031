graft_library(datasets
  SOURCES data_file.cc data_spec.cc examples.cc file_tokenizer.cc implicit_prompt.cc json_records.cc json_scanner.cc
          json_tables.cc labelled_format.cc labels.cc mixture.cc order.cc plain_text.cc prepare.cc prompt_format.cc
          prompts.cc record_format.cc record_json.cc record_layouts.cc records.cc retriever.cc search_index.cc
          shards.cc spool.cc statistics.cc
          stored_examples.cc table_records.cc template.cc text_reader.cc
          chat/chat_record.cc chat/chat_renderer.cc chat/chat_template.cc chat/conversation.cc chat/coverage.cc
          chat/exchanges.cc chat/messages.cc chat/rewrites.cc
          jinja/builtins.cc jinja/expressions.cc jinja/filters.cc jinja/jinja.cc jinja/tokens.cc jinja/value.cc
          tokenizer/added_tokens.cc tokenizer/byte_pairs.cc tokenizer/decoder.cc tokenizer/normalizer.cc
          tokenizer/pattern.cc tokenizer/settings.cc tokenizer/tokenizer.cc tokenizer/unicode.cc
          tokenizer/vocabulary.cc tokenizer/word_pieces.cc tokenizer/word_splitter.cc
  PUBLIC graft_proto
  PRIVATE absl::btree absl::flat_hash_map absl::inlined_vector PkgConfig::PCRE2 PkgConfig::UTF8PROC ZLIB::ZLIB)
