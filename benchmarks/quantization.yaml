# Validation loss on four tasks. Run it once with each `quantization` to see what that costs.
base: HuggingFaceTB/SmolLM2-135M-Instruct
quantization: nf4
defaults:
  data: {eval_fraction: 0.05}
  train: {steps: 200, batch_size: 16, learning_rate: 5.0e-4}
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
