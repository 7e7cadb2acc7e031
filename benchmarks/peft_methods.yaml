# The methods that PEFT has too. Run `compare.py --each` on it.
base: HuggingFaceTB/SmolLM2-135M-Instruct
defaults:
  data: {train: data/e2e/trainset.csv, prompt: "{mr}\n", completion: "{ref}"}
  train: {steps: 4, batch_size: 8, learning_rate: 2.0e-4, schedule: constant, shuffle: false}
jobs:
  - {name: lora, method: {type: lora, rank: 16, alpha: 32, targets: all-linear}}
  - {name: dora, method: {type: dora, rank: 16, alpha: 32, targets: all-linear}}
  - {name: ia3, method: {type: ia3, targets: [k_proj, v_proj, down_proj]}}
  - {name: prefix, method: {type: prefix, tokens: 20}}
  - {name: prompt, method: {type: prompt, tokens: 20}}
