# The four tasks of mix.yaml with larger batches, for a GPU.
base: Qwen/Qwen3-0.6B
quantization: nf4
defaults:
  method: {type: lora, rank: 16, alpha: 32, targets: all-linear}
  train: {steps: 32, batch_size: 32, learning_rate: 2.0e-4, schedule: constant, shuffle: false}
jobs:
  - name: restaurants
    data: {train: data/e2e/trainset.csv, prompt: "{mr}\n", completion: "{ref}"}
  - name: intents
    data: {train: data/banking77/train.csv, prompt: "{text}\nIntent:", completion: " {category}"}
  - name: maths
    data: {train: data/gsm8k/train.jsonl, prompt: "{question}\n", completion: "{answer}"}
  - name: instructions
    data:
      train: data/alpaca_format/instruction-data.json
      prompt: "{instruction}\n{input}\n"
      completion: "{output}"
