graft_library(evaluation
  SOURCES generation.cc prompting.cc query.cc questions.cc scoring.cc
  PUBLIC graft_engine)
