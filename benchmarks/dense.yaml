# One job, long blocks, every token supervised: nothing to skip, so only kernels count.
base: HuggingFaceTB/SmolLM2-135M-Instruct
quantization: nf4
defaults:
  method: {type: lora, rank: 16, alpha: 32, targets: all-linear}
  train: {steps: 6, batch_size: 2, learning_rate: 2.0e-4, schedule: constant, shuffle: false}
jobs:
  - name: book
    data: {train: data/plain_text/11-0.txt, max_length: 1024}
