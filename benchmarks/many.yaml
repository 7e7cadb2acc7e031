# Sixteen small jobs of different ranks: a learning-rate and rank search.
base: HuggingFaceTB/SmolLM2-135M-Instruct
quantization: nf4
defaults:
  method: {type: lora, rank: 16, alpha: 32, targets: all-linear}
  data: {train: data/e2e/trainset.csv, prompt: "{mr}\n", completion: "{ref}"}
  train: {steps: 10, batch_size: 2, schedule: constant, shuffle: false}
jobs:
  - {name: r4-a, method: {rank: 4}, train: {learning_rate: 5.0e-5}}
  - {name: r4-b, method: {rank: 4}, train: {learning_rate: 1.0e-4}}
  - {name: r4-c, method: {rank: 4}, train: {learning_rate: 2.0e-4}}
  - {name: r4-d, method: {rank: 4}, train: {learning_rate: 4.0e-4}}
  - {name: r8-a, method: {rank: 8}, train: {learning_rate: 5.0e-5}}
  - {name: r8-b, method: {rank: 8}, train: {learning_rate: 1.0e-4}}
  - {name: r8-c, method: {rank: 8}, train: {learning_rate: 2.0e-4}}
  - {name: r8-d, method: {rank: 8}, train: {learning_rate: 4.0e-4}}
  - {name: r16-a, method: {rank: 16}, train: {learning_rate: 5.0e-5}}
  - {name: r16-b, method: {rank: 16}, train: {learning_rate: 1.0e-4}}
  - {name: r16-c, method: {rank: 16}, train: {learning_rate: 2.0e-4}}
  - {name: r16-d, method: {rank: 16}, train: {learning_rate: 4.0e-4}}
  - {name: r32-a, method: {rank: 32}, train: {learning_rate: 5.0e-5}}
  - {name: r32-b, method: {rank: 32}, train: {learning_rate: 1.0e-4}}
  - {name: r32-c, method: {rank: 32}, train: {learning_rate: 2.0e-4}}
  - {name: r32-d, method: {rank: 32}, train: {learning_rate: 4.0e-4}}
