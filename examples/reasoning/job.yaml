# A student learns from the answers that write_answers.py kept. It reads text, so its vocabulary may be any.
base: distilbert/distilgpt2
jobs:
  - name: student
    data:
      train: ../../out/worked.jsonl
      eval: ../data/sums-test.jsonl
      prompt: "Question: {question}\nAnswer:"
      completion: " {answer}"
    train: {epochs: 8, learning_rate: 1.0e-3}
