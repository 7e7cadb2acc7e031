# One job on real short examples, for a GPU.
base: Qwen/Qwen3-0.6B
quantization: nf4
defaults:
  method: {type: lora, rank: 16, alpha: 32, targets: all-linear}
  train: {steps: 48, batch_size: 32, learning_rate: 2.0e-4, schedule: constant, shuffle: false}
jobs:
  - name: maths
    data: {train: data/gsm8k/train.jsonl, prompt: "{question}\n", completion: "{answer}"}
